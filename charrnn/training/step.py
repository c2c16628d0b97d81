"""One training step: forward, loss, backward, clip and update."""

from typing import NamedTuple

from charrnn.network.dropout import Dropout
from charrnn.network.loss import cross_entropy
from charrnn.network.network import Network
from charrnn.system.arrays import Array
from charrnn.text.spans import Batch
from charrnn.training.adagrad import Adagrad, RowGradient
from charrnn.training.optimizers import Optimizer
from charrnn.training.parallel import Gradient, Outcome, Parallel, Shard


class Trainer(NamedTuple):
    network: Network
    optimizer: Optimizer
    parallel: Parallel
    dropout: Dropout = Dropout()
    clip: float = 0.0  # the largest norm of the gradient; 0 is no limit
    adagrad: Adagrad | None = None  # for n-gram tables

    def backpropagate(self, shard: Shard, step: int) -> Outcome:
        """Each thread runs this on its own rows of the batch."""
        network, (batch, state, first_row, gradients, scratch) = self.network, shard
        masks = self.dropout.output_masks(network, step, batch, first_row, scratch)

        forward = network.forward(batch.inputs, state, scratch, masks, batch.labels)  # 1. forward
        nats, d_logits = cross_entropy(network.backend, forward.logits, batch)  # 2. loss
        d_rows = network.backward(forward, d_logits, gradients, scratch).d_rows  # 3. backward
        rows = network.weights.tables and RowGradient.of(forward.contexts, d_rows, batch)
        return Outcome(nats, forward.state, rows)

    def step(self, batch: Batch, carry: Array, rate: float, step: int) -> Gradient:
        """Update the weights, and `carry`, the state from the last batch. `step` counts from 0."""
        rows = batch.inputs.shape[1]
        state = carry[:, :, :rows].copy()
        state[:, :, batch.restart] = 0
        self.dropout.drop_weights(self.network, step)
        self.parallel.run_all(self.network.packing_jobs())

        gradient = self.parallel.sum_over_rows(self.backpropagate, batch, state, step)
        scale = self.clip / gradient.norm if 0 < self.clip < gradient.norm else 1.0  # 4. clip
        self.parallel.by_slice(self.optimizer.update, gradient.flat, scale, rate, step)  # 5. update
        if self.adagrad:
            self.adagrad.update(gradient.rows, rate)

        carry[:, :, :rows] = gradient.state
        return gradient
