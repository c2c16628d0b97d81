"""The matrix products in mixed precision: bfloat16 operands, and float32 sums.

Both operands are packed as pairs along the depth, value k with value k + half the depth. The tiles
are then those of float32, on half the depth.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from numba.np.arrayobj import populate_array

from charrnn.backends import primitives
from charrnn.backends.compiled.bfloat16 import paired
from charrnn.backends.compiled.kernels import OPTIONS
from charrnn.backends.compiled.products import BLOCK, LINE, WIDTH, clear
from charrnn.backends.primitives import each
from charrnn.system.arrays import Array

PAIRS = 256  # of the depth at a time, for a product with packed weights
LARGE_PAIRS = 128  # and for a large product, so that a panel of each operand fits the nearest cache


@intrinsic
def _on_stack(typing: Any) -> Any:
    """(BLOCK, PAIRS) pairs. The rows are a line farther apart, or they would evict each other."""
    kind = types.uint32[:, :]

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = cgutils.alloca_once(builder, cgutils.int32_t, BLOCK * (PAIRS + LINE))
        data.align = 4 * LINE
        shape, strides = (
            [cgutils.intp_t(n) for n in numbers]
            for numbers in ((BLOCK, PAIRS), (4 * (PAIRS + LINE), 4))
        )
        array = context.make_array(kind)(context, builder)
        populate_array(array, data, shape, strides, cgutils.intp_t(4), meminfo=None)
        return array._getvalue()

    return kind(), write


@register_jitable(**OPTIONS)
def _pair_rows(x: Array, first: int, out: Array) -> None:
    """Fill each row of `out` with the pairs of that row of x, from pair number `first`."""
    count, second = out.shape[1], first + (x.shape[1] + 1) // 2
    whole = min(count, x.shape[1] - second)
    for row in range(len(x)):
        low, high = x[row, first : first + whole], x[row, second : second + whole]
        each(paired, (low, high), (out[row, :whole],))
    for row in range(len(x) if whole < count else 0):  # An odd depth ends with a zero.
        each(paired, (x[row, first + whole], 0.0), (out[row, whole:],))


def mixed_matmul_add(x: Array, weight: Array, out: Array) -> None:
    half, room = (x.shape[1] + 1) // 2, _on_stack()
    if weight.shape[1] != half or len(out) != len(x):
        raise ValueError("matmul was given shapes that do not fit")
    for top in range(0, len(x), BLOCK):
        rows = x[top : top + BLOCK]
        for first in range(0, half, PAIRS):
            pairs = room[: len(rows), : half - first]
            _pair_rows(rows, first, pairs)
            primitives.matmul_add(pairs, weight[:, first : first + PAIRS], out[top : top + BLOCK])


@register_jitable(**OPTIONS)
def _pack_matrix(matrix: Array, out: Array) -> None:
    """(depth, columns) to (panel, half the depth, WIDTH), leaving the padding as it is."""
    (depth, columns), room = matrix.shape, _on_stack()
    half = (depth + 1) // 2
    if matrix.strides[1] == 4 or columns == 1:
        for k in range(half):
            for panel in range(len(out)):
                left, right = panel * WIDTH, min(columns, (panel + 1) * WIDTH)
                low, pairs = matrix[k, left:right], out[panel, k, : right - left]
                if k + half < depth:
                    each(paired, (low, matrix[k + half, left:right]), (pairs,))
                else:
                    each(paired, (low, 0.0), (pairs,))
        return
    for panel in range(len(out)):  # A transposed view.
        rows = matrix[:, panel * WIDTH : (panel + 1) * WIDTH].T
        for first in range(0, half, PAIRS):
            pairs = room[: len(rows), : half - first]
            _pair_rows(rows, first, pairs)
            for k in range(pairs.shape[1]):
                for column in range(len(rows)):
                    out[panel, first + k, column] = pairs[column, k]


def pack(weights: Array, out: Array) -> None:
    for matrix in range(len(weights)):
        _pack_matrix(weights[matrix], out[matrix])


def large_product(a: Array, b: Array, out: Array, a_room: Array, b_room: Array) -> None:
    """out = a @ b. Each room is (panel, LARGE_PAIRS, WIDTH), for part of an operand's depth."""
    if a.shape[1] != len(b) or out.shape != (len(a), b.shape[1]):
        raise ValueError("matmul was given shapes that do not fit")
    clear(out)
    for first in range(0, len(b), 2 * LARGE_PAIRS):
        last = min(len(b), first + 2 * LARGE_PAIRS)
        half = (last - first + 1) // 2
        _pack_matrix(a[:, first:last].T, a_room)
        _pack_matrix(b[first:last], b_room)
        for panel in range(len(a_room)):
            sums = out[panel * WIDTH : (panel + 1) * WIDTH]
            primitives.matmul_add(a_room[panel, :half, : len(sums)].T, b_room[:, :half], sums)
