import numpy as np
import pytest

from charrnn.backends.backend import NumpyBackend
from charrnn.backends.workers import Workers
from charrnn.cells import CELLS
from charrnn.text.spans import Spans
from charrnn.training import step as step_module
from charrnn.training.history import MAX_STRETCHES, History, Stretch, Validation
from charrnn.training.optimizers import clip_scale
from charrnn.training.schedule import Schedule
from charrnn.training.step import Stepper
from tests.support import method_for, random_batch, random_weights, recipe_for


@pytest.mark.parametrize("cell", CELLS)
def test_a_masked_batch_gives_the_gradients_of_its_examples_taken_singly(exact, cell):
    weights = random_weights(cell)
    stepper = Stepper(weights, method_for(), exact)
    spans = Spans.of([np.random.default_rng(n).integers(7, size=n) for n in (2, 9, 4, 6, 3)])

    def gradient(spans):
        state = np.zeros(weights.config.state_shape(len(spans)))
        result = stepper.gradient(spans.batch(0, spans.lengths.max()), state, 0, 19)
        return np.append(result.flat, result.nats)

    singly = sum(gradient(spans[row : row + 1]) for row in range(5))
    np.testing.assert_allclose(gradient(spans), singly, atol=1e-12)


def test_clipping_scales_down_only_and_zero_turns_it_off():
    assert [clip_scale(4, 1), clip_scale(0.5, 1), clip_scale(4, 0), clip_scale(0, 1)] == [
        0.25,
        1,
        1,
        1,
    ]


@pytest.mark.parametrize("threads", [1, 3, 40])
@pytest.mark.parametrize("backend", ["numpy", "compiled"])
def test_sgd_follows_the_clipped_gradient_and_decays_only_matrices(
    compiled, backend, threads, monkeypatch
):
    monkeypatch.setattr(step_module, "PARAMETERS_WORTH_A_THREAD", 1)
    weights = random_weights(dtype="f4")
    method = method_for("sgd", clip=0.01, weight_decay=0.2)
    with Workers(compiled if backend == "compiled" else NumpyBackend(), threads) as workers:
        stepper = Stepper(weights, method, workers)
        state = np.zeros(weights.config.state_shape(4), "f4")
        gradient = stepper.gradient(random_batch(5, 4, 7), state, 0, 20)
        expected = weights.copy()
        for name, values in expected.named.items():
            values *= 1 if name.endswith(".b") else 1 - 0.5 * 0.2
        expected.flat[:] -= 0.5 * 0.01 * gradient.flat / np.linalg.norm(gradient.flat)
        stepper.update(gradient, np.zeros((0, len(weights.flat)), "f4"), 0.5, 0)
    np.testing.assert_allclose(weights.flat, expected.flat, atol=1e-6)


def test_the_rate_warms_up_and_then_falls_to_zero():
    config = random_weights().config
    linear = Schedule(recipe_for(config, lr=1.0, warmup=4, steps=100), 10)
    rates = [linear.rate(step, linear.progress(step, 0)) for step in (0, 3, 50, 99)]
    assert rates == pytest.approx([0.25, 0.97, 0.5, 0.01])
    assert Schedule(recipe_for(config, lr=4.0, schedule="constant"), 10).rate(9, 0.9) == 4
    assert Schedule(recipe_for(config, steps=None, epochs=1.1), 10).total_steps == 11
    assert Schedule(recipe_for(config, lr=1.0, steps=None, time=60), 10).progress(5, 45) == 0.75


def test_history_stays_small_and_loses_neither_totals_nor_the_best():
    history = History()
    for step in range(1, 5001):
        history.add(Stretch(1, 10, 20.0, 0.1, 1.0, step % 77, step % 2))
        history.add_validation(Validation(step, abs(step - 4990)))
    assert len(history.stretches) <= MAX_STRETCHES
    assert len(history.validations) <= 2 * MAX_STRETCHES
    assert history.overall == pytest.approx((5000, 50_000, 100_000, 500, 5000, 76, 2500))
    assert (history.best.step, history.validations_since_best) == (4990, 10)
