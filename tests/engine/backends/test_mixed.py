"""Mixed precision. test_tiles.py runs it again in int16, and test_amx.py in bfloat16."""

import itertools

import numpy as np
import pytest

from charrnn.engine.backends.compiled import bfloat16
from charrnn.engine.backends.compiled.tile import PAIR_TYPE
from charrnn.engine.backends.loading import compiled_backend
from tests.engine.backends.test_compiled_primitives import guarded, multiply_and_add, packed

pytestmark = pytest.mark.slow
SIZES = list(itertools.product([1, 5, 9, 33, 70], [1, 2, 7, 64], [1, 17, 32, 66]))
SIZES += [(3, 1101, 40), (5, 513, 3), (17, 512, 33), (4, 9, 530)]
SIZES += [(rows, 37, 45) for rows in (16, 25, 32, 48, 57, 64)]  # AMX's registers have 16 rows.


@pytest.fixture(scope="module")
def mixed():
    return compiled_backend("mixed")


def rounded(x):
    """To 8 significant bits, with ties away from zero."""
    fraction, exponent = np.frexp(x.astype("f8"))
    return np.ldexp(np.trunc(256 * fraction + np.sign(x) / 2) / 256, exponent)


def is_product(out, a, b, before=0.0):
    """In bfloat16 only the operands are rounded. In int16 the error goes by their lengths."""
    a, b = (rounded(x) if PAIR_TYPE is bfloat16 else x.astype("f8") for x in (a, b))
    lengths = np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=0))
    allowed = (1e-5 if PAIR_TYPE is bfloat16 else 1e-4) * lengths + 1e-6 * np.abs(before)
    return (np.abs(out - (a @ b + before)) <= allowed).all()


def assert_only_operands_are_rounded(out, a, b, before=0.0):
    if PAIR_TYPE is bfloat16:
        np.testing.assert_allclose(out, rounded(a) @ rounded(b) + before, atol=2e-4)


def both_ways(mixed, a, b):
    with_packed_weights, large = np.zeros((2, len(a), b.shape[1]), "f4")
    mixed.compile(multiply_and_add)(a, packed(mixed, b[None])[0], with_packed_weights)
    mixed.matmul(a, b, large)
    return with_packed_weights, large


def test_a_product_with_packed_weights_is_right_but_for_rounding(mixed):
    for (rows, depth, columns), order in itertools.product(SIZES, "CF"):
        (x, _), (weight, _) = guarded(rows, depth), guarded(depth, columns)
        out, untouched = guarded(rows, columns)
        before = out.copy()
        mixed.compile(multiply_and_add)(x, packed(mixed, weight.copy(order)[None])[0], out)
        assert is_product(out, x, weight, before) and untouched()
        assert_only_operands_are_rounded(out, x, weight, before)


def test_so_is_a_large_product_in_any_layout(mixed):
    for (rows, depth, columns), first, second in itertools.product(SIZES, "CF", "CF"):
        (a, _), (b, _) = guarded(rows, depth), guarded(depth, columns)
        out, untouched = guarded(rows, columns)
        mixed.matmul(a.copy(first), b.copy(second), out)
        assert is_product(out, a, b) and untouched()
        assert_only_operands_are_rounded(out, a, b)


def test_a_stack_gives_what_its_matrices_give_alone(mixed):
    (a, _), (b, _) = guarded(600, 41), guarded(3 * 600, 37)
    (together, untouched), alone = guarded(3 * 41, 37), np.zeros((41, 37), "f4")
    b, together = b.reshape(3, 600, 37), together.reshape(3, 41, 37)
    mixed.matmul(a.T, b, together)
    for matrix, out in zip(b, together, strict=True):
        mixed.matmul(a.T, matrix, alone)
        assert (out == alone).all() and is_product(out, a.T, matrix) and untouched()
    with pytest.raises(ValueError, match="do not fit"):
        mixed.matmul(a.T, b, together[:2])


def test_a_small_row_or_column_keeps_its_precision_beside_a_large_one(mixed):
    """The gradient of a rare symbol is such a row, and AdamW will scale it up."""
    sizes = np.float32([0, 1e-12, 1e-6, 1, 1e6, 1e12])
    a, b = guarded(6, 300)[0] * sizes[:, None], guarded(300, 6)[0] * sizes
    assert all(is_product(out, a, b) for out in both_ways(mixed, a, b))


def test_the_largest_sums_do_not_overflow(mixed):
    """A row times itself gives those. One of its values, or all, may make up its length."""
    a = np.float32([np.ones(600), -np.ones(600), np.arange(600) == 3, np.arange(600) % 256 == 0])
    for out in both_ways(mixed, a, a.T.copy()):
        np.testing.assert_allclose(out, a @ a.T, rtol=2e-3)


def test_values_whose_squares_vanish_give_no_noise(mixed):
    a, b = np.full((1, 500), 1e-19, "f4"), np.ones((500, 1), "f4")
    with mixed.arithmetic():  # It flushes those squares to zero.
        np.testing.assert_allclose(both_ways(mixed, a, b), 5e-17, rtol=1e-2)


@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, 3e38])
def test_what_is_not_finite_stays_so(mixed, value):
    a, b = np.full((2, 5), 2, "f4"), np.full((5, 2), 2, "f4")
    a[0, 3] = b[1, 0] = value
    for out in both_ways(mixed, a, b):
        assert np.isfinite(out).tolist() == [[False, False], [False, True]]
        assert out[1, 1] == pytest.approx(20, rel=0 if PAIR_TYPE is bfloat16 else 1e-4)
