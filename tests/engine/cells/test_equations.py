import itertools

import numpy as np
import pytest

from charrnn.engine.backends.backend import Backend, Scratch
from charrnn.engine.cells import HAND_WRITTEN, STANDARD, cell_for
from charrnn.engine.cells.equations.parser import Equations
from charrnn.engine.network.loss import cross_entropy
from charrnn.engine.network.network import Network
from charrnn.engine.network.parameters import Parameters
from charrnn.engine.network.state import State
from charrnn.system.errors import UsageError
from tests import oracle
from tests.support import random_batch, random_weights

every_cell = pytest.mark.parametrize("cell", STANDARD)
both_inputs = pytest.mark.parametrize("embed", [0, 3], ids=["one-hot", "embedding"])


EXACT = Backend("f8")
QUICK_GRADIENTS = [(cell, 3, True) for cell in HAND_WRITTEN]


def forward(weights, ids, state, masks=None, U_masks=None):
    network = Network(weights, EXACT)
    if U_masks is not None:
        network.layers.U.masks = U_masks
        for job in network.packing_tasks():
            job()
    trace = network.forward(ids, State.start(state), Scratch(EXACT), masks)
    return network, trace._replace(state=trace.state.slabs)


def random_state(weights, rows):
    return np.random.default_rng(1).normal(0, 0.5, weights.config.state_shape(rows))


@every_cell
@both_inputs
def test_forward_matches_the_oracle(cell, embed):
    weights, ids = random_weights(cell, embed=embed), random_batch(6, 3, 7).inputs
    state = random_state(weights, 3)
    _, trace = forward(weights, ids, state)
    for row in range(3):
        logits, last = oracle.run(weights, ids[:, row], state[:, :, row])
        np.testing.assert_allclose(trace.logits.reshape(6, 3, 7)[:, row], logits, atol=1e-12)
        np.testing.assert_allclose(trace.state[:, :, row], last, atol=1e-12)


@pytest.mark.parametrize(
    ("cell", "embed", "dropout"),
    [
        pytest.param(*case, marks=() if case in QUICK_GRADIENTS else pytest.mark.slow)
        for case in itertools.product(STANDARD, [0, 3], [False, True])
    ],
)
def test_every_gradient_matches_finite_differences(cell, embed, dropout):
    weights, batch = random_weights(cell, hidden=3, embed=embed), random_batch(4, 2, 7)
    state, random = random_state(weights, 2), np.random.default_rng(2)
    shapes = [(2, 8, 3), (2, *weights["layers.0.U"].shape)] if dropout else []
    masks = [2.0 * random.integers(2, size=shape) for shape in shapes]
    batch.real[2:, 1] = False

    def loss():
        logits = forward(weights, batch.inputs, state, *masks)[1].logits
        return cross_entropy(EXACT, logits, batch)[0] / batch.divisor

    network, trace = forward(weights, batch.inputs, state, *masks)
    _, d_logits = cross_entropy(EXACT, trace.logits, batch)
    gradients = Parameters(weights.config, EXACT)
    gradients.flat[:] = np.nan  # The backward pass must set every one.
    d_state = network.backward(trace, d_logits, gradients, Scratch(EXACT))

    for values, claimed in ((weights.flat, gradients.flat), (state.reshape(-1), d_state.ravel())):
        measured = np.empty_like(claimed)
        for index, value in enumerate(values.copy()):
            values[index] = value + 1e-5
            up = loss()
            values[index] = value - 1e-5
            measured[index] = (up - loss()) / 2e-5
            values[index] = value
        np.testing.assert_allclose(claimed, measured, atol=1e-8, rtol=1e-6)


@every_cell
def test_chunked_forward_equals_whole(cell):
    weights, ids = random_weights(cell), random_batch(9, 2, 7).inputs
    state = random_state(weights, 2)
    _, whole = forward(weights, ids, state)
    parts = []
    for chunk in np.split(ids, [1, 5]):
        _, trace = forward(weights, chunk, state)
        parts.append(trace.logits)
        state = trace.state
    np.testing.assert_allclose(np.concatenate(parts), whole.logits, atol=1e-12)
    np.testing.assert_allclose(state, whole.state, atol=1e-12)


def test_gru_resets_before_the_product_and_gru_reset_after_does_not():
    """Un swaps two units, and the reset gate shuts only the first. Order decides what survives."""
    results = {}
    for cell in ("gru", "gru-reset-after"):
        weights = random_weights(cell, hidden=2, layers=1)
        weights.flat[:] = 0
        _, U, b = weights.layer(0)
        U[2], b[0], b[1] = [[0, 1], [1, 0]], -50, [-50, 50]
        results[cell] = forward(weights, np.array([[1]]), np.array([[[[0.3, 0.6]]]]))[
            1
        ].state.ravel()
    np.testing.assert_allclose(results["gru"], [np.tanh(0.6), 0], atol=1e-12)
    np.testing.assert_allclose(results["gru-reset-after"], [0, np.tanh(0.3)], atol=1e-12)


@pytest.mark.parametrize("cell", [name for name in STANDARD if cell_for(name, None).keep])
def test_a_keep_gate_at_one_keeps_the_state(cell):
    weights = random_weights(cell, layers=1)
    b = weights.layer(0)[2]
    b[cell_for(cell, None).keep_bias[0]] = 100
    if cell == "lstm":
        b[0] = -100  # Its input gate is separate.
    state = random_state(weights, 2)
    _, trace = forward(weights, random_batch(20, 2, 7).inputs, state)
    np.testing.assert_allclose(trace.state[:, -1], state[:, -1], atol=1e-12)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        *((f"h = Wh @ {x}", f"x for {x}") for x in ["x_t", "x_{t}", "x[t]", "x(t)", "xₜ"]),
        *(
            (f"h = Wh @ x + Uh @ {h}", f"h_prev for {h}")
            for h in ["h_{t-1}", "h_{t − 1}", "h[t-1]", "h(t - 1)", "h_(t-1)", "h_t-1", "hₜ₋₁"]
        ),
        ("h_t = σ(W @ x_t + U @ h_{t-1})", "h for h_t, and x for x_t, and h_prev for h_{t-1}"),
    ],
)
def test_a_time_index_gets_the_name_to_write(line, advice):
    with pytest.raises(UsageError) as caught:
        Equations(f"# x_t\n{line}", "mine")
    assert str(caught.value) == f"mine, line 2: leave out the time index. Write {advice}."


def test_a_cell_may_have_its_own_names_with_t():
    text = "t = W_t @ x + b_t\nx_t = tanh(t - 1)\nh_t = x_t-1 + h_t_prev\nh = sigmoid(t) * h_t"
    assert list(Equations(text, "mine").values) == ["t", "x_t", "h_t", "h"]


def test_a_gate_whose_line_was_deleted_is_to_be_taken_out():
    with pytest.raises(UsageError, match=r"line 1: r is never assigned.*take it out here"):
        Equations("h = tanh(W @ x + U @ (r * h_prev))", "mine")
