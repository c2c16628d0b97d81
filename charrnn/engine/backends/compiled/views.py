"""These are the compiled primitives that select or copy rows."""

from charrnn.engine.backends import primitives
from charrnn.engine.backends.backend import same
from charrnn.engine.backends.compiled.each import plus_times
from charrnn.engine.backends.compiled.kernels import body_of
from charrnn.engine.backends.compiled.products import clear
from charrnn.system.arrays import Array


@body_of(primitives.sum_by_id)
def _sum_by_id(x: Array, ids: Array, out: Array) -> None:
    if len(ids) != len(x):
        raise ValueError("sum_by_id needs one id for each row")
    clear(out)
    for row in range(len(ids)):
        if not 0 <= ids[row] < len(out):
            raise IndexError("sum_by_id was given an id that is out of range")
        total = out[ids[row]]
        primitives.each(plus_times, (total, 1.0, x[row]), (total,))


@body_of(primitives.look_up)
def _look_up(matrix: Array, ids: Array, out: Array) -> None:
    if len(ids) != len(out) or len(matrix) == 0:
        raise ValueError("look_up needs some rows, and one id for each row")
    for row in range(len(ids)):
        primitives.each(same, (matrix[max(0, min(ids[row], len(matrix) - 1))],), (out[row],))


@body_of(primitives.look_up_add)
def _look_up_add(matrix: Array, ids: Array, out: Array) -> None:
    if len(ids) != len(out):
        raise ValueError("look_up_add needs one id for each row")
    for row in range(len(ids)):
        if not 0 <= ids[row] < len(matrix):
            raise IndexError("look_up_add was given an id that is out of range")
        primitives.each(plus_times, (out[row], 1.0, matrix[ids[row]]), (out[row],))


@body_of(primitives.argmax_rows)
def _argmax_rows(scores: Array, out: Array) -> None:
    if len(out) != len(scores) or scores.shape[1] == 0:
        raise ValueError("argmax_rows needs some columns, and a place for each row")
    for row in range(len(out)):
        best, most = 0, scores[row, 0]
        for column in range(1, scores.shape[1]):
            if scores[row, column] > most:
                best, most = column, scores[row, column]
        out[row] = best
