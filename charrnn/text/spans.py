"""Spans of text that are each read from the zero state, and the batches cut from them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from charrnn.system.arrays import Array


class Batch(NamedTuple):
    inputs: Array  # (time, rows)
    targets: Array  # (time, rows): the character after each input
    real: Array  # (time, rows): False where a short row is padded on the right
    divisor: float = 1.0  # training divides the summed loss by this
    restart: Array | bool = False  # (rows,): True where training resets the state to zero first

    def rows(self, part: slice) -> "Batch":
        return Batch(self.inputs[:, part], self.targets[:, part], self.real[:, part], self.divisor)


@dataclass(frozen=True)
class Spans:
    """Span i is given `ids[starts[i]]` and predicts the `lengths[i]` characters that follow."""

    ids: Array
    starts: Array
    lengths: Array

    @classmethod
    def between(cls, ids: Array, boundary: int) -> Self:
        """The examples in `ids`, which starts with the boundary and has one after each example."""
        marks = np.flatnonzero(ids == boundary)
        return cls(ids, marks[:-1], np.diff(marks))

    @classmethod
    def of(cls, pieces: list[Array]) -> Self:
        """One span for each piece, given its first character. No piece may be empty."""
        sizes = np.array([len(piece) for piece in pieces], np.intp)
        ids = np.concatenate(pieces) if pieces else np.zeros(0, np.uint8)
        return cls(ids, np.cumsum(sizes) - sizes, sizes - 1)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: Array | slice) -> Self:
        return type(self)(self.ids, self.starts[chosen], self.lengths[chosen])

    def pieces(self) -> list[Array]:
        stops = self.starts + self.lengths + 1
        return [self.ids[start:stop] for start, stop in zip(self.starts, stops, strict=True)]

    def batch(self, first: int, last: int) -> Batch:
        """Predictions `first` to `last` of every span, one span to a row."""
        steps = np.arange(first, last + 1)[:, None]
        ids = self.ids[self.starts + np.minimum(steps, self.lengths)].astype(np.intp)
        return Batch(ids[:-1], ids[1:], steps[:-1] < self.lengths)
