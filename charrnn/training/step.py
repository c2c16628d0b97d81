"""One training step: forward, loss, backward, clip and update."""

import functools
from dataclasses import dataclass

import numpy as np

from charrnn.backends.backend import Backend
from charrnn.backends.ranks import ALONE, Ranks
from charrnn.backends.workers import Workers
from charrnn.inference.predictor import Predictor
from charrnn.inference.scoring import Scorer
from charrnn.network.dropout import Dropout
from charrnn.network.loss import cross_entropy
from charrnn.network.network import Network
from charrnn.network.parameters import Parameters
from charrnn.network.state import State
from charrnn.ngrams.adagrad import Adagrad
from charrnn.ngrams.tables import RowGradient
from charrnn.system.arrays import Array
from charrnn.system.errors import Stopped
from charrnn.text.spans import Batch
from charrnn.training.optimizers import Optimizer
from charrnn.training.parallel import Parallel, Shard, ShardResult

# A stop abandons a long step. For a brief one it waits, since fewer threads must then be woken.
BRIEF_WORK = 2e9  # multiply-adds: about a tenth of a second
TIME_STEP_WORK = 2e6  # as many as take the time of Python's calls for one time step


@dataclass
class Trainer:
    """It changes `weights` in place. They must have been allocated by the workers' backend."""

    weights: Parameters
    workers: Workers
    optimizer_name: str = "adamw"
    weight_decay: float = 0.0
    clip: float = 0.0  # the largest norm of the gradient; 0 is no limit
    dropout: Dropout = Dropout()  # noqa: RUF009
    row_rate: float = 0.0  # These two are for n-gram tables, as multiples of the net's rate.
    row_decay: float = 0.0
    ranks: Ranks = ALONE
    device = "cpu"
    seconds_compiling = 0.0  # in the last step. This trainer's kernels are compiled beforehand.

    def __post_init__(self) -> None:
        weights, workers = self.weights, self.workers
        self.network = Network(weights, workers.backend)
        self.parallel = Parallel(weights.config, workers, self.ranks)
        self.optimizer = Optimizer(self.optimizer_name, weights, workers.backend, self.weight_decay)
        self.adagrad = weights.tables and Adagrad(
            weights.tables, workers, self.row_rate, self.row_decay
        )

    def backpropagate(self, step: int, shard: Shard) -> ShardResult:
        """Each thread runs this on its own rows of the batch."""
        network, (rows, batch, state, gradients, scratch) = self.network, shard
        masks = self.dropout.output_masks(network, step, batch, rows.start, scratch)

        forward = network.forward(batch.inputs, state, scratch, masks)  # 1. forward
        nats, d_logits = cross_entropy(network.backend, forward.logits, batch)  # 2. loss
        network.backward(forward, d_logits, gradients, scratch)  # 3. backward

        if used := gradients.used_rows:  # Adagrad takes the summed loss, and skips the padding.
            values = used.values * used.values.dtype.type(batch.divisor)
            used = RowGradient(used.contexts * batch.real.ravel(), values)
        return ShardResult(rows, nats, forward.state, used)

    def step(self, batch: Batch, carry: State, rate: float, step: int) -> tuple[float, float]:
        """Update the weights, and `carry`, the state from the last batch. `step` counts from 0.

        Returns the batch's summed loss, and the norm of its gradient.
        """
        parallel = self.parallel
        if self.workers.stop.is_set():
            raise Stopped
        self.dropout.drop_weights(self.network, step)
        parallel.run_all(self.network.packing_jobs())

        shards, workers = parallel.shards(batch, carry), self.workers
        work = batch.inputs.size * len(self.weights.flat) + len(batch.inputs) * TIME_STEP_WORK
        on_threads = workers.complete if shards and work < BRIEF_WORK else workers.map
        results = on_threads(functools.partial(self.backpropagate, step), shards)
        results, norm = parallel.add_gradients(results)

        scale = self.clip / norm if 0 < self.clip < norm else 1.0  # 4. clip
        parallel.by_slice(self.optimizer.update, parallel.gradient, scale, rate, step)  # 5. update
        if self.adagrad:
            self.adagrad.update([result.used_rows for result in results if result.used_rows], rate)

        for result in results:
            carry.set_rows(result.rows, result.state)
        return sum(result.nats for result in results), norm

    def fetch(self) -> None:
        """A trainer on another device brings its arrays here up to date."""

    def scorer(self, predictor: Predictor) -> Scorer:
        return Scorer(predictor)


def rehearse_step(optimizer: str, weights: Parameters, backend: Backend) -> None:
    ids: Array = np.ones((1, 1), np.intp)
    with Workers(backend, 1) as workers:
        trainer = Trainer(weights, workers, optimizer)
        trainer.step(Batch(ids, ids, ids > 0), trainer.network.zero_state(1), rate=0.0, step=0)
