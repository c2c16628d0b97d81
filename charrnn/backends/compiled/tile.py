"""`matmul` and `matmul_add`, compiled.

BLAS copies both operands into its own layout on every call, which costs as much as the small
product of one time step. Here the weights are copied once a training step, by `pack`, into panels
as wide as a tile. A tile of the result then stays in registers while its panel streams past.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload, register_jitable

from charrnn.arrays import Array
from charrnn.backends import primitives
from charrnn.backends.compiled.host import TILE
from charrnn.backends.compiled.kernels import OPTIONS
from charrnn.backends.compiled.vector import FLOATS, Vector
from charrnn.backends.primitives import each

ROWS, WIDTH = TILE.rows, TILE.width
BLOCK = 8 * ROWS  # Rows of x that stay in cache while every panel passes over them.
LINE = 16  # Floats in a cache line.


def packed_shape(count: int, depth: int, columns: int) -> tuple[int, int, int, int]:
    return count, -(-columns // WIDTH), depth, WIDTH


def _same(value: Array) -> Array:
    return value


def pack(weights: Array, out: Array) -> None:
    """(count, depth, columns) to (count, panel, depth, WIDTH), leaving the padding as it is."""
    count, depth, _ = weights.shape
    for matrix in range(count):
        for top in range(0, depth, LINE):
            bottom = min(top + LINE, depth)
            for panel in range(out.shape[1]):
                source = weights[matrix, top:bottom, panel * WIDTH : (panel + 1) * WIDTH]
                target = out[matrix, panel, top:bottom, : source.shape[1]]
                if source.strides[1] == 4:
                    for k in range(bottom - top):
                        each(_same, (source[k],), (target[k],))
                else:  # A transposed view: finish each cache line of it before the next.
                    for column in range(source.shape[1]):
                        for k in range(bottom - top):
                            target[k, column] = source[k, column]


def _tile(height: int) -> Any:
    """The function that computes `height` rows of one panel of the result."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        x, panel, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        )
        row, column, add = arguments[3:]
        number = row.type

        def address(array: Any, i: Any, j: Any) -> Any:
            shape, strides = (
                cgutils.unpack_tuple(builder, v) for v in (array.shape, array.strides)
            )
            start = cgutils.get_item_pointer2(
                context, builder, array.data, shape, strides, "A", [i, number(0)]
            )
            return builder.gep(start, [j])

        sums = {
            (i, j): cgutils.alloca_once_value(builder, FLOATS(None))  # LLVM makes each a register.
            for i in range(height)
            for j in range(0, WIDTH, TILE.lanes)
        }
        with cgutils.for_range(builder, builder.extract_value(x.shape, 1)) as loop:
            k = loop.index
            line = builder.gep(panel.data, [builder.mul(k, number(WIDTH))])
            weights = {
                j: Vector.load(builder, builder.gep(line, [number(j)]))
                for j in range(0, WIDTH, TILE.lanes)
            }
            for i in range(height):
                value = builder.load(address(x, builder.add(row, number(i)), k))
                factor = Vector.filled(builder, value)
                for j, weight in weights.items():
                    total = Vector(builder, builder.load(sums[i, j])) + factor * weight
                    builder.store(total.register, sums[i, j])

        def finish(adding: bool, room: Any) -> None:
            for (i, j), slot in sums.items():
                home = address(out, builder.add(row, number(i)), builder.add(column, number(j)))
                count = None if room is None else builder.sub(room, number(j))
                total = Vector(builder, builder.load(slot))
                (total + Vector.load(builder, home, count) if adding else total).store(home, count)

        room = builder.sub(builder.extract_value(out.shape, 1), column)
        with builder.if_else(builder.icmp_signed(">=", room, number(WIDTH))) as widths:
            for width, limit in zip(widths, (None, room), strict=True):
                with width, builder.if_else(add) as modes:
                    for mode, adding in zip(modes, (True, False), strict=True):
                        with mode:
                            finish(adding, limit)

    @intrinsic
    def tile(typing: Any, x: Any, panel: Any, out: Any, row: Any, column: Any, add: Any) -> Any:
        return types.void(x, panel, out, types.intp, types.intp, types.boolean), write

    return tile


_full_tile, _four_rows, _two_rows, _one_row = (_tile(height) for height in (ROWS, 4, 2, 1))


@register_jitable(**OPTIONS)
def _product(x: Array, weight: Array, out: Array, add: bool) -> None:
    rows, depth = x.shape
    if weight.shape != (-(-out.shape[1] // WIDTH), depth, WIDTH) or len(out) != rows:
        raise ValueError("matmul was given shapes that do not fit")
    if (
        (depth > 1 and (x.strides[1] != 4 or weight.strides[1] != 4 * WIDTH))
        or (out.shape[1] > 1 and out.strides[1] != 4)
        or weight.strides[2] != 4
    ):
        raise ValueError("matmul needs contiguous rows and a packed weight")
    for first in range(0, rows, BLOCK):
        last = min(first + BLOCK, rows)
        for index in range(len(weight)):
            panel, row, column = weight[index], first, index * WIDTH
            while row < last:
                if last - row >= ROWS:
                    _full_tile(x, panel, out, row, column, add)
                    row += ROWS
                elif last - row >= 4:
                    _four_rows(x, panel, out, row, column, add)
                    row += 4
                elif last - row >= 2:
                    _two_rows(x, panel, out, row, column, add)
                    row += 2
                else:
                    _one_row(x, panel, out, row, column, add)
                    row += 1


def _implement(primitive: Any, add: bool) -> None:
    @overload(primitive, jit_options=OPTIONS, strict=False)
    def choose(x: Any, weight: Any, out: Any) -> Any:
        if all(kind.dtype == types.float32 for kind in (x, weight, out)):
            return lambda x, weight, out: _product(x, weight, out, np.bool_(add))
        return None


_implement(primitives.matmul, add=False)
_implement(primitives.matmul_add, add=True)
