"""The primitives that select or copy rows, compiled."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, overload, register_jitable, type_callable
from numba.np.arrayobj import populate_array

from charrnn.backends import primitives
from charrnn.backends.compiled.kernels import OPTIONS
from charrnn.backends.compiled.products import clear, same
from charrnn.system.arrays import Array


@type_callable(primitives.at)
def _accept(context: Any) -> Any:
    def result(names: Any, tape: Any, t: Any) -> Any:
        fields = names.instance_class._fields
        return types.NamedUniTuple(tape.copy(ndim=2), len(fields), names.instance_class)

    return result


@lower_builtin(primitives.at, types.NamedTupleClass, types.Array, types.Integer)
def _write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    names, kind, t = signature.return_type, signature.args[1], arguments[2]
    tape = context.make_array(kind)(context, builder, arguments[1])
    shape, strides = (cgutils.unpack_tuple(builder, v) for v in (tape.shape, tape.strides))
    wrong = builder.or_(
        builder.icmp_signed("!=", shape[0], t.type(len(names))),
        builder.icmp_unsigned(">=", t, shape[1]),
    )
    with cgutils.if_unlikely(builder, wrong):
        message = "at was asked for slabs that are not on the tape"
        context.call_conv.return_user_exc(builder, IndexError, (message,))

    views = []
    for slab in range(len(names)):
        corner = [t.type(slab), t, t.type(0), t.type(0)]
        data = cgutils.get_item_pointer(context, builder, kind, tape, corner)
        view = context.make_array(names.dtype)(context, builder)
        populate_array(view, data, shape[2:], strides[2:], tape.itemsize, meminfo=None)
        views.append(view._getvalue())
    return context.make_tuple(builder, names, views)


@register_jitable
def _plus(total: Array, x: Array) -> Array:
    return total + x


@overload(primitives.sum_by_id, jit_options=OPTIONS, strict=False)
def _sum_by_id(x: Any, ids: Any, out: Any) -> Any:
    def scatter(x: Array, ids: Array, out: Array) -> None:
        if len(ids) != len(x):
            raise ValueError("sum_by_id needs one id for each row")
        clear(out)
        for row in range(len(ids)):
            if not 0 <= ids[row] < len(out):
                raise IndexError("sum_by_id was given an id that is out of range")
            total = out[ids[row]]
            primitives.each(_plus, (total, x[row]), (total,))

    return scatter


@overload(primitives.look_up, jit_options=OPTIONS, strict=False)
def _look_up(table: Any, ids: Any, out: Any) -> Any:
    def gather(table: Array, ids: Array, out: Array) -> None:
        if len(ids) != len(out) or len(table) == 0:
            raise ValueError("look_up needs a table, and one id for each row")
        for row in range(len(ids)):
            primitives.each(same, (table[max(0, min(ids[row], len(table) - 1))],), (out[row],))

    return gather


@overload(primitives.look_up_add, jit_options=OPTIONS, strict=False)
def _look_up_add(table: Any, ids: Any, out: Any) -> Any:
    def gather(table: Array, ids: Array, out: Array) -> None:
        if len(ids) != len(out):
            raise ValueError("look_up_add needs one id for each row")
        for row in range(len(ids)):
            if not 0 <= ids[row] < len(table):
                raise IndexError("look_up_add was given an id that is out of range")
            primitives.each(_plus, (out[row], table[ids[row]]), (out[row],))

    return gather


@overload(primitives.repeat_row, jit_options=OPTIONS, strict=False)
def _repeat_row(row: Any, out: Any) -> Any:
    def repeat(row: Array, out: Array) -> None:
        for index in range(len(out)):
            primitives.each(same, (row,), (out[index],))

    return repeat


@overload(primitives.argmax_rows, jit_options=OPTIONS, strict=False)
def _argmax_rows(scores: Any, out: Any) -> Any:
    def highest(scores: Array, out: Array) -> None:
        if len(out) != len(scores) or scores.shape[1] == 0:
            raise ValueError("argmax_rows needs some columns, and a place for each row")
        for row in range(len(out)):
            best, most = 0, scores[row, 0]
            for column in range(1, scores.shape[1]):
                if scores[row, column] > most:
                    best, most = column, scores[row, column]
            out[row] = best

    return highest
