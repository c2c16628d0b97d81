"""Small buffers for packing: making them on the stack, and transposing blocks of them."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from charrnn.engine.backends.compiled.vector import INT32, for_numba
from charrnn.system.arrays import CACHE_LINE

LINE = CACHE_LINE // 4  # floats or pairs in a cache line


def on_stack(dtype: Any, rows: int, columns: int, gap: int = LINE) -> Any:
    """Makes a function that returns such an array, on its caller's stack.

    Long rows need a `gap` between them, or they would evict each other from the cache.
    """
    kind = dtype[:, :]

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = cgutils.alloca_once(builder, context.get_data_type(dtype), rows * (columns + gap))
        data.align = CACHE_LINE
        shape = cgutils.intp_t(rows), cgutils.intp_t(columns)
        strides = cgutils.intp_t(4 * (columns + gap)), cgutils.intp_t(4)
        array = context.make_array(kind)(context, builder)
        populate_array(array, data, shape, strides, itemsize=4, meminfo=None)
        return array._getvalue()

    return intrinsic(lambda typing: (kind(), write))


def address(builder: Any, array: Any, row: Any, column: Any) -> Any:
    """That of array[row, column]."""
    down, across = cgutils.unpack_tuple(builder, array.strides)
    offset = builder.add(builder.mul(row, down), builder.mul(column, across))
    first_byte = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])
    return builder.bitcast(first_byte, array.data.type)


@intrinsic
def transpose_block(typing: Any, source: Any, target: Any) -> Any:
    """target[:16, :16] = source[:16, :16].T, by four rounds of interleaving rows i and i + 8."""

    @for_numba
    def write(builder: Any, source: Any, target: Any) -> None:
        vector, number = ir.VectorType(INT32, LINE), cgutils.intp_t

        def rows_of(array: Any) -> list[Any]:
            starts = (address(builder, array, number(row), number(0)) for row in range(LINE))
            return [builder.bitcast(start, vector.as_pointer()) for start in starts]

        rows, half = [builder.load(row, align=4) for row in rows_of(source)], LINE // 2
        zips = [
            vector([first + n // 2 + LINE * (n % 2) for n in range(LINE)]) for first in (0, half)
        ]
        for _ in range(4):
            rows = [
                builder.shuffle_vector(rows[i], rows[i + half], z)
                for i in range(half)
                for z in zips
            ]
        for row, place in zip(rows, rows_of(target), strict=True):
            builder.store(row, place, align=4)

    return types.void(source, target), write
