"""Mixed precision. test_tiles.py runs it again without the processor's bfloat16 instructions."""

import itertools

import numpy as np
import pytest

from charrnn.engine.backends.loading import compiled_backend
from tests.engine.backends.test_compiled_primitives import guarded, multiply_and_add, packed

pytestmark = pytest.mark.slow
SIZES = [*itertools.product([1, 5, 9, 33, 70], [1, 2, 7, 64], [1, 17, 32, 66]), (3, 1101, 40)]


@pytest.fixture(scope="module")
def mixed():
    return compiled_backend("mixed")


def rounded(x):
    """To 8 significant bits, with ties away from zero."""
    fraction, exponent = np.frexp(x.astype("f8"))
    return np.ldexp(np.trunc(256 * fraction + np.sign(x) / 2) / 256, exponent)


def test_a_product_with_packed_weights_rounds_its_operands_and_nothing_else(mixed):
    for (rows, depth, columns), order in itertools.product(SIZES, "CF"):
        (x, _), (weight, _) = guarded(rows, depth), guarded(depth, columns)
        out, untouched = guarded(rows, columns)
        expected = rounded(x) @ rounded(weight) + out
        mixed.compile(multiply_and_add)(x, packed(mixed, weight.copy(order)[None])[0], out)
        np.testing.assert_allclose(out, expected, atol=2e-4)
        assert untouched()


def test_so_does_a_large_product_in_any_layout(mixed):
    for (rows, depth, columns), first, second in itertools.product(SIZES, "CF", "CF"):
        (a, _), (b, _) = guarded(rows, depth), guarded(depth, columns)
        out, untouched = guarded(rows, columns)
        mixed.matmul(a.copy(first), b.copy(second), out)
        np.testing.assert_allclose(out, rounded(a) @ rounded(b), atol=2e-4)
        assert untouched()


@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, 3e38])
def test_what_is_not_finite_stays_so(mixed, value):
    a, out = np.ones((2, 5), "f4"), np.zeros((2, 2), "f4")
    a[0, 3] = value
    mixed.matmul(a, np.full((5, 2), 2, "f4"), out)
    assert not np.isfinite(out[0]).any() and (out[1] == 10).all()
