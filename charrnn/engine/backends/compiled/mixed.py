"""In mixed precision, a matrix product has bfloat16 operands and float32 sums.

Both operands are packed as pairs along the depth, value k with value k + half the depth. The tiles
are then those of float32, on half the depth.
"""

from numba import types

from charrnn.engine.backends import primitives
from charrnn.engine.backends.compiled import amx
from charrnn.engine.backends.compiled.bfloat16 import paired
from charrnn.engine.backends.compiled.buffers import LINE, on_stack
from charrnn.engine.backends.compiled.host import HAS_AMX
from charrnn.engine.backends.compiled.linking import shared
from charrnn.engine.backends.compiled.products import (
    BLOCK,
    MATRIX,
    WIDTH,
    clear,
    require_fit,
    tiled_matmul_add,
    transpose,
)
from charrnn.engine.backends.primitives import each
from charrnn.system.arrays import Array

PAIRS = 256  # A product with packed weights takes this many pairs of the depth at a time.
LARGE_PAIRS = 128  # A large product takes fewer, so that a panel of each operand stays in cache.
FEWEST_FOR_AMX = 4  # rows. It takes as long for one as for sixteen.

_on_stack = on_stack(types.uint32, BLOCK, PAIRS)


def amx_or_tiled_matmul_add(x: Array, weight: Array, out: Array) -> None:
    """`x` is either the corner of a buffer from `_on_stack`, or a transposed panel."""
    if not amx.is_on() or len(x) < FEWEST_FOR_AMX:
        tiled_matmul_add(x, weight, out)
        return
    require_fit(x, weight, out)
    if x.strides[1] == 4:
        amx.amx_matmul_add(x, weight, out)
    else:  # The unit reads only rows.
        rows = _on_stack()[: len(x), : x.shape[1]]
        transpose(x.T, rows)
        amx.amx_matmul_add(rows, weight, out)


def pair_rows(low: Array, high: Array, out: Array) -> None:
    """out = the pairs of `low` and `high`. If `high` lacks the last row or column, that is 0."""
    whole = high.shape[1]
    for row in range(len(high)):
        each(paired, (low[row, :whole], high[row]), (out[row, :whole],))
    for row in range(0 if whole < low.shape[1] else len(high), len(low)):
        first = whole if row < len(high) else 0
        each(paired, (low[row, first:], 0.0), (out[row, first : low.shape[1]],))


def mixed_matmul_add(x: Array, weight: Array, out: Array) -> None:
    half, buffer = (x.shape[1] + 1) // 2, _on_stack()
    if weight.shape[1] != half or len(out) != len(x):
        raise ValueError("matmul was given shapes that do not fit")
    for top in range(0, len(x), BLOCK):
        for first in range(0, half, PAIRS):
            rows, last = x[top : top + BLOCK], min(half, first + PAIRS)
            pairs = buffer[: len(rows), : last - first]
            pair_rows(rows[:, first:last], rows[:, half + first : half + last], pairs)
            primitives.matmul_add(pairs, weight[:, first:last], out[top : top + BLOCK])


def pack_matrix(matrix: Array, out: Array) -> None:
    """Copy (depth, columns) to (panel, half the depth, WIDTH). The padding is not written."""
    half, buffer = (len(matrix) + 1) // 2, _on_stack()
    # Take a few rows at a time, to read the matrix in the order in which it lies in memory.
    count = LINE if matrix.strides[1] == 4 or matrix.shape[1] == 1 else PAIRS
    for first in range(0, half, count):
        last = min(half, first + count)
        for panel in range(len(out)):
            columns = matrix[:, panel * WIDTH : (panel + 1) * WIDTH]
            low, high = columns[first:last], columns[half + first : half + last]
            if count == LINE:
                pair_rows(low, high, out[panel, first:last])
                continue
            pair_rows(low.T, high.T, buffer)  # The matrix is a transposed view.
            transpose(buffer[: low.shape[1], : last - first], out[panel, first:last])


def pack(weights: Array, out: Array) -> None:
    for matrix in range(len(weights)):
        pack_matrix(weights[matrix], out[matrix])


def large_product(a: Array, b: Array, out: Array, a_buffer: Array, b_buffer: Array) -> None:
    """out = a @ b. A buffer is (panel, LARGE_PAIRS, WIDTH), for part of an operand's depth."""
    if a.shape[1] != len(b) or out.shape != (len(a), b.shape[1]):
        raise ValueError("matmul was given shapes that do not fit")
    clear(out)
    for first in range(0, len(b), 2 * LARGE_PAIRS):
        last = min(len(b), first + 2 * LARGE_PAIRS)
        half = (last - first + 1) // 2
        pack_matrix(a[:, first:last].T, a_buffer)
        pack_matrix(b[first:last], b_buffer)
        for panel in range(len(a_buffer)):
            sums = out[panel * WIDTH : (panel + 1) * WIDTH]
            primitives.matmul_add(a_buffer[panel, :half, : len(sums)].T, b_buffer[:, :half], sums)


PAIRED, PANELS = types.uint32[:, :], types.uint32[:, :, :]
PAIRED_PRODUCT = amx_or_tiled_matmul_add if HAS_AMX else tiled_matmul_add
LINKS = [  # Each may call those before it.
    shared(pair_rows, (MATRIX, MATRIX, PAIRED), pair_rows),
    shared(pack_matrix, (MATRIX, PANELS), pack_matrix),
    shared(primitives.matmul_add, (PAIRED, PANELS, MATRIX), PAIRED_PRODUCT),
    shared(primitives.matmul_add, (MATRIX, PANELS, MATRIX), mixed_matmul_add),
]
