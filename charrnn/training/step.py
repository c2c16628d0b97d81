"""One training step, shared among threads and, under MPI, among ranks.

Rows of a batch are independent all the way forward and back, so each thread takes its own rows and
fills its own gradient. The threads then share out the flat buffer to add, measure and update it.
Ranks split the rows first, add their gradients in between, and each makes the same update.
"""

import math
from typing import NamedTuple

import numpy as np

from charrnn.arrays import Array, Scratch
from charrnn.backends.workers import Workers, shares
from charrnn.model.dropout import OUTPUTS, WEIGHTS, fill_masks
from charrnn.model.loss import cross_entropy
from charrnn.model.network import Network
from charrnn.model.parameters import Parameters
from charrnn.text.spans import Batch
from charrnn.training.optimizers import Optimizer, clip_scale

PARAMETERS_WORTH_A_THREAD = 100_000


class Method(NamedTuple):
    optimizer: Optimizer
    clip: float = 0.0
    weight_decay: float = 0.0
    dropout: float = 0.0
    weight_dropout: float = 0.0
    seed: int = 0


class Gradient(NamedTuple):
    flat: Array  # lives until the next gradient is taken
    norm: float
    nats: float  # the loss, summed over the batch's real characters
    state: Array  # the recurrent state after the batch


class Stepper:
    def __init__(self, weights: Parameters, method: Method, workers: Workers) -> None:
        self._weights, self._method, self._workers = weights, method, workers
        backend, threads = workers.backend, workers.count
        self._network = Network(weights, backend, trainable=True)
        self._update = backend.compile(method.optimizer.update)
        self._scratch = [Scratch(backend.dtype) for _ in range(threads)]
        self._gradients = [Parameters(weights.config, backend.dtype) for _ in range(threads)]
        size = len(weights.flat)
        self._stretches = shares(size, min(threads, size // PARAMETERS_WORTH_A_THREAD))

    def gradient(self, batch: Batch, state: Array, step: int, divisor: float) -> Gradient:
        """The gradient of the batch's summed loss over `divisor`. It changes nothing."""
        network, config, method = self._network, self._weights.config, self._method
        workers, ranks = self._workers, self._workers.ranks
        ours = ranks.part(batch.inputs.shape[1])
        rows = shares(ours.stop - ours.start, workers.count, ours.start)
        flat, *others = (gradients.flat for gradients in self._gradients[: len(rows)])

        def repack(jobs: slice) -> None:
            for job in network.repacking[jobs]:
                job()

        def learn(thread: int) -> tuple[float, Array]:
            mine, scratch = rows[thread], self._scratch[thread]
            if mine.start == mine.stop:  # The batch has fewer rows than the job has ranks.
                flat[:] = 0
                return 0.0, state[:, :, mine]
            inputs, targets, real = (part[:, mine] for part in batch)
            masks = None
            if method.dropout:
                masks = scratch.array("masks", config.layers, *inputs.shape, config.hidden)
                fill_masks(masks, method.dropout, (method.seed, OUTPUTS, step), mine.start)
                masks = masks.reshape(config.layers, -1, config.hidden)
            trace = network.forward(inputs, state[:, :, mine], scratch, masks)
            weights = real.ravel() * network.backend.dtype.type(1 / divisor)
            losses = cross_entropy(trace.logits, targets.ravel(), weights)
            network.backward(trace, trace.logits, self._gradients[thread], scratch)
            return float(losses.sum(dtype=np.float64, where=real.ravel())), trace.state

        def add(stretch: slice) -> float:
            total = flat[stretch]
            for other in others:
                total += other[stretch]
            return float(total @ total)

        if method.weight_dropout:
            for index, layer in enumerate(network.layers):
                layer.U_mask = self._scratch[0].array(f"U mask {index}", *layer.U.shape)
                fill_masks(layer.U_mask, method.weight_dropout, (method.seed, WEIGHTS, step, index))
        workers.complete(repack, shares(len(network.repacking), len(self._stretches)))
        learned = workers.map(learn, range(len(rows)))
        squares = sum(workers.complete(add, self._stretches))
        if ranks.size > 1:
            learned = [part for parts in ranks.share(learned) for part in parts]
            ranks.add(flat)
            with network.backend.arithmetic():
                squares = ranks.share(float(flat @ flat))[0]  # Hosts may round it differently.
        nats, states = zip(*learned, strict=True)
        return Gradient(flat, math.sqrt(squares), sum(nats), np.concatenate(states, axis=2))

    def update(self, gradient: Gradient, moments: Array, rate: float, step: int) -> None:
        """Clip, then move the weights and the moments. `step` counts from 0."""
        scale = clip_scale(gradient.norm, self._method.clip)
        weights, biases_from = self._weights.flat, self._weights.matrices

        def update(stretch: slice) -> None:
            matrices = slice(stretch.start, min(stretch.stop, biases_from))
            biases = slice(max(stretch.start, biases_from), stretch.stop)
            for part, decay in ((matrices, self._method.weight_decay), (biases, 0.0)):
                buffers = weights[part], gradient.flat[part], moments[:, part]
                self._update(*buffers, scale, rate, decay, step + 1)

        self._workers.complete(update, self._stretches)
