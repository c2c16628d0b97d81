"""A set of n-grams, numbered so that a few arrays hold it and kernels can walk through it.

The set of "a", "b", "ab" and "bab" also has "ba", since it holds every part of its members. They
are numbered shortest first, and 0 is the empty n-gram: "a" 1, "b" 2, "ab" 3, "ba" 4, "bab" 5.
After the text "abab", the *context* is 5, the longest that ends there. Its *suffixes* are 5, 3, 2.

The next context follows from this one and the next character, so it is all the state there is.
"""

from typing import NamedTuple, Self

import numpy as np

from charrnn.backends.primitives import SYMBOL_BITS
from charrnn.system.arrays import Array

MAX_ORDER = 32
MAX_NGRAMS = 1 << 24  # A checkpoint keeps their numbers as float32.
SYMBOL = (1 << SYMBOL_BITS) - 1


class Ngrams(NamedTuple):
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

    def union(self, other: "Ngrams") -> tuple["Ngrams", Array]:
        """Both sets, with their counts added, and the new number of each n-gram of this one."""
        keys, sets = EMPTY.keys, [(ngrams, np.zeros_like(ngrams.keys)) for ngrams in (self, other)]
        for length in range(max(len(self.levels()), len(other.levels()))):
            parts = [
                (places, level, renumbered(ngrams.keys[level], places))
                for ngrams, places in sets
                for level in ngrams.levels()[length : length + 1]
            ]
            keys = np.append(keys, np.unique(np.concatenate([part for _, _, part in parts])))
            for places, level, part in parts:
                places[level] = keys.searchsorted(part)
        counts = np.zeros(len(keys))
        for ngrams, places in sets:
            counts[places] += ngrams.counts
        return Ngrams.of(keys, counts), sets[0][1]


def renumbered(keys: Array, numbers: Array) -> Array:
    """The keys, once the n-gram that had the number n has been given numbers[n]."""
    return numbers[keys >> SYMBOL_BITS] << SYMBOL_BITS | keys & SYMBOL


EMPTY = Ngrams.of(np.zeros(1, np.int64), np.ones(1))
