"""Data parallelism: a training step, divided among threads and among the ranks of an MPI job.

Rows of a batch are independent all the way forward and back, so each thread takes its own rows and
fills its own gradient. The threads then divide the flat buffer, to add the gradients and to update
the weights. Ranks divide the rows first, add their gradients too, and all make the same update.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from charrnn.backends.backend import Scratch
from charrnn.backends.ranks import ALONE, Ranks
from charrnn.backends.workers import Workers, split
from charrnn.inference.scoring import Score, Scorer
from charrnn.network.config import ModelConfig
from charrnn.network.parameters import Parameters
from charrnn.system.arrays import Array
from charrnn.system.errors import DivergenceError
from charrnn.text.corpus import Corpus
from charrnn.text.spans import Batch
from charrnn.training.adagrad import RowGradient

Value = TypeVar("Value")
PARAMETERS_WORTH_A_THREAD = 100_000


class Shard(NamedTuple):
    """One thread's rows of a batch, and the buffers that it writes."""

    batch: Batch
    state: Array
    first_row: int
    gradients: Parameters
    scratch: Scratch


class Outcome(NamedTuple):
    """Of one shard."""

    nats: float
    state: Array
    rows: RowGradient | None


class Gradient(NamedTuple):
    flat: Array  # valid until the next step
    norm: float
    nats: float  # the loss, summed over the batch's real characters
    state: Array  # the recurrent state after the batch
    rows: list[RowGradient]  # of the n-gram tables, from every shard


class Parallel:
    def __init__(self, config: ModelConfig, workers: Workers, ranks: Ranks = ALONE) -> None:
        self.workers, self._ranks, self._backend = workers, ranks, workers.backend
        self._gradients = [Parameters(config, workers.backend) for _ in range(workers.count)]
        self._scratch = [Scratch(workers.backend) for _ in range(workers.count)]
        size = config.count()
        self._slices = split(size, min(workers.count, size // PARAMETERS_WORTH_A_THREAD))
        self._seconds_a_position = math.inf

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Starts the threads. If the block raises on one rank, it raises on all."""
        with self.workers, self._ranks.together():
            yield

    def agreed(self, value: Value) -> Value:
        """Rank 0's value, for a choice that clocks or rounding could make differently on each."""
        return self._ranks.allgather(value)[0]

    def run_all(self, jobs: Sequence[Callable[[], None]]) -> None:
        parts = split(len(jobs), len(self._slices))
        self.workers.complete(lambda part: [job() for job in jobs[part]], parts)

    def by_slice(self, work: Callable[..., Value], *arguments: object) -> list[Value]:
        """work(part, *arguments) for slices that together cover a flat buffer."""
        return self.workers.complete(lambda part: work(part, *arguments), self._slices)

    def sum_over_rows(
        self,
        work: Callable[[Shard, int], Outcome],
        batch: Batch,
        state: Array,
        step: int,
    ) -> Gradient:
        """Run `work` on every shard, and add up the losses that it returns and its gradients."""
        ours, copies = self._ranks.part(batch.inputs.shape[1] // batch.copies), batch.copies
        examples = split(ours.stop - ours.start, self.workers.count, ours.start)
        parts = [slice(part.start * copies, part.stop * copies) for part in examples]
        shards = [
            Shard(batch.rows(rows), state[:, :, rows], rows.start, gradients, scratch)
            for rows, gradients, scratch in zip(parts, self._gradients, self._scratch, strict=False)
        ]
        flat, *others = (shard.gradients.flat for shard in shards)

        def add(part: slice) -> float:
            total = flat[part]
            for other in others:
                total += other[part]
            return self._backend.sum_squares(total)

        if ours.start < ours.stop:
            seconds, began = self._seconds_a_position * batch.inputs.size, time.perf_counter()
            results = self.workers.map(lambda shard: work(shard, step), shards, seconds)
            self._seconds_a_position = (time.perf_counter() - began) / batch.inputs.size
        else:  # The batch has fewer rows than the job has ranks.
            flat[:], results = 0, []
        squares = sum(self.by_slice(add))
        if self._ranks.size > 1:
            results = [result for theirs in self._ranks.allgather(results) for result in theirs]
            self._ranks.allreduce(flat)
            with self._backend.arithmetic():
                squares = self.agreed(self._backend.sum_squares(flat))
        nats, states, rows = zip(*results, strict=True)
        state = np.concatenate(states, axis=2)
        return Gradient(flat, math.sqrt(squares), sum(nats), state, list(filter(None, rows)))

    def validate(self, weights: Parameters, corpus: Corpus) -> float:
        """The loss on the held-out text, which is not finite if the state overflows."""
        scorer = Scorer(weights, corpus.tokenizer, self.workers)
        try:
            ours = scorer.held_out(corpus, self._ranks.rank, self._ranks.size)
        except DivergenceError:
            ours = Score(1, 0, math.inf)
        return sum(self._ranks.allgather(ours), Score()).loss or 0.0
