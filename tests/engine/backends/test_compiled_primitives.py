"""Also run once for each other tile, by test_tiles.py."""

import itertools

import numpy as np
import pytest

from charrnn.engine.backends.backend import same
from charrnn.engine.backends.primitives import each, look_up_add, matmul, matmul_add, sum_by_id
from charrnn.engine.cells.rnn import squash

GUARD = 12345.0


def guarded(*shape):
    """An array of random values, and a test that nothing around it has been written."""
    size = int(np.prod(shape))
    buffer = np.full(size + 200, GUARD, "f4")
    inside = buffer[100 : 100 + size].reshape(shape)
    inside[...] = np.random.default_rng(size).normal(size=shape)
    return inside, lambda: (buffer[:100] == GUARD).all() and (buffer[100 + size :] == GUARD).all()


def apply_tanh(x, out):
    each(squash, (x,), (out,))


def multiply(x, weight, out):
    matmul(x, weight, out)


def multiply_and_add(x, weight, out):
    matmul_add(x, weight, out)


def scatter(x, ids, out):
    sum_by_id(x, ids, out)


def repeat(row, out):
    each(same, (row,), (out,))


def packed(backend, weights):
    out = backend.packed_zeros(*weights.shape)
    backend.pack(weights, out)
    return out


@pytest.mark.parametrize("adding", [False, True])
def test_products_of_every_ragged_size_are_right_and_stay_in_bounds(compiled, adding):
    product = compiled.compile(multiply_and_add if adding else multiply)
    sizes = itertools.product(
        [*range(1, 18), 70, 131], [1, 2, 7, 33], [1, 3, 15, 16, 17, 32, 33, 100]
    )
    for rows, depth, columns in sizes:
        (x, _), (weight, _) = guarded(rows, depth), guarded(1, depth, columns)
        out, untouched = guarded(rows, columns)
        expected = x.astype("f8") @ weight[0] + (out if adding else 0)
        product(x, packed(compiled, weight)[0], out)
        np.testing.assert_allclose(out, expected, atol=2e-5)
        assert untouched()


@pytest.mark.parametrize(("depth", "columns"), [(1, 1), (5, 3), (16, 32), (33, 17), (100, 70)])
def test_packing_a_transposed_view_equals_packing_its_copy(compiled, depth, columns):
    view = guarded(2, columns, depth)[0].transpose(0, 2, 1)
    np.testing.assert_array_equal(packed(compiled, view), packed(compiled, view.copy()))


def test_each_handles_every_length_in_place_and_stays_in_bounds(compiled):
    for size in range(50):
        x, untouched = guarded(size)
        expected = np.tanh(x)
        compiled.compile(apply_tanh)(x, x)
        np.testing.assert_allclose(x, expected, atol=1e-6)
        assert untouched()


def test_tanh_is_within_its_stated_error_everywhere(compiled):
    tiny_to_huge = np.geomspace(1e-30, 1e38, 20_000)
    x = np.concatenate([np.linspace(-12, 12, 1_000_001), tiny_to_huge, -tiny_to_huge]).astype("f4")
    y, exact = np.empty_like(x), np.tanh(x.astype("f8"))
    compiled.compile(apply_tanh)(x, y)
    assert np.abs(y - exact).max() < 3e-7
    np.testing.assert_allclose(y, exact, rtol=1e-6)
    assert np.abs(y).max() == 1


def test_tanh_passes_nan_on_so_that_divergence_is_seen(compiled):
    x = np.array([np.nan, np.inf, -np.inf], "f4")
    compiled.compile(apply_tanh)(x, x)
    np.testing.assert_array_equal(x, [np.nan, 1, -1])


@pytest.mark.slow
def test_sum_by_id_adds_repeated_rows(compiled):
    (x, _), (out, untouched) = guarded(40, 19), guarded(6, 19)
    ids = np.arange(40) % 5
    compiled.compile(scatter)(x, ids, out)
    np.testing.assert_allclose(out, [x[ids == i].sum(0) for i in range(6)], atol=1e-5)
    assert untouched()


def gather(matrix, ids, out):
    look_up_add(matrix, ids, out)


@pytest.mark.slow
def test_look_up_add_adds_rows_and_refuses_an_id_past_the_matrix(compiled):
    (matrix, _), (out, untouched), ids = guarded(3, 19), guarded(7, 19), np.arange(7) % 3
    expected = out + matrix[ids]
    compiled.compile(gather)(matrix, ids, out)
    assert (out == expected).all() and untouched()
    with pytest.raises(IndexError):
        compiled.compile(gather)(matrix, ids + 1, out)


@pytest.mark.slow
def test_one_row_as_an_input_fills_every_row_and_stays_in_bounds(compiled):
    (row, _), (out, untouched) = guarded(19), guarded(6, 19)
    compiled.compile(repeat)(row, out)
    assert (out == row).all() and untouched()


@pytest.mark.slow
def test_wrong_shapes_strides_types_and_ids_are_refused(compiled):
    def ones(*shape):
        return np.ones(shape, "f4")

    product, tanh = compiled.compile(multiply), compiled.compile(apply_tanh)
    weight = packed(compiled, ones(1, 4, 6))[0]
    for x, out in [
        (ones(3, 5), ones(3, 6)),
        (ones(3, 4), ones(2, 6)),
        (ones(3, 4), ones(3, 70)),
        (ones(3, 4), ones(3, 12)[:, ::2]),
    ]:
        with pytest.raises(ValueError, match=r"matmul|contiguous"):
            product(x, weight, out)
    for x, out in [(ones(4), ones(5)), (ones(8)[::2], ones(4)), (ones(4), ones(8)[::2])]:
        with pytest.raises(ValueError, match="contiguous"):
            tanh(x, out)
    with pytest.raises(TypeError):
        tanh(np.ones(4), np.ones(4))
    for bad in (-1, 2):
        with pytest.raises(IndexError):
            compiled.compile(scatter)(ones(1, 3), np.array([bad]), ones(2, 3))
