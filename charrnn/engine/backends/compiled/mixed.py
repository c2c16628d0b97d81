"""In mixed precision, a matrix product has 16-bit operands, and its result is a float32.

Both operands are cut into blocks along the depth. A block is packed as *pairs*, value k with value
k + half its depth. The tiles are then those of float32, on half the depth.

`bfloat16.py` and `int16.py` each have one way to fit a value into 16 bits.
"""

from numba import types

from charrnn.engine.backends import primitives
from charrnn.engine.backends.compiled import amx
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
from charrnn.engine.backends.compiled.tile import PAIR_TYPE
from charrnn.system.arrays import Array

DEPTH = 512  # of a block, in a product with packed weights
LARGE_DEPTH = 256  # A large product takes less, so that a panel of each operand stays in cache.
FEWEST_FOR_AMX = 4  # rows. It takes as long for one as for sixteen.

pack_rows, pack_columns, SCALES = PAIR_TYPE.pack_rows, PAIR_TYPE.pack_columns, PAIR_TYPE.SCALES
_on_stack = on_stack(types.uint32, BLOCK, DEPTH // 2 + SCALES, gap=LINE - SCALES)


def packed_depth(depth: int) -> int:
    """Returns the number of pairs, and of any scales."""
    return (depth + 1) // 2 + SCALES * -(-depth // DEPTH)


def amx_or_tiled_matmul_add(x: Array, weight: Array, out: Array) -> None:
    if amx.is_on() and len(x) >= FEWEST_FOR_AMX:
        require_fit(x, weight, out)
        amx.amx_matmul_add(x, weight, out)
    else:
        tiled_matmul_add(x, weight, out)


def mixed_matmul_add(x: Array, weight: Array, out: Array) -> None:
    if weight.shape[1] != packed_depth(x.shape[1]) or len(out) != len(x):
        raise ValueError("matmul was given shapes that do not fit")
    buffer = _on_stack()
    for top in range(0, len(x), BLOCK):
        for first in range(0, x.shape[1], DEPTH):
            block, start = x[top : top + BLOCK, first : first + DEPTH], packed_depth(first)
            pairs = buffer[: len(block), : packed_depth(block.shape[1])]
            pack_rows(block, pairs)
            panels = weight[:, start : start + pairs.shape[1]]
            primitives.matmul_add(pairs, panels, out[top : top + BLOCK])


def pack_block(block: Array, out: Array) -> None:
    """Copy (depth, columns) to (panel, packed depth, WIDTH). The padding is not written."""
    if block.strides[1] == 4 or block.shape[1] == 1:
        pack_columns(block, out)
        return
    buffer = _on_stack()
    for panel in range(len(out)):  # The block is a transposed view.
        rows = block[:, panel * WIDTH : (panel + 1) * WIDTH].T
        pairs = buffer[: len(rows), : packed_depth(len(block))]
        pack_rows(rows, pairs)
        transpose(pairs, out[panel])


def pack(weights: Array, out: Array) -> None:
    for matrix in range(len(weights)):
        for first in range(0, weights.shape[1], DEPTH):
            block = weights[matrix, first : first + DEPTH]
            pack_block(block, out[matrix, :, packed_depth(first) :])


def large_product(
    a: Array, b: Array, out: Array, a_panels: Array, a_rows: Array, b_panels: Array
) -> None:
    """out = a @ b, for each matrix of `b`. One block of the depth is packed at a time.

    `a_panels` and `b_panels` are buffers for that. `a_rows` is `a_panels` with each panel
    transposed: a view of it, or with AMX a copy.
    """
    if a.shape[1] != b.shape[1] or out.shape != (len(b), len(a), b.shape[2]):
        raise ValueError("matmul was given shapes that do not fit")
    for matrix in range(len(b)):
        clear(out[matrix])
    for first in range(0, a.shape[1], LARGE_DEPTH):
        block = a[:, first : first + LARGE_DEPTH]
        depth = packed_depth(block.shape[1])
        pack_block(block.T, a_panels)
        if HAS_AMX:
            for panel in range(len(a_panels)):
                transpose(a_panels[panel, :depth], a_rows[panel])
        for matrix in range(len(b)):
            pack_block(b[matrix, first : first + LARGE_DEPTH], b_panels)
            for panel in range(len(a_rows)):
                sums = out[matrix, panel * WIDTH : (panel + 1) * WIDTH]
                primitives.matmul_add(a_rows[panel, : len(sums), :depth], b_panels[:, :depth], sums)


PAIRED, PANELS = types.uint32[:, :], types.uint32[:, :, :]
PAIRED_PRODUCT = amx_or_tiled_matmul_add if HAS_AMX else tiled_matmul_add
LINKS = [  # Each may call those before it.
    shared(pack_rows, (MATRIX, PAIRED), pack_rows),
    shared(pack_block, (MATRIX, PANELS), pack_block),
    shared(primitives.matmul_add, (PAIRED, PANELS, MATRIX), PAIRED_PRODUCT),
    shared(primitives.matmul_add, (MATRIX, PANELS, MATRIX), mixed_matmul_add),
]
