"""How the rows of n-gram tables learn: by Adagrad, and only those that a batch has used.

On a second pass over the text, a row still holds what it learnt at this very place, and the net
would learn to trust it too much. So a row shrinks whenever it is used, by an amount that adds up
to the same over a pass however rare it is. By then it holds mostly what other places have taught.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from charrnn.backends.primitives import adagrad_rows, list_rows, shrink_rows
from charrnn.backends.workers import Workers
from charrnn.network.ngrams import Tables
from charrnn.system.arrays import Array
from charrnn.text.spans import Batch

FIRST_SUM = 0.2  # of squared gradients, which keeps a row's first steps from being the largest
# A frequent n-gram owes little to any one place. Beyond this count, it shrinks less in a pass.
FREQUENT, POWER = 10, 0.3


class RowGradient(NamedTuple):
    """One thread's part of the tables' gradient."""

    contexts: Array  # (positions,)
    values: Array  # (positions, width): of the summed loss, for each row of that context

    @classmethod
    def of(cls, contexts: Array, d_rows: Array, batch: Batch) -> Self:
        return cls(contexts * batch.real.ravel(), d_rows * d_rows.dtype.type(batch.divisor))


def trained_sums(tables: Tables) -> Array:
    """For going on from a model without its run. A frequent n-gram has learnt more already."""
    return FIRST_SUM + 0.5 * tables.ngrams.counts


def update_rows(
    table: Array, sums: Array, decays: Array, suffixes: Array, contexts: Array, values: Array,
    rate: float, decay: float, part: int, parts: int, room: Array,
) -> None:  # fmt: skip
    count = list_rows(suffixes, contexts, part, parts, room[0], room[1])
    rows, positions = room[0, :count], room[1, :count]
    shrink_rows(table, rows, decays, decay)
    adagrad_rows(table, rows, positions, values, sums, rate)


class Adagrad:
    def __init__(
        self, tables: Tables, workers: Workers, sums: Array, rate: float, decay: float = 0.0
    ) -> None:
        """`rate` and `decay` are multiples of the net's rate. `sums` (ngrams,) change in place."""
        self._workers, self._rate, self._decay = workers, rate, decay
        _, counts, _, self._suffixes = tables.ngrams
        decays = np.minimum(1, FREQUENT / counts) ** POWER / counts
        kernel = workers.backend.compile(update_rows)
        self._kernel = partial(kernel, tables.rows, sums, decays, self._suffixes)
        self._rooms = np.empty((workers.count, 2, 0), np.intp)
        self._kernel(np.arange(0), tables.rows[:0], 0.0, 0.0, 0, 1, self._rooms[0])  # Compile now.

    def update(self, shards: Sequence[RowGradient], rate: float) -> None:
        """Each thread updates its own rows of the tables, from every shard."""
        contexts, values = map(np.concatenate, zip(*shards, strict=True))
        parts, uses = self._workers.count, len(contexts) * self._suffixes.shape[1]
        if self._rooms.shape[2] < uses:
            self._rooms = np.empty((parts, 2, uses), np.intp)
        update = partial(self._kernel, contexts, values, rate * self._rate, rate * self._decay)
        self._workers.complete(lambda part: update(part, parts, self._rooms[part]), range(parts))
