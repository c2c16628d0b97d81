import numpy as np
import pytest

from charrnn.engine.backends.backend import Backend
from charrnn.engine.backends.workers import Workers
from charrnn.engine.cells import STANDARD
from tests.support import random_batch, random_weights, stepped, trainer_for

# hidden, layers, embed, vocab, time, rows
SHAPES = [(1, 1, 1, 2, 1, 1), (37, 2, 5, 13, 5, 15), (100, 1, 0, 70, 3, 21), (64, 3, 33, 300, 4, 2)]


def gradient_of(weights, backend, threads, batch):
    weights = weights.copy(backend)
    shape = weights.config.state_shape(batch.inputs.shape[1])
    state = np.random.default_rng(0).normal(0, 0.5, shape).astype(backend.dtype)
    with Workers(backend, threads) as workers:
        trainer = trainer_for(weights, workers, "sgd", dropout=(0.25, 0.25))
        stepped(trainer, random_batch(9, shape[2], 2), state.copy(), 0.0, 0)  # Dirties the buffers.
        return stepped(trainer, batch, state, 0.0, 3)


@pytest.mark.slow
@pytest.mark.parametrize("cell", STANDARD)
@pytest.mark.parametrize("threads", [1, 2, 3])
def test_compiled_equals_numpy(compiled, cell, threads):
    for hidden, layers, embed, vocab, time, rows in SHAPES:
        weights = random_weights(cell, vocab, hidden, layers, embed, "f4")
        batch = random_batch(time, rows, vocab)
        exact = gradient_of(weights, Backend("f8"), 1, batch)
        for backend in (compiled, Backend()):
            ours = gradient_of(weights, backend, threads, batch)
            assert ours.flat.dtype == ours.state.dtype == np.float32
            assert ours.nats == pytest.approx(exact.nats, rel=1e-5)
            assert ours.norm == pytest.approx(exact.norm, rel=1e-5)
            np.testing.assert_allclose(ours.flat, exact.flat, atol=1e-5 * np.abs(exact.flat).max())
            np.testing.assert_allclose(ours.state, exact.state, atol=1e-5)
