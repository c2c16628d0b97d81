"""A fingerprint of a training text tells how much of another text a model has learned from.

It has the hashes of a few thousand evenly spaced examples, or of windows of running text. If one in
50 was taken, and another text has 8 of those, then the two have about 400 in common.

A short example can be guessed from its hash, so no checkpoint holds a fingerprint.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from charrnn.system.arrays import Array
from charrnn.text.corpus import Corpus
from charrnn.text.passages import BLOCK, WINDOW, window_hashes
from charrnn.text.vocabulary import Vocabulary

MOST_HASHES = 4096
FEWEST_MATCHES = 5  # With fewer, no share is estimated.
MOST_COMPARED = 5_000_000  # characters. The start of a longer text stands for all of it.


class Fingerprint(NamedTuple):
    hashes: list[int]
    spacing: int  # the examples or windows that each hash stands for
    is_of_examples: bool

    @classmethod
    def of(cls, corpus: Corpus) -> "Fingerprint":
        """It covers the training part alone."""
        if corpus.tokenizer.options.boundary:
            spacing = 1 + len(corpus.examples) // MOST_HASHES
            hashes = _example_hashes(corpus.texts(corpus.examples[::spacing]))
            return cls(hashes.tolist(), spacing, True)
        spacing = 1 + len(corpus.train) // MOST_HASHES
        starts = np.arange(0, len(corpus.train) - WINDOW + 1, spacing)
        windows = corpus.train[starts[:, None] + np.arange(WINDOW)].ravel()
        hashes = window_hashes(windows, corpus.tokenizer.vocabulary, stride=WINDOW)
        return cls(hashes.tolist(), spacing, False)


class Overlap:
    """It is given a text piece by piece, and counts its matches with each of some fingerprints."""

    def __init__(self, fingerprints: Sequence[Fingerprint], vocabulary: Vocabulary) -> None:
        self._comparisons = [_Comparison(one, vocabulary) for one in fingerprints]
        self._characters = 0

    def add(self, texts: Sequence[str]) -> None:
        """`texts` are examples, or pieces of running text, after the text options."""
        if self._characters < MOST_COMPARED:
            self._characters += sum(map(len, texts))
            for comparison in self._comparisons:
                comparison.add(texts)

    def share(self) -> float:
        """About what share of the text so far was in one of the training texts."""
        return max((comparison.share() for comparison in self._comparisons), default=0.0)


class _Comparison:
    def __init__(self, fingerprint: Fingerprint, vocabulary: Vocabulary) -> None:
        self._fingerprint, self._vocabulary = fingerprint, vocabulary
        self._known = np.array(sorted(fingerprint.hashes), np.uint64)
        self._matches, self._compared = Counter[int](), 0

    def add(self, texts: Sequence[str]) -> None:
        if self._fingerprint.is_of_examples:
            self._count(_example_hashes(filter(None, texts)))
            return
        ids = self._vocabulary.encode("\n".join(texts))
        for start in range(0, len(ids), BLOCK):
            self._count(window_hashes(ids[start : start + BLOCK], self._vocabulary))

    def _count(self, hashes: Array) -> None:
        self._compared += len(hashes)
        if len(self._known):
            nearest = self._known.take(self._known.searchsorted(hashes), mode="clip")
            self._matches.update(hashes[nearest == hashes].tolist())

    def share(self) -> float:
        # A line that comes a hundred times here, and once in the fingerprint, matches once.
        matches = (self._matches & Counter(self._fingerprint.hashes)).total()
        if matches < FEWEST_MATCHES:
            return 0.0
        return min(1.0, matches * self._fingerprint.spacing / self._compared)


def _example_hashes(texts: Iterable[str]) -> Array:
    digests = (hashlib.blake2b(text.upper().encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")
