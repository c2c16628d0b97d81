"""The n-grams of a set are numbered, so that a few arrays hold them and kernels can read them.

The set of "a", "b", "ab" and "bab" also has "ba", since it holds every part of its members. They
are numbered shortest first, and 0 is the empty n-gram: "a" 1, "b" 2, "ab" 3, "ba" 4, "bab" 5.
After the text "abab", the *context* is 5, the longest that ends there. Its *suffixes* are 5, 3, 2.

The next context follows from this one and the next character, so it is all the state there is.
"""

from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np

from charrnn.engine.backends.primitives import SYMBOL_BITS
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
        """Raises a ValueError unless the keys are in order, and every n-gram's parts are there."""
        prefixes, numbers = keys >> SYMBOL_BITS, np.arange(len(keys), dtype=np.int32)
        if keys[0] or (np.diff(keys) <= 0).any() or (prefixes >= numbers)[1:].any():
            raise ValueError("its n-grams are out of order")
        firsts = np.cumsum(np.bincount(prefixes[1:] + 1, minlength=len(keys) + 1)) + 1

        # 1. Find each n-gram without its first symbol. For "bab", that is the prefix "ba" without
        # its first symbol, which is known already, and then the last symbol "b".
        shorter, stop, order = np.zeros_like(keys), firsts[1], 1
        while stop < len(keys):
            level, stop, order = slice(stop, firsts[stop]), firsts[stop], order + 1
            wanted = renumbered(keys[level], shorter)
            shorter[level] = keys.searchsorted(wanted)
            if order > MAX_ORDER or (keys.take(shorter[level], mode="clip") != wanted).any():
                raise ValueError("an n-gram is too long, or lacks its suffix")

        # 2. Take that step again and again, to list all the suffixes.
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
        """Returns (ngrams, 3) for a checkpoint: each prefix's number, last symbol and count."""
        columns = self.keys >> SYMBOL_BITS, self.keys & SYMBOL, self.counts
        return np.stack(columns, axis=1, dtype=np.float32)

    def longer(self, numbers: Array, symbols: Array) -> Array:
        """Returns the number of each n-gram with one more symbol, or 0 if the set lacks that."""
        wanted = numbers.astype(np.int64) << SYMBOL_BITS | symbols
        found = self.keys.searchsorted(wanted)
        return np.where(self.keys.take(found, mode="clip") == wanted, found, 0)

    def levels(self) -> list[slice]:
        """Returns the numbers of the n-grams of each length, from length 1."""
        levels, start = [], 1
        while start < len(self.keys):
            levels.append(slice(start, self.firsts[start]))
            start = self.firsts[start]
        return levels

    def union(self, other: "Ngrams") -> tuple["Ngrams", Array]:
        """Returns both sets, with their counts added, and the new numbers of this set's n-grams."""
        keys, ours, theirs = EMPTY.keys, np.zeros_like(self.keys), np.zeros_like(other.keys)
        # Short n-grams come first, since a key holds the new number of its prefix.
        levels = zip_longest(self.levels(), other.levels(), fillvalue=slice(0))
        for our_level, their_level in levels:
            our_keys = renumbered(self.keys[our_level], ours)
            their_keys = renumbered(other.keys[their_level], theirs)
            keys = np.append(keys, np.union1d(our_keys, their_keys))
            ours[our_level] = keys.searchsorted(our_keys)
            theirs[their_level] = keys.searchsorted(their_keys)
        counts = np.zeros(len(keys))
        counts[ours] += self.counts
        counts[theirs] += other.counts
        return Ngrams.of(keys, counts), ours


def renumbered(keys: Array, numbers: Array) -> Array:
    """Returns the keys with the number n of each prefix replaced by numbers[n]."""
    return numbers[keys >> SYMBOL_BITS].astype(np.int64) << SYMBOL_BITS | keys & SYMBOL


EMPTY = Ngrams.of(np.zeros(1, np.int64), np.ones(1))
