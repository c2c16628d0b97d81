"""bfloat16 is the upper half of a float32: the same range, with 8 significant bits for 24.

One 32-bit *pair* holds two of them. The processor multiplies a pair by a pair, and adds both
products to a float32 sum, in the time of one float32 multiply-add.
"""

from typing import Any

from charrnn.engine.backends.compiled.buffers import LINE
from charrnn.engine.backends.compiled.each import each_row
from charrnn.engine.backends.compiled.host import HAS_BFLOAT16, TILE
from charrnn.engine.backends.compiled.vector import FLOATS, Vector, call, integers
from charrnn.system.arrays import Array

SCALES = 0  # Each value has its own exponent.
UPPER = -1 << 16  # the bits of the upper half
WIDTH = TILE.width


def paired(low: Any, high: Any) -> Vector:
    """This rule for `each` rounds two values to the nearest, by adding half of the last place."""
    builder = low.builder
    low, high = (builder.add(x.bits(), integers(1 << 15)) for x in (low, high))
    pairs = builder.or_(builder.lshr(low, integers(16)), builder.and_(high, integers(UPPER)))
    return Vector.from_bits(builder, pairs)


def plus_products(total: Vector, x: Vector, y: Vector) -> Vector:
    """Returns total + x.high × y.high + x.low × y.low, in each lane."""
    if not HAS_BFLOAT16:  # This serves the emulation of AMX.
        return total + _high(x) * _high(y) + _low(x) * _low(y)
    builder, name = total.builder, "llvm.x86.avx512bf16.dpbf16ps.512"
    return Vector(builder, call(builder, name, FLOATS, total.register, x.bits(), y.bits()))


def _high(pairs: Vector) -> Vector:
    return Vector.from_bits(pairs.builder, pairs.builder.and_(pairs.bits(), integers(UPPER)))


def _low(pairs: Vector) -> Vector:
    return Vector.from_bits(pairs.builder, pairs.builder.shl(pairs.bits(), integers(16)))


def _pair(low: Array, high: Array, out: Array) -> None:
    """out = the pairs of `low` and `high`. If `high` lacks the last row or column, that is 0."""
    rows, columns = high.shape
    each_row(paired, (low[:rows, :columns], high), (out[:rows, :columns],))
    if high.shape != low.shape:
        top, left = (rows, 0) if rows < len(low) else (0, columns)
        each_row(paired, (low[top:, left:], 0.0), (out[top : len(low), left : low.shape[1]],))


def pack_rows(x: Array, out: Array) -> None:
    """Copy (rows, depth) to (rows, pairs)."""
    half = (x.shape[1] + 1) // 2
    _pair(x[:, :half], x[:, half:], out)


def pack_columns(matrix: Array, out: Array) -> None:
    """Copy (depth, columns) to (panel, pairs, WIDTH)."""
    half = (len(matrix) + 1) // 2
    # Take a few rows at a time, to read the matrix in the order in which it lies in memory.
    for first in range(0, half, LINE):
        last = min(half, first + LINE)
        for panel in range(len(out)):
            columns = matrix[:, panel * WIDTH : (panel + 1) * WIDTH]
            _pair(columns[first:last], columns[half + first : half + last], out[panel, first:last])
