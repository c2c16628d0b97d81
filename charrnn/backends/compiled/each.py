"""`each`, compiled: one pass over memory that runs a rule on a vector of elements at a time."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, register_jitable, type_callable

from charrnn.backends import primitives
from charrnn.backends.compiled.host import TILE
from charrnn.backends.compiled.vector import Vector
from charrnn.system.arrays import Array


# These rules are shared by the compiled primitives.
@register_jitable
def same(x: Array) -> Array:
    return x


@register_jitable
def times(factor: Any, x: Array) -> Array:
    return factor * x


@register_jitable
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
def _write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    rule = signature.args[0].typing_key  # The Python function itself.
    inputs, outputs = (_operands(context, builder, signature.args[n], arguments[n]) for n in (1, 2))
    arrays = outputs + [x for x in inputs if not isinstance(x, Vector)]
    widest = max(arrays, key=_rank)
    _require_alike(context, builder, widest, arrays)

    def apply(first: Any, start: Any, count: Any) -> None:
        def address(array: Any) -> Any:
            is_one_row = _rank(array) < _rank(widest)
            return builder.gep(array.data, [start if is_one_row else builder.add(first, start)])

        # Every load comes before any store, which is why an output may also be an input.
        values = rule(*(_load(builder, x, address, count) for x in inputs))
        for out, value in zip(outputs, values if len(outputs) > 1 else (values,), strict=True):
            if _rank(out) < _rank(widest):
                value = value + Vector.load(builder, address(out), count)
            Vector.of(builder, value).store(address(out), count)

    if all(_rank(array) == _rank(widest) for array in arrays):
        _by_vectors(builder, widest.nitems, functools.partial(apply, widest.nitems.type(0)))
    else:
        rows, size = cgutils.unpack_tuple(builder, widest.shape)
        with cgutils.for_range(builder, rows) as row:
            _by_vectors(builder, size, functools.partial(apply, builder.mul(row.index, size)))
    return context.get_dummy_value()


def total(rule: Callable[..., Any], inputs: tuple[Any, ...]) -> float:
    """The sum of rule(*inputs) over all elements. It exists only inside compiled code."""
    raise NotImplementedError


def largest(rule: Callable[..., Any], inputs: tuple[Any, ...]) -> float:
    """As `total`, for their maximum."""
    raise NotImplementedError


def _write_reduction(
    join: Any, neutral: float, context: Any, builder: Any, signature: Any, arguments: Any
) -> Any:
    inputs = _operands(context, builder, signature.args[1], arguments[1])
    arrays = [x for x in inputs if not isinstance(x, Vector)]
    _require_alike(context, builder, arrays[0], arrays)
    so_far = cgutils.alloca_once_value(builder, Vector.of(builder, neutral).register)

    def add(start: Any, count: Any) -> None:
        vectors = (_load(builder, x, lambda a: builder.gep(a.data, [start]), count) for x in inputs)
        value = signature.args[0].typing_key(*vectors).first(count, neutral)
        builder.store(join(Vector(builder, builder.load(so_far)), value).register, so_far)

    _by_vectors(builder, arrays[0].nitems, add)
    return Vector(builder, builder.load(so_far)).reduced(join)


for _name, _join, _neutral in ((total, np.add, 0.0), (largest, np.maximum, -np.inf)):
    type_callable(_name)(lambda context: lambda rule, inputs: types.float32)
    lower_builtin(_name, types.Function, types.BaseTuple)(
        functools.partial(_write_reduction, _join, _neutral)
    )


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """Arrays, and a Vector for each number."""
    return [
        context.make_array(kind)(context, builder, value)
        if isinstance(kind, types.Array)
        else Vector.filled(builder, context.cast(builder, value, kind, types.float32))
        for kind, value in zip(kinds, cgutils.unpack_tuple(builder, values), strict=True)
    ]


def _load(builder: Any, x: Any, address: Callable[[Any], Any], count: Any) -> Vector:
    return x if isinstance(x, Vector) else Vector.load(builder, address(x), count)


def _rank(array: Any) -> int:
    return array.shape.type.count


def _by_vectors(builder: Any, size: Any, write: Callable[[Any, Any], None]) -> None:
    """Write a loop over `size` elements. `write` gets a start, and a count if a vector is short."""
    lanes = size.type(TILE.lanes)
    left_over = builder.urem(size, lanes)
    whole = builder.sub(size, left_over)
    with cgutils.for_range_slice(builder, size.type(0), whole, lanes) as (start, _):
        write(start, None)
    with builder.if_then(builder.icmp_signed("<", whole, size)):
        write(whole, left_over)


def _require_alike(context: Any, builder: Any, widest: Any, arrays: list[Any]) -> None:
    """Write the test that all arrays are contiguous, and have the last axes of `widest`."""
    wrong = cgutils.false_bit
    for array in arrays:
        shape = cgutils.unpack_tuple(builder, widest.shape)[-_rank(array) :]
        dense_stride = shape[0].type(4)
        for axis in reversed(range(len(shape))):
            length = builder.extract_value(array.shape, axis)
            stride = builder.extract_value(array.strides, axis)
            gaps = builder.and_(
                builder.icmp_signed("!=", stride, dense_stride),
                builder.icmp_signed(">", length, length.type(1)),
            )
            differs = builder.icmp_signed("!=", length, shape[axis])
            wrong = builder.or_(wrong, builder.or_(gaps, differs))
            dense_stride = builder.mul(dense_stride, length)
    with cgutils.if_unlikely(builder, wrong):
        message = "each needs contiguous arrays of one shape"
        context.call_conv.return_user_exc(builder, ValueError, (message,))
