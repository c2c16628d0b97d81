"""Data parallelism: a training step, divided among threads and among the ranks of an MPI job.

Rows of a batch are independent all the way forward and back, so each thread takes its own rows and
fills its own gradient. The threads then divide the flat buffer, to add the gradients and to update
the weights. Ranks divide the rows first, add their gradients too, and all make the same update.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from charrnn.engine.backends.backend import Scratch
from charrnn.engine.backends.ranks import Ranks
from charrnn.engine.backends.workers import Workers, divide
from charrnn.engine.batch import Batch
from charrnn.engine.network.config import ModelConfig
from charrnn.engine.network.parameters import Parameters
from charrnn.engine.network.state import State
from charrnn.engine.ngrams.tables import RowGradient

PARAMETERS_WORTH_A_THREAD = 100_000


class Shard(NamedTuple):
    """One thread's rows of a batch, and the buffers that it writes."""

    rows: slice
    batch: Batch
    state: State
    gradients: Parameters
    scratch: Scratch


class ShardResult(NamedTuple):
    """The summed loss and the last state of one thread's rows."""

    rows: slice
    nats: float
    state: State
    used_rows: RowGradient | None  # of the n-gram tables


class Parallel:
    def __init__(self, config: ModelConfig, workers: Workers, ranks: Ranks) -> None:
        self._workers, self._ranks, self._backend = workers, ranks, workers.backend
        self._gradients = [Parameters(config, self._backend) for _ in range(workers.count)]
        self._scratch = [Scratch(self._backend) for _ in range(workers.count)]
        self.gradient = self._gradients[0].flat  # `add_gradients` adds the others to it.
        size = config.count()
        self._slices = divide(size, min(workers.count, size // PARAMETERS_WORTH_A_THREAD))

    def run_all(self, tasks: Sequence[Callable[[], None]]) -> None:
        parts = divide(len(tasks), len(self._slices))
        self._workers.map_to_the_end(lambda part: [task() for task in tasks[part]], parts)

    def by_slice(self, work: Callable[..., Any], *arguments: object) -> list[Any]:
        """work(part, *arguments) for slices that together cover a flat buffer."""
        return self._workers.map_to_the_end(lambda part: work(part, *arguments), self._slices)

    def shards(self, batch: Batch, carry: State) -> list[Shard]:
        """This rank's rows of the batch, divided among its threads."""
        state = carry.rows(slice(batch.inputs.shape[1])).restarted(batch.restart, batch.labels)
        ours, copies = self._ranks.part(batch.inputs.shape[1] // batch.copies), batch.copies
        examples = divide(ours.stop - ours.start, self._workers.count, ours.start)
        parts = [slice(p.start * copies, p.stop * copies) for p in examples if p.stop > p.start]
        return [
            Shard(rows, batch.rows(rows), state.rows(rows), gradients, scratch)
            for rows, gradients, scratch in zip(parts, self._gradients, self._scratch, strict=False)
        ]

    def add_gradients(self, results: list[ShardResult]) -> tuple[list[ShardResult], float]:
        """Leaves their sum in `gradient`. Returns the results of all ranks, and the sum's norm."""
        if not results:  # The batch has fewer rows than the job has ranks.
            self.gradient[:] = 0

        def add(part: slice) -> float:
            total = self.gradient[part]
            for other in self._gradients[1 : len(results)]:
                total += other.flat[part]
            return self._backend.sum_squares(total)

        squares = sum(self.by_slice(add))
        if self._ranks.size > 1:
            results = [result for theirs in self._ranks.allgather(results) for result in theirs]
            self._ranks.allreduce(self.gradient)
            with self._backend.arithmetic():
                squares = self._ranks.agreed(self._backend.sum_squares(self.gradient))
        return results, math.sqrt(squares)
