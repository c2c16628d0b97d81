"""These are the compiled matrix products.

BLAS copies both operands into its own layout on every call, which costs as much as the small
product of one time step. Here the weights are copied once a training step, by `pack`, into panels
as wide as a tile.
"""

from numba import types

from charrnn.engine.backends import primitives
from charrnn.engine.backends.backend import same
from charrnn.engine.backends.compiled.buffers import LINE, transpose_block
from charrnn.engine.backends.compiled.each import each_row
from charrnn.engine.backends.compiled.host import TILE
from charrnn.engine.backends.compiled.kernels import body_of
from charrnn.engine.backends.compiled.linking import shared
from charrnn.engine.backends.compiled.tile import add_tile
from charrnn.system.arrays import Array

ROWS, WIDTH = TILE.rows, TILE.width
BLOCK = 8 * ROWS  # This many rows of x stay in cache while every panel passes over them.


def pack(weights: Array, out: Array) -> None:
    """Copy (count, depth, columns) to (count, panel, depth, WIDTH). The padding is not written."""
    for matrix in range(len(weights)):
        for top in range(0, weights.shape[1], LINE):
            for panel in range(out.shape[1]):
                source = weights[matrix, top : top + LINE, panel * WIDTH : (panel + 1) * WIDTH]
                target = out[matrix, panel, top : top + LINE]
                if source.strides[1] == 4:
                    copy(source, target)
                else:  # The source is a transposed view.
                    transpose(source.T, target)


def copy(source: Array, target: Array) -> None:
    """Copy `source` into the corner of `target`."""
    each_row(same, (source,), (target[: len(source), : source.shape[1]],))


def transpose(source: Array, target: Array) -> None:
    """Copy source.T into the corner of `target`."""
    rows, columns = source.shape
    for top in range(0, rows, LINE):
        for left in range(0, columns, LINE):
            if top + LINE <= rows and left + LINE <= columns and source.strides[1] == 4:
                transpose_block(source[top:, left:], target[left:, top:])
                continue
            for row in range(top, min(rows, top + LINE)):
                for column in range(left, min(columns, left + LINE)):
                    target[column, row] = source[row, column]


def clear(out: Array) -> None:
    each_row(same, (0.0,), (out,))


def require_fit(x: Array, weight: Array, out: Array) -> None:
    rows, depth = x.shape
    if weight.shape != (-(-out.shape[1] // WIDTH), depth, WIDTH) or len(out) != rows:
        raise ValueError("matmul was given shapes that do not fit")
    if (
        (depth > 1 and weight.strides[1] != 4 * WIDTH)
        or (out.shape[1] > 1 and out.strides[1] != 4)
        or weight.strides[2] != 4
    ):
        raise ValueError("matmul needs a packed weight, and contiguous rows to write")


def tiled_matmul_add(x: Array, weight: Array, out: Array) -> None:
    require_fit(x, weight, out)
    rows = len(x)
    for top in range(0, rows, BLOCK):
        bottom = min(top + BLOCK, rows)
        for index in range(len(weight)):
            # The tiles are of near-equal height, since a short one has to wait for its own sums.
            row, tiles = top, -((top - bottom) // ROWS)
            while tiles:
                height = -((row - bottom) // tiles)
                add_tile(x, weight[index], out, row, height, index * WIDTH)
                row, tiles = row + height, tiles - 1


MATRIX, PANELS = types.float32[:, :], types.float32[:, :, :]
LINKS = [shared(primitives.matmul_add, (MATRIX, PANELS, MATRIX), tiled_matmul_add)]


@body_of(primitives.matmul)
def _matmul(x: Array, weight: Array, out: Array) -> None:
    clear(out)
    primitives.matmul_add(x, weight, out)
