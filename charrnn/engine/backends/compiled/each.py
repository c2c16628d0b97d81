"""The compiled `each` is one pass over memory, which runs a rule on one vector at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from charrnn.engine.backends import primitives
from charrnn.engine.backends.compiled.buffers import address
from charrnn.engine.backends.compiled.host import TILE
from charrnn.engine.backends.compiled.vector import Vector
from charrnn.system.arrays import Array


# These rules are shared by the compiled primitives.
def times(factor: Any, x: Array) -> Array:
    return factor * x


def plus_times(sums: Array, factor: float, x: Array) -> Array:
    return sums + factor * x


@type_callable(primitives.each)
def _accept(context: Any) -> Any:
    def result(rule: Any, inputs: Any, outputs: Any) -> Any:
        arrays = [kind for kind in inputs if not isinstance(kind, types.Number)] + list(outputs)
        ranks = {kind.ndim for kind in arrays}
        fit = all(kind.dtype in (types.float32, types.uint32) for kind in arrays)  # uint32: pairs
        if fit and (len(ranks) == 1 or ranks == {1, 2}):
            return types.void
        return None

    return result


@lower_builtin(primitives.each, types.Function, types.BaseTuple, types.BaseTuple)
def _write(
    context: Any, builder: Any, signature: Any, arguments: Any, has_gaps: bool = False
) -> Any:
    rule = signature.args[0].typing_key  # The Python function itself.
    inputs, outputs = (_operands(context, builder, signature.args[n], arguments[n]) for n in (1, 2))
    widest = _checked_widest(context, builder, outputs + inputs, has_gaps)

    def is_one_row(x: Any) -> bool:
        return 0 < _rank(x) < _rank(widest)

    def apply(row: Any, column: Any, count: Any) -> None:
        def row_of(x: Any) -> Any:
            return None if is_one_row(x) else row

        # Every load comes before any store, which is why an output may also be an input.
        values = rule(*(_load(builder, x, row_of(x), column, count) for x in inputs))
        for out, value in zip(outputs, values if len(outputs) > 1 else (values,), strict=True):
            if is_one_row(out):
                value = value + _load(builder, out, None, column, count)
            Vector.of(builder, value).store(_place(builder, out, row_of(out), column), count)

    if has_gaps or any(map(is_one_row, outputs + inputs)):
        rows, size = cgutils.unpack_tuple(builder, widest.shape)
        with cgutils.for_range(builder, rows) as row:
            _by_vectors(builder, size, partial(apply, row.index))
    else:  # All rows are treated as one long row.
        _by_vectors(builder, widest.nitems, partial(apply, None))
    return context.get_dummy_value()


@intrinsic
def each_row(typing: Any, rule: Any, inputs: Any, outputs: Any) -> Any:
    """This is `each` for blocks of larger matrices, which have gaps between their rows."""
    return types.void(rule, inputs, outputs), partial(_write, has_gaps=True)


def _reduction(join: Any, neutral: float) -> Any:
    """Make a function (rule, inputs) for compiled code, which joins all values of rule(*inputs).

    `neutral` is the value that changes nothing when it is joined, such as 0 for a sum.
    """

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rule = signature.args[0].typing_key
        inputs = _operands(context, builder, signature.args[1], arguments[1])
        widest = _checked_widest(context, builder, inputs)
        so_far = cgutils.alloca_once_value(builder, Vector.of(builder, neutral).register)

        def add(start: Any, count: Any) -> None:
            values = rule(*(_load(builder, x, None, start, count) for x in inputs))
            values = values.first(count, neutral)
            builder.store(join(Vector(builder, builder.load(so_far)), values).register, so_far)

        _by_vectors(builder, widest.nitems, add)
        return Vector(builder, builder.load(so_far)).reduced(join)

    return intrinsic(lambda typing, rule, inputs: (types.float32(rule, inputs), write))


total, largest = _reduction(np.add, 0.0), _reduction(np.maximum, -np.inf)


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """Unpack a tuple. An array stays an array, and a number becomes a Vector."""
    return [
        context.make_array(kind)(context, builder, value)
        if isinstance(kind, types.Array)
        else Vector.filled(builder, context.cast(builder, value, kind, types.float32))
        for kind, value in zip(kinds, cgutils.unpack_tuple(builder, values), strict=True)
    ]


def _place(builder: Any, x: Any, row: Any, column: Any) -> Any:
    """Returns the address of x[row, column]. With no row, x counts as flat."""
    start = x.data if row is None else address(builder, x, row, cgutils.intp_t(0))
    return builder.gep(start, [column])


def _load(builder: Any, x: Any, row: Any, column: Any, count: Any) -> Vector:
    return Vector.load(builder, _place(builder, x, row, column), count) if _rank(x) else x


def _rank(x: Any) -> int:
    """Returns the number of axes of an array, or 0 for a number."""
    return 0 if isinstance(x, Vector) else x.shape.type.count


def _by_vectors(builder: Any, size: Any, write: Callable[[Any, Any], None]) -> None:
    """Write a loop over `size` elements. `write` gets a start, and a count if a vector is short."""
    lanes = size.type(TILE.lanes)
    left_over = builder.urem(size, lanes)
    whole = builder.sub(size, left_over)
    with cgutils.for_range_slice(builder, size.type(0), whole, lanes) as (start, _):
        write(start, None)
    with builder.if_then(builder.icmp_signed("<", whole, size)):
        write(whole, left_over)


def _checked_widest(context: Any, builder: Any, operands: list[Any], has_gaps: bool = False) -> Any:
    """Returns the array with the most axes.

    It also writes the test that every array is contiguous, and has the last axes of that one.
    With `has_gaps`, only each row must be contiguous.
    """
    widest, wrong = max(operands, key=_rank), cgutils.false_bit
    for array in filter(_rank, operands):
        dense_stride = cgutils.intp_t(4)
        parts = array.shape, array.strides, widest.shape
        last_axis_first = (reversed(cgutils.unpack_tuple(builder, part)) for part in parts)
        for axis, (length, stride, wanted) in enumerate(zip(*last_axis_first, strict=False)):
            wrong = builder.or_(wrong, builder.icmp_signed("!=", length, wanted))
            if axis == 0 or not has_gaps:
                is_spread = builder.icmp_signed("!=", stride, dense_stride)
                is_long = builder.icmp_signed(">", length, length.type(1))
                wrong = builder.or_(wrong, builder.and_(is_spread, is_long))
            dense_stride = builder.mul(dense_stride, length)
    with cgutils.if_unlikely(builder, wrong):
        message = "each needs contiguous arrays of one shape"
        context.call_conv.return_user_exc(builder, ValueError, (message,))
    return widest
