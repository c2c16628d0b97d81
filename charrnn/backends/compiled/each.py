"""`each`, compiled: one pass over memory that runs a rule on a vector of elements at a time."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from charrnn.backends import primitives
from charrnn.backends.compiled.host import TILE
from charrnn.backends.compiled.vector import Vector


@type_callable(primitives.each)
def _accept(context: Any) -> Any:
    def result(rule: Any, inputs: Any, outputs: Any) -> Any:
        arrays = [kind for kind in inputs if not isinstance(kind, types.Number)] + list(outputs)
        if all(kind.dtype == types.float32 and kind.ndim == outputs[0].ndim for kind in arrays):
            return types.void
        return None

    return result


@lower_builtin(primitives.each, types.Function, types.BaseTuple, types.BaseTuple)
def _write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    def operands(position: int) -> list[Any]:
        values = cgutils.unpack_tuple(builder, arguments[position])
        return [
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else Vector.filled(builder, context.cast(builder, value, kind, types.float32))
            for kind, value in zip(signature.args[position], values, strict=True)
        ]

    rule = signature.args[0].typing_key  # The Python function itself.
    inputs, outputs = operands(1), operands(2)
    _require_alike(context, builder, outputs + [x for x in inputs if not isinstance(x, Vector)])

    def apply(start: Any, count: Any = None) -> None:
        # Every load comes before any store, which is why an output may also be an input.
        vectors = [
            x if isinstance(x, Vector) else Vector.load(builder, _at(builder, x, start), count)
            for x in inputs
        ]
        values = rule(*vectors)
        for out, value in zip(outputs, values if len(outputs) > 1 else (values,), strict=True):
            value.store(_at(builder, out, start), count)

    size = outputs[0].nitems
    lanes = size.type(TILE.lanes)
    left_over = builder.urem(size, lanes)
    whole = builder.sub(size, left_over)
    with cgutils.for_range_slice(builder, size.type(0), whole, lanes) as (start, _):
        apply(start)
    with builder.if_then(builder.icmp_signed("<", whole, size)):
        apply(whole, left_over)
    return context.get_dummy_value()


def _at(builder: Any, array: Any, index: Any) -> Any:
    return builder.gep(array.data, [index])


def _require_alike(context: Any, builder: Any, arrays: list[Any]) -> None:
    """Write the test that all arrays are contiguous and of one shape."""
    shape = cgutils.unpack_tuple(builder, arrays[0].shape)
    wrong = cgutils.false_bit
    for array in arrays:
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
