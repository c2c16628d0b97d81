"""A fingerprint of a training text tells how much of another text a model has learned from.

It has the hashes of a few thousand evenly spaced examples, or of windows of running text. If one in
50 was taken, and another text has 8 of those, then the two have about 400 in common.

A short example can be guessed from its hash, so no checkpoint holds a fingerprint.
"""

import hashlib
import itertools
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from charrnn.corpus.corpus import Corpus
from charrnn.corpus.passages import BLOCK, WINDOW, window_hashes
from charrnn.corpus.spans import Spans
from charrnn.corpus.vocabulary import Vocabulary
from charrnn.system.arrays import Array

MOST_HASHES, MOST_MARKS = 4096, 1000
FEWEST_MATCHES = 5  # With fewer, no share is estimated.


class Fingerprint(NamedTuple):
    hashes: list[int]
    spacing: int  # the examples or windows that each hash stands for
    is_of_examples: bool
    is_of_bag: bool = False  # or else of what a network has learned

    @classmethod
    def of(cls, corpus: Corpus) -> "Fingerprint":
        """It covers the training part alone."""
        if corpus.tokenizer.options.boundary:
            return _of_examples(corpus, [corpus.examples])
        spacing = 1 + len(corpus.train) // MOST_HASHES
        starts = np.arange(0, len(corpus.train) - WINDOW + 1, spacing)
        windows = corpus.train[starts[:, None] + np.arange(WINDOW)].ravel()
        hashes = window_hashes(windows, corpus.tokenizer.vocabulary, stride=WINDOW)
        return cls(hashes.tolist(), spacing, is_of_examples=False)

    @classmethod
    def of_bag(cls, corpus: Corpus, learns_held_out: bool) -> "Fingerprint":
        sides = [corpus.examples, corpus.held_out] if learns_held_out else [corpus.examples]
        return _of_examples(corpus, sides)._replace(is_of_bag=True)


def _of_examples(corpus: Corpus, sides: list[Spans]) -> Fingerprint:
    spacing = 1 + sum(map(len, sides)) // MOST_HASHES
    texts = (text for spans in sides for text in corpus.texts(spans[::spacing]))
    return Fingerprint(_example_hashes(texts).tolist(), spacing, is_of_examples=True)


def file_marks(paths: Iterable[str]) -> list[int]:
    """A file's *mark* is a hash of its name and its size. It tells nothing of its text."""
    files = itertools.islice(filter(os.path.isfile, paths), MOST_MARKS)
    names = (f"{os.path.basename(path)} {os.path.getsize(path)}" for path in files)
    return [zlib.crc32(os.fsencode(name)) for name in names]


class Overlap:
    """It is given a text piece by piece, and counts its matches with one fingerprint."""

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
        """About what share of the text so far was in the training text."""
        # A line that comes a hundred times here, and once in the fingerprint, matches once.
        matches = (self._matches & Counter(self._fingerprint.hashes)).total()
        if matches < FEWEST_MATCHES:
            return 0.0
        return min(1.0, matches * self._fingerprint.spacing / self._compared)


def _example_hashes(texts: Iterable[str]) -> Array:
    digests = (hashlib.blake2b(text.upper().encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")
