"""How the rows of n-gram tables learn: by Adagrad, and only those that a batch has used.

On a second pass over the text, a row still holds what it learnt at this very place, and the net
would learn to trust it too much. So a row shrinks whenever it is used, by an amount that adds up
to the same over a pass however rare it is. By then it holds mostly what other places have taught.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from charrnn.backends.backend import Backend
from charrnn.backends.primitives import update_rows
from charrnn.network.ngrams import Tables
from charrnn.system.arrays import Array

FIRST_SUM = 0.2  # of squared gradients, which keeps a row's first steps from being the largest
# A frequent n-gram owes little to any one place. Beyond this count, it shrinks less in a pass.
FREQUENT, POWER = 10, 0.3


class RowGradient(NamedTuple):
    """One thread's part of the tables' gradient. A *use* is one row at one position."""

    values: Array  # (positions, width): of the summed loss, for every row used there
    rows: Array  # (uses,)
    positions: Array  # (uses,)
    squares: Array  # (uses,): the squared norm of the gradient

    @classmethod
    def of(cls, tables: Tables, contexts: Array, d_rows: Array, divisor: float) -> Self:
        values = d_rows * d_rows.dtype.type(divisor)
        squares = np.einsum("ij,ij->i", values, values)
        suffixes = tables.ngrams.suffixes.take(contexts * (squares != 0), axis=0)  # Not padding.
        uses = np.flatnonzero(suffixes)
        positions = uses // suffixes.shape[1]
        return cls(values, suffixes.take(uses), positions, squares.take(positions))


def _update(table: Array, ids: Array, kept: Array, steps: Array, x: Array, at: Array) -> None:
    update_rows(table, ids, kept, steps, x, at)


class Adagrad:
    def __init__(
        self, tables: Tables, backend: Backend, sums: Array, rate: float, decay: float = 0.0
    ) -> None:
        """`rate` and `decay` are multiples of the net's rate. `sums` (ngrams,) change in place."""
        self._rows, self._sums, self._rate = tables.rows, sums, rate
        counts = tables.ngrams.counts
        self._decays = decay / counts * np.minimum(1, FREQUENT / counts) ** POWER
        self._kernel = backend.compile(_update)
        self.update([RowGradient.of(tables, np.arange(0), tables.rows[:0], 1)], 0.0)  # Compile now.

    def update(self, parts: Sequence[RowGradient], rate: float) -> None:
        """But for rounding, it does not matter how the batch was divided into parts."""
        first_positions = np.cumsum([0, *(len(part.values) for part in parts)])
        parts = [
            part._replace(positions=part.positions + first)
            for part, first in zip(parts, first_positions, strict=False)
        ]
        values, rows, positions, squares = map(np.concatenate, zip(*parts, strict=True))
        np.add.at(self._sums, rows, squares)
        steps = -rate * self._rate / np.sqrt(FIRST_SUM + self._sums.take(rows))
        kept = np.exp(-rate * self._decays.take(rows))
        self._kernel(self._rows, rows, kept, steps, values, positions)
