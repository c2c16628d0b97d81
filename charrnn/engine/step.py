"""One training step: forward, loss, backward, clip and update."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from charrnn.engine.backends.backend import Backend
from charrnn.engine.backends.ranks import ALONE, Ranks
from charrnn.engine.backends.workers import Workers
from charrnn.engine.batch import Batch
from charrnn.engine.network.dropout import Dropout
from charrnn.engine.network.loss import cross_entropy
from charrnn.engine.network.network import Network
from charrnn.engine.network.parameters import Parameters
from charrnn.engine.network.state import State
from charrnn.engine.ngrams.adagrad import Adagrad
from charrnn.engine.ngrams.tables import RowGradient
from charrnn.engine.optimizers import Optimizer
from charrnn.engine.parallel import Parallel, Shard, ShardResult
from charrnn.system.arrays import Array
from charrnn.system.errors import Stopped

# A stop abandons a long step. For a brief one it waits, since fewer threads must then be woken.
BRIEF_WORK = 2e9  # multiply-adds: about a tenth of a second
TIME_STEP_WORK = 2e6  # as many as take the time of Python's calls for one time step


@dataclass
class Trainer:
    """It takes steps, which change `weights` in place. The workers' backend must own them."""

    weights: Parameters
    workers: Workers
    optimizer_name: str = "adamw"
    weight_decay: float = 0.0
    clip: float = 0.0  # the largest norm of the gradient; 0 is no limit
    dropout: Dropout = Dropout()  # noqa: RUF009
    ngram_rate: float = 0.0  # These two are for n-gram tables, as multiples of the net's rate.
    ngram_decay: float = 0.0
    ranks: Ranks = ALONE
    device = "cpu"
    seconds_compiling = 0.0  # in all. This trainer's kernels are compiled beforehand.

    def __post_init__(self) -> None:
        weights, workers = self.weights, self.workers
        self.network = Network(weights, workers.backend)
        self.parallel = Parallel(weights.config, workers, self.ranks)
        self.optimizer = Optimizer(self.optimizer_name, weights, workers.backend, self.weight_decay)
        self.adagrad = weights.ngram_tables and Adagrad(
            weights.ngram_tables, workers, self.ngram_rate, self.ngram_decay
        )

    def backpropagate(self, step: int, shard: Shard) -> ShardResult:
        """Compute the gradient of one thread's rows of the batch."""
        rows, batch, state, gradients, scratch = shard
        network = self.network
        masks = self.dropout.output_masks(network, step, batch, rows.start, scratch)

        forward = network.forward(batch.inputs, state, scratch, masks)  # 1. forward
        nats, d_logits = cross_entropy(network.backend, forward.logits, batch)  # 2. loss
        network.backward(forward, d_logits, gradients, scratch)  # 3. backward

        used = gradients.used_rows  # of any n-gram tables
        if used:  # Adagrad takes the summed loss, and skips the padding.
            values = used.values * used.values.dtype.type(batch.divisor)
            used = RowGradient(np.where(batch.real.ravel(), used.contexts, 0), values)
        return ShardResult(rows, nats, forward.state, used)

    def step(self, batch: Batch, carry: State, rate: float, step: int) -> tuple[float, float]:
        """Update the weights, and `carry`, the state from the last batch. `step` counts from 0.

        Returns the batch's summed loss, and the norm of its gradient.
        """
        parallel = self.parallel
        if self.workers.stop.is_set():
            raise Stopped
        self.dropout.drop_weights(self.network, step)
        parallel.run_all(self.network.packing_tasks())

        shards, workers = parallel.shards(batch, carry), self.workers
        work = batch.inputs.size * len(self.weights.flat) + len(batch.inputs) * TIME_STEP_WORK
        on_threads = workers.map_to_the_end if shards and work < BRIEF_WORK else workers.map
        results = on_threads(functools.partial(self.backpropagate, step), shards)
        results, norm = parallel.add_gradients(results)

        scale = self.clip / norm if 0 < self.clip < norm else 1.0  # 4. clip
        parallel.by_slice(self.optimizer.update, parallel.gradient, scale, rate, step)  # 5. update
        if self.adagrad:
            self.adagrad.update([result.used_rows for result in results if result.used_rows], rate)

        for result in results:
            carry.set_rows(result.rows, result.state)
        return sum(result.nats for result in results), norm

    def step_on(
        self, batch_at: Callable[[int], Batch], carry: State, rate: float, step: int
    ) -> tuple[Batch, float, float]:
        """Take a step on its batch, and return that too. A device may fetch the next meanwhile."""
        batch = batch_at(step)
        return batch, *self.step(batch, carry, rate, step)

    def fetch(self) -> None:
        """A trainer on another device brings its arrays here up to date."""


def rehearse_step(optimizer: str, weights: Parameters, backend: Backend) -> None:
    """Take one step on one character, so that every kernel of a step is compiled."""
    ids: Array = np.ones((1, 1), np.intp)
    with Workers(backend, 1) as workers:
        trainer = Trainer(weights, workers, optimizer)
        trainer.step(Batch(ids, ids, ids > 0), trainer.network.zero_state(1), rate=0.0, step=0)
