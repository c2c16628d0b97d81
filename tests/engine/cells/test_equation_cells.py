"""Cells from equations, beside Python's own reading of those equations and finite differences."""

import re

import numpy as np
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from charrnn import UsageError
from charrnn.engine.backends.backend import Backend, Scratch
from charrnn.engine.cells import BUILT_IN, HAND_WRITTEN
from charrnn.engine.cells.equations import graph
from charrnn.engine.cells.equations.derivatives import derivatives
from charrnn.engine.cells.equations.kernels import write_kernels
from charrnn.engine.cells.equations.parser import Equations
from charrnn.engine.network.config import ModelConfig
from charrnn.engine.network.loss import cross_entropy
from charrnn.engine.network.network import Network
from charrnn.engine.network.parameters import Parameters, initial_parameters
from charrnn.jobs.inspect.gradient_check import gradient_errors
from charrnn.settings.cell_files import read_equations
from tests import oracle
from tests.support import random_batch

EXACT = Backend("f8")
# Each keeps its value, and its derivative, in bounds.
FORMS = [
    "({} + {})", "({} - {})", "({} + {} - {})", "({} * tanh({}))", "({} / (2 + tanh({})))", "(-{})",
    "softplus({})", "max(0.1, {})",
    "sigmoid({})", "tanh({})", "relu(0.1 + {})", "exp(tanh({}))", "sqrt(1 + {} ** 2)",
    "(tanh({}) ** 3)", "((1.5 + sigmoid({})) ** -2)", "norm(kn * Wn @ x + tanh({}))",
    "(Ua @ {})", "(Wb @ x + Ua @ {} + Ub @ {} + ba)", "({} - Ub @ {})", "(Wc @ x + Uc @ {})",
]  # fmt: skip
ODD = [
    "h = W @ x",
    "h = W @ x + U @ h_prev",
    "p = h_prev\nq = p_prev\nh = tanh(W @ x + U @ q_prev + U @ q)",
    "c = c_prev + U @ h_prev\nh = tanh(W @ x + c)",
    "c = 1\nh = W @ x * c_prev + U @ 2 + U2 @ b",
    "h = norm(W @ x + norm(U @ norm(h_prev + k * W @ x)))",
    "z = sigmoid(Wz @ x + U @ h_prev)\ne = Ue @ z + We @ x + be\nh = W @ x\ncandidate = e",
    "n = b\nc = h_prev\nh = tanh(-Ua @ Ub @ c + 2 * W @ x + n + c_prev)\ncandidate = n",
    "a = W @ x + U @ h_prev\nz = sigmoid(a)\nh = z * norm(a) * U @ z + a ** 0 * a ** 1",
]


@st.composite
def cells(draw):
    names, lines = [*draw(st.sampled_from(["", "c", "cm", "cmz"])), "h"], []
    for number, name in enumerate(names):
        leaves = [*names[:number], *(f"{n}_prev" for n in names), "(Wa @ x)", "ba", "kb", "0.5"]

        def expression(depth, leaves=leaves):
            if not draw(st.integers(0, depth)):
                return draw(st.sampled_from(leaves))
            form = draw(st.sampled_from(FORMS))
            return form.format(*(expression(depth - 1) for _ in range(form.count("{}"))))

        outer = draw(st.sampled_from(["{}", "sigmoid({})", "tanh({})"]))
        lines.append(f"{name} = " + outer.format(expression(3) + " + Wh @ x" * (name == "h")))
    assume(max(map(len, lines)) <= 500)
    return "\n".join(lines)


def weights_for(text, hidden=3, layers=2, embed=3):
    weights = Parameters(ModelConfig("mine.cell", 7, hidden, layers, embed, 0, text), EXACT)
    weights.flat[:] = np.random.default_rng(0).normal(0, 0.6 * hidden**-0.5, weights.flat.shape)
    return weights


def step(weights, backend, batch=None):
    """The logits, and the gradients."""
    batch, scratch = batch or random_batch(4, 3, 7), Scratch(backend)
    network, gradients = (
        Network(weights.copy(backend), backend),
        Parameters(weights.config, backend),
    )
    for name in ("tapes", "d_tape"):  # A slab that is read before it is written would show.
        scratch.array(name, 200_000)[:] = np.nan
    gradients.flat[:] = np.nan
    forward = network.forward(batch.inputs, network.zero_state(3), scratch)
    logits = forward.logits.copy()
    nats, d_logits = cross_entropy(backend, forward.logits, batch)
    network.backward(forward, d_logits, gradients, scratch)
    return logits, nats / batch.divisor, gradients


