"""The backward pass of a cell beside finite differences, on a tiny network in float64."""

import itertools

import numpy as np

from charrnn.engine.backends.backend import Backend, Scratch
from charrnn.engine.backends.workers import single_threaded
from charrnn.engine.batch import Batch
from charrnn.engine.network.config import ModelConfig
from charrnn.engine.network.loss import cross_entropy
from charrnn.engine.network.network import Network
from charrnn.engine.network.parameters import Parameters, initial_parameters

VOCAB, HIDDEN, EMBED = 5, 4, 3
TIME, ROWS = 5, 2
NUDGE = 1e-6
SMALLEST = 1e-3  # An error is relative to at least this, since rounding alone is about 1e-9.
TOLERANCE = 1e-4


@single_threaded()
def gradient_errors(config: ModelConfig) -> dict[str, float]:
    """Returns the largest error in each parameter's gradient, divided by its largest entry.

    An error is NaN if the loss or its gradient is not a number.
    """
    config = ModelConfig(
        config.cell, VOCAB, HIDDEN, layers=1, embed=EMBED, equations=config.equations
    )
    backend, random = Backend(np.float64), np.random.default_rng(0)
    weights = initial_parameters(config, seed=0).copy(backend)
    weights.flat += random.normal(0, 0.2, weights.flat.shape)  # Zero biases would hide mistakes.
    ids = random.integers(1, config.vocab_size, (TIME + 1, ROWS))
    batch = Batch(ids[:-1], ids[1:], np.ones((TIME, ROWS), bool), 1)

    def loss(gradients: Parameters | None = None) -> float:
        network, scratch = Network(weights, backend), Scratch(backend)
        forward = network.forward(batch.inputs, network.zero_state(ROWS), scratch)
        nats, d_logits = cross_entropy(backend, forward.logits, batch)
        if gradients:
            network.backward(forward, d_logits, gradients, scratch)
        return nats

    gradients = Parameters(config, backend)
    loss(gradients)
    errors = {}
    cell, flat = config.definition, itertools.chain.from_iterable
    parts = [*cell.W, *cell.U, *cell.b], flat(weights.layer(0)), flat(gradients.layer(0))
    for name, values, derived in zip(*parts, strict=True):
        measured = np.empty(values.shape)
        for place, value in np.ndenumerate(values):
            values[place] = value + NUDGE
            above = loss()
            values[place] = value - NUDGE
            measured[place] = (above - loss()) / (2 * NUDGE)
            values[place] = value
        scale = np.abs([measured, derived]).max(initial=SMALLEST)
        errors[name] = float(np.abs(measured - derived).max() / scale)
    return errors
