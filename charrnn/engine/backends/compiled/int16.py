"""A processor with no bfloat16 can still multiply pairs of 16-bit integers.

Each row of x, and each column of the weights, is divided by its own *scale*, and rounded:

    the row 0.3, −0.4    has the length 0.5,    and becomes 19,200, −25,600,    scale 0.5 / 32,000

Each then has the length LENGTH. So every value fits 16 bits, and the product of a row and a column,
which is at most LENGTH², fits 32. A packed row of the values a b c d e has four words of 32 bits:

    (a, d)  (b, e)  (c, 0)  scale
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from charrnn.engine.backends.backend import same
from charrnn.engine.backends.compiled.buffers import on_stack
from charrnn.engine.backends.compiled.each import each_row, total
from charrnn.engine.backends.compiled.host import FEATURES, TILE, TILE_NAME
from charrnn.engine.backends.compiled.vector import (
    FLOATS,
    INT32,
    INTEGERS,
    ROUNDER,
    Vector,
    call,
    integers,
)
from charrnn.engine.backends.primitives import each
from charrnn.system.arrays import Array

SCALES = 1  # after the pairs of a row or a column
LENGTH = 32_000  # It leaves room below 2¹⁵, since rounding may lengthen a row.
TINY = 1e-34  # A length must not come out too small, though the smallest squares round to 0.
WIDTH, PANELS_AT_ONCE = TILE.width, 16

_by_column = on_stack(types.float32, 3, PANELS_AT_ONCE * WIDTH)


def plus_products(so_far: Vector, x: Vector, y: Vector) -> Vector:
    """Returns so_far + x.high × y.high + x.low × y.low, in each lane."""
    builder, count = so_far.builder, 2 * TILE.lanes
    halves = [builder.bitcast(one.register, ir.VectorType(ir.IntType(16), count)) for one in (x, y)]
    if TILE_NAME == "avx2" and "+avx2" in FEATURES:  # LLVM 15 would not find it by itself.
        sums = call(builder, "llvm.x86.avx2.pmadd.wd", INTEGERS, *halves)
    else:
        products = builder.mul(*(builder.sext(one, ir.VectorType(INT32, count)) for one in halves))
        lows, highs = (INTEGERS([*range(first, count, 2)]) for first in (0, 1))
        sums = builder.add(*(builder.shuffle_vector(products, products, o) for o in (lows, highs)))
    return Vector.from_bits(builder, builder.add(so_far.bits(), sums))


def as_floats(sums: Vector) -> Vector:
    return Vector(sums.builder, sums.builder.sitofp(sums.bits(), FLOATS))


def paired(low: Any, high: Any, factor: Any) -> Vector:
    builder = low.builder
    low, high = ((x * factor + ROUNDER).bits() for x in (low, high))
    pairs = builder.or_(builder.and_(low, integers(0xFFFF)), builder.shl(high, integers(16)))
    return Vector.from_bits(builder, pairs)


def square(x: Array) -> Array:
    return x * x


def scale_and_factor(squares: Any) -> tuple[Any, Any]:
    """Returns the scale and 1 / scale, from a sum of squares.

    If a value is not finite, or is above 1e19, the scale is not finite, and so no product is.
    """
    length = np.sqrt(squares + np.float32(TINY))
    return length / np.float32(LENGTH), np.float32(LENGTH) / length


def pack_rows(x: Array, out: Array) -> None:
    """Copy (rows, depth) to (rows, pairs + 1)."""
    half, whole = (x.shape[1] + 1) // 2, x.shape[1] // 2
    for row in range(len(x)):
        scale, factor = scale_and_factor(total(square, (x[row],)))
        each(paired, (x[row, :whole], x[row, half:], factor), (out[row, :whole],))
        if whole < half:
            each(paired, (x[row, whole:half], 0.0, factor), (out[row, whole:half],))
        out[row, half] = np.float32(scale).view(np.uint32)


def pack_columns(matrix: Array, out: Array) -> None:
    """Copy (depth, columns) to (panel, pairs + 1, WIDTH)."""
    half, whole, buffer = (len(matrix) + 1) // 2, len(matrix) // 2, _by_column()
    for first in range(0, len(out), PANELS_AT_ONCE):
        part = matrix[:, first * WIDTH : (first + PANELS_AT_ONCE) * WIDTH]
        count = part.shape[1]
        squares, scales, factors = buffer[0, :count], buffer[1, :count], buffer[2, :count]
        each(same, (0.0,), (squares,))
        each_row(square, (part,), (squares,))
        each(scale_and_factor, (squares,), (scales, factors))

        for left in range(0, count, WIDTH):
            columns, factor = part[:, left : left + WIDTH], factors[left : left + WIDTH]
            panel = out[first + left // WIDTH, :, : len(factor)]
            each_row(paired, (columns[:whole], columns[half:], factor), (panel[:whole],))
            if whole < half:
                each(paired, (columns[whole], 0.0, factor), (panel[whole],))
            each(same, (scales[left : left + WIDTH],), (panel[half],))
