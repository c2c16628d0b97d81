import numpy as np
import pytest

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.engine.cells import STANDARD, cell_for
from charrnn.files.text_options import TextOptions
from charrnn.jobs.inspect import gradient_flow as module
from charrnn.jobs.inspect.gates import longest_memory, read_gates, saturation
from charrnn.jobs.inspect.gradient_flow import gradient_flow
from tests import oracle
from tests.support import random_model

TEXT = "ab cad\nb"


def top_layer_steps(model, text):
    """The oracle's (input, h, c) of the top layer before each character, and at the end."""
    ids, top = model.vocabulary.encode(text), model.weights.config.layers - 1
    states = [oracle.run(model.weights, ids[:t])[1] for t in range(len(ids) + 1)]
    return [s[top - 1, 0] for s in states[1:]], [(s[top, 0], s[top, -1]) for s in states]


@pytest.mark.parametrize("cell", STANDARD)
def test_the_true_gradient_matches_finite_differences(cell, monkeypatch):
    monkeypatch.setattr(module, "TAPE_FLOATS", 100)  # So that the Jacobian comes in several parts.
    model, span = random_model(cell=cell), 4
    inputs, states = top_layer_steps(model, TEXT)

    def onward(h, c, start, stop):
        for x in inputs[start:stop]:
            h, c = oracle.step(cell, *model.weights.layer(1), x, h, c)
        return h

    def norm(t, k):
        h, c = states[t - k]
        nudged = [onward(h + d, c, t - k, t) - onward(h - d, c, t - k, t) for d in 1e-6 * np.eye(5)]
        return np.linalg.norm(nudged) / 2e-6 / 5**0.5

    ends = range(span + 1, len(TEXT) + 1)
    expected = [np.mean([norm(t, k) for t in ends]) for k in range(span + 1)]
    np.testing.assert_allclose(
        gradient_flow(Checkpoint(*model), TEXT, span).gradient, expected, rtol=1e-6
    )


def test_a_cell_that_never_reads_h_prev_is_measured_by_its_own_state():
    """With one layer, the s of gru-residual is the h of a GRU."""
    residual, plain = (random_model(cell=cell, layers=1) for cell in ("gru-residual", "gru"))
    for name, values in plain.weights.named.items():
        residual.weights[name][: len(values)] = values
    flows = [gradient_flow(Checkpoint(*model), TEXT, 4).gradient for model in (residual, plain)]
    np.testing.assert_allclose(*flows)


def test_the_direct_path_is_the_product_of_keep_gates():
    model = random_model()
    z = read_gates(Checkpoint(*model), TEXT).layers[-1]["z"]
    expected = [np.mean([z[t - k : t].prod(axis=0) for t in range(4, 9)]) for k in range(4)]
    np.testing.assert_allclose(gradient_flow(Checkpoint(*model), TEXT, 3).direct_path, expected)
    assert gradient_flow(Checkpoint(*random_model(cell="rnn")), TEXT, 3).direct_path is None


@pytest.mark.parametrize(
    ("cell", "index"), [("rnn", 0), ("lstm", 2), ("gru", 2), ("gru-reset-after", 2)]
)
def test_the_radius_and_singular_value_are_of_the_candidates_matrix(cell, index):
    model = random_model(cell=cell, hidden=2, layers=1)
    model.weights["layers.0.U"][index] = [[0, 4], [0.25, 0]]
    result = gradient_flow(Checkpoint(*model), TEXT, 1)
    assert result.spectral_radius + result.singular_value == pytest.approx([1, 4])


@pytest.mark.parametrize("mode", ["text", "lines"])
def test_gates_stand_under_their_own_characters(mode):
    model, given = random_model(text=TextOptions(mode), layers=1), "\n" * (mode == "lines")
    trace, encode = read_gates(Checkpoint(*model), "abca"), model.vocabulary.encode
    z, n, h = (trace.layers[0][name] for name in "znh")
    np.testing.assert_allclose(h[1:], z[1:] * h[:-1] + (1 - z[1:]) * n[1:])
    logits, state = oracle.run(model.weights, encode(given + "abca"))
    np.testing.assert_allclose(h[-1], state[0, 0])
    np.testing.assert_allclose(trace.next[-1, 1:], oracle.softmax(logits[-1, 1:]))
    assert trace.surprise.sum() == pytest.approx(
        oracle.nats(model.weights, encode(given), encode("abca"))
    )


@pytest.mark.parametrize(("mode", "between"), [("lines", "\n"), ("records", " \n \n\n")])
def test_each_example_starts_from_the_zero_state(mode, between):
    options = TextOptions(mode)
    model = random_model("\n\r abcd", options)
    both, alone = (
        read_gates(Checkpoint(*model), options.prefix(t)) for t in (f"abc{between}dab", "dab")
    )
    np.testing.assert_allclose(both.surprise[-3:], alone.surprise)
    np.testing.assert_allclose(both.layers[1]["h"][-3:], alone.layers[1]["h"])
    twice, once = (
        gradient_flow(Checkpoint(*model), options.prefix(f"abcd{between}" * n), 3) for n in (2, 1)
    )
    np.testing.assert_allclose(twice.gradient, once.gradient)


def test_saturation_and_half_lives():
    gate = np.array([[0.5, 0.05, 1.0, 0.0], [0.5, 0.95, 1.0, 0.5]])
    assert saturation(gate) == {"shut": 2 / 8, "open": 3 / 8}
    units = longest_memory(cell_for("gru", None), {"z": gate})
    assert [one["unit"] for one in units] == [2, 0, 1, 3]
    assert [units[n]["half_life"] for n in (0, 1, 3)] == [np.inf, pytest.approx(1), 0]
