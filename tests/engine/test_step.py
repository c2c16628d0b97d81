import numpy as np
import pytest

from charrnn.checkpoint.history import MAX_INTERVALS, History, Interval, Validation
from charrnn.corpus.spans import Spans
from charrnn.engine import parallel
from charrnn.engine.backends.backend import Backend
from charrnn.engine.backends.workers import Workers
from charrnn.engine.cells import STANDARD
from tests.support import random_batch, random_weights, recipe_for, stepped, trainer_for


@pytest.mark.parametrize("cell", STANDARD)
def test_a_masked_batch_gives_the_gradients_of_its_examples_taken_singly(exact, cell):
    weights = random_weights(cell)
    trainer = trainer_for(weights, exact)
    spans = Spans.of([np.random.default_rng(n).integers(7, size=n) for n in (2, 9, 4, 6, 3)])

    def gradient(spans):
        state = np.zeros(weights.config.state_shape(len(spans)))
        result = stepped(trainer, spans.batch(0, spans.lengths.max()), state, 0.0, 0)
        return np.append(result.flat, result.nats)

    singly = sum(gradient(spans[row : row + 1]) for row in range(5))
    np.testing.assert_allclose(gradient(spans), singly, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(("clip", "is_clipped"), [(0.01, True), (100, False), (0, False)])
@pytest.mark.parametrize("threads", [1, 3, 40])
@pytest.mark.parametrize("backend", ["numpy", "compiled"])
def test_sgd_follows_the_clipped_gradient_and_decays_only_matrices(
    compiled, backend, threads, clip, is_clipped, monkeypatch
):
    monkeypatch.setattr(parallel, "PARAMETERS_WORTH_A_THREAD", 1)
    weights = random_weights(dtype="f4")
    expected, state = weights.copy(), np.zeros(weights.config.state_shape(4), "f4")
    with Workers(compiled if backend == "compiled" else Backend(), threads) as workers:
        trainer = trainer_for(weights, workers, "sgd", weight_decay=0.2, clip=clip)
        gradient = stepped(trainer, random_batch(5, 4, 7), state, 0.5, 0).flat
    for name, values in expected.named.items():
        values *= 1 if name.endswith(".b") else 1 - 0.5 * 0.2
    expected.flat[:] -= 0.5 * gradient * (clip / np.linalg.norm(gradient) if is_clipped else 1)
    np.testing.assert_allclose(weights.flat, expected.flat, atol=1e-6)


def test_a_step_carries_each_rows_state_unless_it_restarts(exact):
    weights, batch = random_weights(), random_batch(5, 2, 7)
    trainer, ones = trainer_for(weights, exact), np.ones(weights.config.state_shape(3))
    mixed, from_ones, from_zeros = ones.copy(), ones.copy(), 0 * ones
    stepped(trainer, batch._replace(restart=np.array([True, False])), mixed, 0.0, 0)
    for carry in (from_ones, from_zeros):
        stepped(trainer, batch, carry, 0.0, 0)
    assert not np.allclose(from_ones[:, :, :2], from_zeros[:, :, :2])
    expected = np.stack([from_zeros[:, :, 0], from_ones[:, :, 1], ones[:, :, 2]], axis=2)
    np.testing.assert_array_equal(mixed, expected)


def test_the_rate_warms_up_and_then_falls_to_zero():
    config = random_weights().config
    linear = recipe_for(config, lr=1.0, warmup=4)
    rates = [linear.learning_rate(step, step / 100) for step in (0, 3, 50, 99)]
    assert rates == pytest.approx([0.25, 0.97, 0.5, 0.01])
    assert recipe_for(config, lr=4.0, schedule="constant").learning_rate(9, 0.9) == 4
    assert recipe_for(config, steps=None, epochs=1.1).total_steps(10) == 11


def test_history_stays_small_and_loses_neither_totals_nor_the_best():
    history = History()
    for step in range(1, 5001):
        history.add(Interval(1, 10, 20.0, 0.1, 1.0, step % 77, step % 2))
        history.add_validation(Validation(step, abs(step - 4990)))
    assert len(history.intervals) <= MAX_INTERVALS
    assert len(history.validations) <= 2 * MAX_INTERVALS
    assert history.overall == pytest.approx((5000, 50_000, 100_000, 500, 5000, 76, 2500, 0))
    assert (history.best.step, history.validations_since_best) == (4990, 10)


def test_history_stays_small_after_the_best_too_and_still_counts_for_patience():
    history = History()
    for step in range(1, 20_001):
        history.add_validation(Validation(step, abs(step - 7)))
    again = History.from_json(history.to_json())
    assert len(again.validations) <= 2 * MAX_INTERVALS
    assert (again.best.step, again.validations_since_best) == (7, 19_993)
    assert max(np.diff([validation.step for validation in again.validations])) < 150
