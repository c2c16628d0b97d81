"""Top-k and top-p, whose compiled draw does without a sort."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from charrnn.engine.backends.backend import NUMPY
from charrnn.engine.backends.loading import compiled_backend
from charrnn.engine.backends.truncation import DrawSettings, draw_truncated
from tests.support import as_model, random_model, with_lookback


def kernel(logits, truncation, buffer, scores, out):
    draw_truncated(logits, truncation, buffer, scores, out)


def drawn(backend, logits, noise, truncation):
    out = np.zeros(len(logits), np.intp)
    backend.compile(kernel)(logits, truncation, np.zeros(logits.shape[1]), noise.copy(), out)
    return out.tolist()


@pytest.mark.parametrize(
    "top_k, top_p, left",
    [(2, 0.0, {1, 3}), (0, 0.45, {1, 3}), (0, 0.75, {1, 2, 3}), (3, 0.75, {1, 3}), (0, 0.1, {3})],
)
@pytest.mark.parametrize("name", ["numpy", pytest.param("compiled", marks=pytest.mark.slow)])
def test_only_the_likeliest_can_be_drawn(name, top_k, top_p, left):
    logits = np.log(np.tile([0.1, 0.3, 0.2, 0.4], (4, 1)), dtype="f4")
    noise = 100 * np.eye(4, dtype="f4")  # Each row would draw its own number if it could.
    backend = NUMPY if name == "numpy" else compiled_backend()
    assert set(drawn(backend, logits, noise, DrawSettings(1.0, top_k, top_p))) == left


@given(st.integers(1, 40), st.integers(0, 45), st.sampled_from([0.0, 0.31, 0.93]), st.booleans())
@pytest.mark.slow
def test_the_backends_draw_the_same(vocab, top_k, top_p, has_ties):
    random = np.random.default_rng([vocab, top_k])
    logits, noise = random.normal(0, 2, (2, 30, vocab)).astype("f4")
    case = logits.round() if has_ties else logits, noise, DrawSettings(0.7, top_k, top_p)
    assert drawn(compiled_backend(), *case) == drawn(NUMPY, *case)


@pytest.mark.slow
def test_logits_that_are_not_numbers_do_not_stop_the_search_from_ending(compiled):
    logits = np.array([[np.nan] * 3, [np.inf, 0, np.inf], [-np.inf] * 3, [0, np.nan, 1]], "f4")
    assert set(drawn(compiled, logits, np.zeros_like(logits), DrawSettings(1.0, 1, 0.5))) <= {
        0,
        1,
        2,
    }


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numpy", "compiled"])
def test_the_decoder_draws_only_what_next_puts_first(backend):
    model = as_model(with_lookback(random_model()))
    text = model.sample("ab", length=60, temperature=3, top_k=2, seed=1, backend=backend)
    ranks = {list(model.next(text[:at])).index(text[at]) for at in range(2, len(text))}
    assert ranks == {0, 1}