def assert_right(text):
    weights, batch = weights_for(text), random_batch(4, 3, 7)
    logits, _, gradients = step(weights, EXACT)
    np.testing.assert_allclose(logits[1::3], oracle.run(weights, batch.inputs[:, 1])[0], atol=1e-10)
    for seed, name in enumerate(weights.named):  # Along one direction in each parameter.
        direction, losses = np.random.default_rng(seed).normal(size=weights[name].shape), []
        for nudge in (1e-6, -1e-6):
            moved = weights.copy(EXACT)
            moved[name][...] += nudge * direction
            losses.append(step(moved, EXACT)[1])
        expected = (losses[0] - losses[1]) / 2e-6
        assert (gradients[name] * direction).sum() == pytest.approx(expected, rel=1e-4, abs=1e-7)


def assert_backends_agree(text, compiled):
    weights = weights_for(text, hidden=21)  # That is a whole vector register, and part of one.
    (logits, _, exact), (fast_logits, _, fast) = step(weights, EXACT), step(weights, compiled)
    np.testing.assert_allclose(fast_logits, logits, atol=1e-4 * abs(logits).max())
    np.testing.assert_allclose(fast.flat, exact.flat, atol=1e-4 * abs(exact.flat).max())


@pytest.mark.slow
@given(cells())
def test_a_random_cell_computes_its_equations_and_their_gradients(text):
    assert_right(text)


@pytest.mark.slow
@settings(max_examples=3, phases=[Phase.generate])  # Shrinking would compile for minutes.
@given(text=cells().filter(lambda text: len(text) > 200))
def test_a_random_cell_is_the_same_on_both_backends(text):
    from charrnn.engine.backends.loading import compiled_backend

    assert_backends_agree(text, compiled_backend())


@pytest.mark.parametrize("text", ODD)
def test_an_odd_cell_computes_its_equations_and_their_gradients(text):
    assert_right(text)


@pytest.mark.slow
def test_every_function_is_the_same_on_both_backends(compiled):
    text = "c = 1\nn = exp(8 * tanh(W @ x)) ** -1 + relu(U @ h_prev + b)\n"
    assert_backends_agree(text + "h = k * norm(sqrt(c_prev + n))", compiled)


@pytest.mark.parametrize("name", HAND_WRITTEN)
@pytest.mark.parametrize("embed", [0, 3])
def test_the_equations_of_a_hand_written_cell_give_its_gradients(name, embed):
    written = weights_for(read_equations(name), embed=embed)
    by_hand = Parameters(ModelConfig(name, 7, 3, 2, embed), EXACT)
    for letter in "WUb":
        assert getattr(written.config.definition, letter) == getattr(
            by_hand.config.definition, letter
        )
    by_hand.flat[:] = written.flat
    np.testing.assert_allclose(
        step(written, EXACT)[2].flat, step(by_hand, EXACT)[2].flat, atol=1e-14
    )


@pytest.mark.parametrize("name", ["gru", "lstm"])
def test_equations_take_no_more_slabs_than_the_hand_written_cell(name):
    written = weights_for(read_equations(name)).config.definition
    assert written.slab_count == HAND_WRITTEN[name].slab_count


@pytest.mark.parametrize("text", [*map(read_equations, BUILT_IN), *ODD[1:]])
def test_the_printed_derivatives_give_the_right_numbers(text):
    """The lines are run as Python, for one step, beside finite differences of that step."""
    equations, random = Equations(text, ""), np.random.default_rng(0)
    given = {name: random.normal(size=(3, 3)) for name in equations.W + equations.U}
    vectors = ["x", *equations.vectors, *(f"{name}_prev" for name in equations.carried)]
    given |= {name: random.normal(size=3) for name in vectors}
    arriving = {name: random.normal(size=3) for name in equations.carried}

    def loss(values):
        after = oracle.equations_step(text, values)
        return sum(after[name] @ d for name, d in arriving.items())

    def norm_back(v, dy):
        y = oracle.FUNCTIONS["norm"](v)
        return (dy - dy.mean() - y * (dy * y).mean()) / np.sqrt(v.var() + 1e-5)

    names = oracle.equations_step(text, given) | oracle.FUNCTIONS
    names |= {"outer": lambda a, b: np.outer(a, b * np.ones(3)), "norm_back": norm_back}
    names |= {f"δ{name}{end}": d for name, d in arriving.items() for end in ("", "_later")}
    names |= {f"δ{name}": 0 * value for name, value in given.items()}
    for line in derivatives(equations):
        exec(line.partition(", where")[0].replace("@ 2", "@ (2 + 0 * x)"), names)
    for name, value in given.items():
        nudge = 1e-6 * random.normal(size=value.shape)
        change = loss(given | {name: value + nudge}) - loss(given | {name: value - nudge})
        assert (names[f"δ{name}"] * nudge).sum() == pytest.approx(change / 2, rel=1e-4, abs=1e-13)


