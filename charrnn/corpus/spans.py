"""Spans of text that are each read from the zero state, and the batches cut from them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from charrnn.engine.batch import Batch
from charrnn.system.arrays import Array


def _select(values: Array | None, chosen: Array | slice) -> Array | None:
    return None if values is None else values[chosen]


@dataclass(frozen=True)
class Spans:
    """Span i is given `ids[starts[i]]` and predicts the `lengths[i]` characters that follow."""

    ids: Array
    starts: Array
    lengths: Array
    labels: Array | None = None  # the id of each span's label
    origins: Array | None = None  # If spans are cut from longer texts, this is where those start.
    skips: Array | None = None  # So many of each span's first predictions count as padding.

    @classmethod
    def between(cls, ids: Array, boundary: int, labels: Array | None = None) -> Self:
        """Makes a span of each example. `ids` starts with a boundary, and one ends each example."""
        marks = np.flatnonzero(ids == boundary)
        return cls(ids, marks[:-1], np.diff(marks), labels)

    @classmethod
    def of(cls, pieces: list[Array], labels: Array | None = None) -> Self:
        """Makes a span of each piece, which is given its first character. No piece may be empty."""
        sizes = np.array([len(piece) for piece in pieces], np.intp)
        ids = np.concatenate(pieces) if pieces else np.zeros(0, np.uint8)
        return cls(ids, np.cumsum(sizes) - sizes, sizes - 1, labels)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: Array | slice) -> Self:
        return type(self)(
            self.ids,
            self.starts[chosen],
            self.lengths[chosen],
            labels=_select(self.labels, chosen),
            origins=_select(self.origins, chosen),
            skips=_select(self.skips, chosen),
        )

    def under_each(self, labels: Array) -> Self:
        """Repeats each span for every label in its row of `labels` (span, copy), side by side."""
        copies = self[np.repeat(np.arange(len(self)), labels.shape[1])]
        return replace(copies, labels=labels.ravel())

    def pieces(self) -> list[Array]:
        stops = self.starts + self.lengths + 1
        return [self.ids[start:stop] for start, stop in zip(self.starts, stops, strict=True)]

    def batch(self, first: int, last: int) -> Batch:
        """Returns predictions `first` to `last` of every span, with one span in each row."""
        steps = np.arange(first, last + 1)[:, None]
        ids = self.ids[self.starts + np.minimum(steps, self.lengths)].astype(np.intp)
        labels = None if self.labels is None else self.labels.astype(np.intp)
        real = steps[:-1] < self.lengths
        if self.skips is not None:
            real &= steps[:-1] >= self.skips
        return Batch(ids[:-1], ids[1:], real, labels=labels)
