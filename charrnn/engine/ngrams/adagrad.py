"""The rows of n-gram tables learn by Adagrad. A step changes only those that its batch has used.

On a second pass over the text, a row still holds what it learnt at this very place, and the net
would learn to trust it too much. So a row shrinks whenever it is used, by an amount that adds up
to the same over a pass however rare it is. By then it holds mostly what other places have taught.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from charrnn.engine.backends.backend import Scratch
from charrnn.engine.backends.primitives import adagrad_rows, list_rows, shrink_rows
from charrnn.engine.backends.workers import Workers
from charrnn.engine.ngrams.tables import NgramTables, RowGradient
from charrnn.system.arrays import Array

FIRST_SUM = 0.2  # The sums of squares start here, so that a row's first steps are not too large.
# A frequent n-gram owes little to any one place. Beyond this count, it shrinks less in a pass.
FREQUENT, POWER = 10, 0.3


def update_rows(
    ngram_tables: NgramTables,
    sums: Array,
    decays: Array,
    gradient: RowGradient,
    rate: float,
    decay: float,
    part: int,
    parts: int,
    buffer: Array,
) -> None:
    count = list_rows(
        ngram_tables.ngrams.suffixes, gradient.contexts, part, parts, buffer[0], buffer[1]
    )
    rows, positions = buffer[0, :count], buffer[1, :count]
    shrink_rows(ngram_tables.rows, rows, decays, decay)
    adagrad_rows(ngram_tables.rows, rows, positions, gradient.values, sums, rate)


class Adagrad:
    def __init__(
        self, ngram_tables: NgramTables, workers: Workers, rate: float, decay: float
    ) -> None:
        """`rate` and `decay` are multiples of the net's rate."""
        self._ngram_tables = ngram_tables
        self._workers = workers
        self._rate = rate
        self._decay = decay
        counts = ngram_tables.ngrams.counts
        self.sums = workers.backend.zeros(len(counts)) + FIRST_SUM  # the sums of squared gradients
        self.decays = decays = np.minimum(1, FREQUENT / counts) ** POWER / counts
        self._kernel = partial(
            workers.backend.compile(update_rows), ngram_tables, self.sums, decays
        )
        self._scratch = Scratch(workers.backend)

    def assume_trained(self) -> None:
        """Guess the sums of a model that has no saved run. A frequent n-gram has learnt more."""
        self.sums += 0.5 * self._ngram_tables.ngrams.counts

    def update(self, shards: Sequence[RowGradient], rate: float) -> None:
        """Each thread updates its own rows of the tables, from the gradients of all shards."""
        # The kernel needs contiguous arrays, which this gives even for one shard.
        gradient = RowGradient(*map(np.concatenate, zip(*shards, strict=True)))
        parts = self._workers.count
        uses = len(gradient.contexts) * self._ngram_tables.ngrams.suffixes.shape[1]
        buffers = self._scratch.array("rows", parts, 2, uses, dtype=np.intp)
        update = partial(self._kernel, gradient, rate * self._rate, rate * self._decay)
        self._workers.map_to_the_end(lambda part: update(part, parts, buffers[part]), range(parts))