def test_the_code_of_a_deep_cell_grows_in_a_line_and_is_right():
    def chain(depth):
        lines = (
            f"a{n + 1} = sigmoid(U{n} @ a{n}) * tanh(k{n} * a{n}) + 0.1 * a{n}"
            for n in range(depth)
        )
        return "\n".join(["a0 = tanh(W @ x + U @ h_prev)", *lines, f"h = a{depth}"])

    short, long = (len(write_kernels(Equations(chain(n), "")).source) for n in (20, 40))
    assert long < 2.5 * short
    assert_right(chain(10))


def test_the_gradient_check_finds_a_wrong_derivative(monkeypatch):
    right = graph._chain_rule
    monkeypatch.setattr(
        graph, "_chain_rule", lambda g, y, dy: (dy,) if g[y].kind == "sigmoid" else right(g, y, dy)
    )
    text = "h = sigmoid(Wbad @ x) + tanh(Wgood @ x)"
    errors = gradient_errors(weights_for(text).config)
    assert errors["Wbad"] > 0.1 > 1e-6 > errors["Wgood"]


def test_no_name_or_text_of_the_equations_reaches_the_generated_code():
    text = "exit = sigmoid(Wquit @ x + bopen + 1_2.50)  # eval\nh = exit * Uinput @ exit_prev"
    source = write_kernels(Equations(text, "")).source
    assert not re.search("exit|quit|open|eval|input|1_2", source)


@pytest.mark.parametrize(
    ("gate", "keep", "bias"),
    [("+ bz", "z", 3), ("+ bz", "1 - z", -3), ("- bz", "z", -3), ("* bz", "z", 0)],
)
def test_keep_bias_makes_the_cell_keep_and_k_starts_at_one(gate, keep, bias):
    text = f"z = sigmoid(k * Wz @ x {gate})\nh = z * h_prev + bh\nkeep = {keep}"
    b = initial_parameters(weights_for(text).config, 0, keep_bias=3).layer_biases()
    assert b[:, :, 0].tolist() == [[1, bias, 0]] * 2


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("h = σ(W @ x)", "Write sigmoid"),
        ("h = z ⊙ W @ x", r"Write \*"),
        ("h = z ^ 2", r"Write \*\*"),
        ("h = z ** 0.5", "whole number.*sqrt"),
        ("h = z ** z", "whole number"),
        ("h = W x", "Put a sign between"),
        ("h = tanh(z", "do not pair up"),
        ("h = sigmod(z)", "Did you mean sigmoid"),
        ("h = z(1 - z)", r"To multiply, write \*"),
        ("h = np.tanh(z)", r"Write tanh\("),
        ("h = tanh(z, z)", "takes one value"),
        ("h = Z", "Did you mean z"),
        ("h = V @ x", "not a matrix"),
        ("h = h_prev @ U", "not a matrix"),
        ("h = U @ x", "Call U W"),
        ("h = Wh @ h_prev", "Call Wh Uh"),
        ("h = U * z", "stands before an @"),
        ("h = x + z", "only as W"),
        ("h = gain * z", "starts with W, U, b or k"),
        ("h = h + z", "write h_prev"),
        ("h = c_prev", "needs a line c ="),
        ("z = 1", "assigned on line 2"),
        ("h_prev = z", "cannot be assigned"),
        ("h += z", "not one equation"),
        ("h = z / (1 - 1)", "divides by zero"),
        ("h = z + 1e999", "number"),
        ("h = z + sqrt(-1)", "number"),
        ("h = z if z else 1", "reserved word"),
        ('h = __import__("os")', "not a function"),
        ('h = "z"', "not part of the language"),
        ("h = " + "-" * 99 + "z", "nests over"),
        ("h = " + "z + " * 200 + "z", "at most"),
        ("n = z", "no h"),
        ("keep = 2 * z\nh = z", "gate, or 1 minus"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_gets_its_line_its_cause_and_a_fix(line, words):
    with pytest.raises(UsageError, match=f"mine.cell, line 3: .*{words}"):
        Equations(f"# A comment.\nz = sigmoid(Wz @ x)\n{line}", "mine.cell")
