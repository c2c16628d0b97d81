"""A tile of a matrix product is held in registers while the weights stream past."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from charrnn.engine.backends.compiled import bfloat16, int16
from charrnn.engine.backends.compiled.buffers import address
from charrnn.engine.backends.compiled.host import HAS_AMX, HAS_BFLOAT16, TILE
from charrnn.engine.backends.compiled.vector import FLOATS, Vector, for_numba

PAIR_TYPE = bfloat16 if HAS_BFLOAT16 or HAS_AMX else int16  # the module for mixed precision


@intrinsic
def add_tile(typing: Any, x: Any, panel: Any, out: Any, row: Any, height: Any, column: Any) -> Any:
    """out[row : row + height, column : column + TILE.width] += x[row : row + height] @ panel

    `panel` is contiguous, (depth, TILE.width). Columns past the end of `out` are not touched.
    `x` and `panel` both hold float32, or both pairs.
    """
    return types.void(x, panel, out, types.intp, types.intp, types.intp), _write


@for_numba
def _write(builder: Any, x: Any, panel: Any, out: Any, row: Any, height: Any, column: Any) -> None:
    """Registers cannot be counted at run time, so write each shape of tile, and pick among them."""
    arrays, number = [x, panel, out], row.type
    columns_left = builder.sub(builder.extract_value(out.shape, 1), column)
    with builder.if_else(
        builder.icmp_signed(">", columns_left, number(TILE.width // 2))
    ) as branches:
        for branch, width in zip(branches, (TILE.width, TILE.width // 2), strict=True):
            with branch:
                for rows in range(1, TILE.rows + 1):
                    with builder.if_then(builder.icmp_signed("==", height, number(rows))):
                        _write_shape(builder, arrays, row, column, columns_left, rows, width)


def _write_shape(
    builder: Any, arrays: list[Any], row: Any, column: Any, columns_left: Any, rows: int, width: int
) -> None:
    x, panel, out = arrays
    number, is_paired = row.type, x.data.type != out.data.type
    has_scales = is_paired and PAIR_TYPE is int16

    def along(start: Any, floats: int) -> Any:
        return builder.gep(start, [number(floats)])

    # Each running sum has a slot, which LLVM turns into a register. An add takes about four cycles
    # and two can start in each, so a tile with few sums keeps several sets, for alternate k.
    offsets = range(0, width, TILE.lanes)
    places = [(i, j) for i in range(rows) for j in offsets]
    sets = [
        {place: cgutils.alloca_once_value(builder, FLOATS(None)) for place in places}
        for _ in range(max(1, min(4, 8 // len(places))))
    ]

    # No row is past the last. But this hides their even spacing from LLVM, which would otherwise
    # find each from the one before, by a chain of additions that is as slow as the products.
    last = builder.sub(builder.extract_value(x.shape, 0), number(1))
    x_rows = [builder.add(row, number(i)) for i in range(rows)]
    x_rows = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in x_rows]

    def x_at(i: int, k: Any) -> Vector:
        value = builder.load(address(builder, x, x_rows[i], k))
        return Vector.filled(builder, builder.bitcast(value, FLOATS.element))

    def weights_at(k: Any) -> dict[int, Vector]:
        line = builder.gep(panel.data, [builder.mul(k, number(TILE.width))])
        return {j: Vector.load(builder, along(line, j)) for j in offsets}

    def accumulate(k: Any, sums: dict[tuple[int, int], Any]) -> None:
        weights = weights_at(k)
        for i in range(rows):
            factor = x_at(i, k)
            for j in offsets:
                total = Vector(builder, builder.load(sums[i, j]))
                if is_paired:
                    total = PAIR_TYPE.plus_products(total, factor, weights[j])
                else:
                    total = total + factor * weights[j]
                builder.store(total.register, sums[i, j])

    depth, stride = builder.extract_value(x.shape, 1), number(len(sets))
    if has_scales:
        depth = builder.sub(depth, number(int16.SCALES))
    whole = builder.sub(depth, builder.urem(depth, stride))
    with cgutils.for_range_slice(builder, number(0), whole, stride) as (k, _):
        for ahead, sums in enumerate(sets):
            accumulate(builder.add(k, number(ahead)), sums)
    with cgutils.for_range_slice(builder, whole, depth, number(1)) as (k, _):
        accumulate(k, sets[0])

    # Only a ragged edge pays for masked loads and stores, which are slow before AVX-512.
    with builder.if_else(builder.icmp_signed(">=", columns_left, number(width))) as branches:
        for branch, ragged in zip(branches, (False, True), strict=True):
            with branch:
                for i, j in places:
                    home = along(address(builder, out, builder.add(row, number(i)), column), j)
                    count = builder.sub(columns_left, number(j)) if ragged else None
                    parts = [Vector(builder, builder.load(sums[i, j])) for sums in sets]
                    if has_scales:  # They follow the last pairs.
                        x_scale, scales = x_at(i, depth), weights_at(depth)[j]
                        parts = [int16.as_floats(part) * x_scale * scales for part in parts]
                    sum(parts, Vector.load(builder, home, count)).store(home, count)
