"""N-gram tables: a learned row for each frequent run of characters.

The n-grams are numbered, shortest first, and 0 is the empty one. With an n-gram, the set holds
every part of it. So one number, the *context*, stands for all those that end at a character: the
longest, whose *suffixes* are the rest. The next context follows from it and the next character.
"""

from typing import NamedTuple, Self

import numpy as np

from charrnn.backends.backend import Backend
from charrnn.backends.primitives import SYMBOL_BITS
from charrnn.system.arrays import Array

MAX_ORDER = 32
MAX_NGRAMS = 1 << 24  # A context is kept among the float32 values of the state.
SYMBOL = (1 << SYMBOL_BITS) - 1


class Ngrams(NamedTuple):
    """Which n-grams have rows. It never changes in a run."""

    keys: Array  # (ngrams,), rising: the number of all but its last symbol, then that symbol
    counts: Array  # (ngrams,): how often each occurs in the text
    firsts: Array  # (ngrams + 1,): where those that are one symbol longer begin
    suffixes: Array  # (ngrams, 1 + order): itself, then ever shorter ones, then 0

    @classmethod
    def of(cls, keys: Array, counts: Array) -> Self:
        """Raises a ValueError unless these are such a set."""
        prefixes, numbers = keys >> SYMBOL_BITS, np.arange(len(keys), dtype=np.int32)
        if keys[0] or (np.diff(keys) <= 0).any() or (prefixes >= numbers)[1:].any():
            raise ValueError("its n-grams are out of order")
        firsts = np.cumsum(np.bincount(prefixes[1:] + 1, minlength=len(keys) + 1)) + 1
        shorter, stop, order = np.zeros_like(numbers), firsts[1], 1
        while stop < len(keys):
            level, stop, order = slice(stop, firsts[stop]), firsts[stop], order + 1
            wanted = shorter[prefixes[level]].astype(np.int64) << SYMBOL_BITS | keys[level] & SYMBOL
            shorter[level] = keys.searchsorted(wanted)
            if order > MAX_ORDER or (keys.take(shorter[level], mode="clip") != wanted).any():
                raise ValueError("an n-gram is too long, or lacks its suffix")
        suffixes = np.empty((len(keys), 1 + order), np.int32)
        for column in suffixes.T:
            column[:], numbers = numbers, shorter.take(numbers)
        return cls(keys, counts.astype(np.float32), firsts.astype(np.int32), suffixes)

    @classmethod
    def from_tensor(cls, tensor: Array, vocab_size: int) -> Self:
        limits = np.array([len(tensor) - 1, vocab_size - 1, np.finfo(np.float32).max])
        if not ((tensor >= (0, 0, 1)) & (tensor <= limits)).all():
            raise ValueError("an n-gram holds an impossible value")
        prefixes, symbols = tensor.T[:2].astype(np.int64)
        return cls.of(prefixes << SYMBOL_BITS | symbols, tensor[:, 2])

    def to_tensor(self) -> Array:
        """(ngrams, 3), for a checkpoint: the prefix's number, the last symbol, and the count."""
        columns = self.keys >> SYMBOL_BITS, self.keys & SYMBOL, self.counts
        return np.stack(columns, axis=1, dtype=np.float32)

    def levels(self) -> list[slice]:
        """The numbers of the n-grams of each length, from 1."""
        levels, start = [], 1
        while start < len(self.keys):
            levels.append(slice(start, start := int(self.firsts[start])))
        return levels


class Tables(NamedTuple):
    """The rows of a context's suffixes are added to the first units of layer 1's candidate."""

    ngrams: Ngrams
    rows: Array  # (ngrams, width). That of the empty n-gram is never used.

    def copy(self, backend: Backend) -> "Tables":
        rows = backend.zeros(*self.rows.shape)
        rows[...] = self.rows
        return Tables(self.ngrams, rows)


EMPTY = Ngrams.of(np.zeros(1, np.int64), np.ones(1))
