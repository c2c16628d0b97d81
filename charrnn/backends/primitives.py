"""The operations that a kernel may use. Cells, time loops and optimisers are kernels.

As written here, these are the `numpy` backend. `compiled/` gives each a second body for Numba.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from charrnn.system.arrays import Array

Names = TypeVar("Names")


def matmul(x: Array, weight: Array, out: Array) -> None:
    """out = x @ weight, where `weight` has been through `Backend.pack`."""
    np.matmul(x, weight, out=out)


def matmul_add(x: Array, weight: Array, out: Array) -> None:
    """out += x @ weight, where `weight` has been through `Backend.pack`."""
    out += x @ weight


def each(rule: Callable[..., Any], inputs: tuple[Any, ...], outputs: tuple[Array, ...]) -> None:
    """outputs = rule(*inputs), element by element. An array may be both an input and an output.

    Inputs are numbers, or contiguous arrays of the outputs' shape. `rule` may use + - * /,
    `np.tanh` and `np.sqrt`, and returns a new value for each output.
    """
    values = rule(*inputs)
    for out, value in zip(outputs, values if len(outputs) > 1 else (values,), strict=True):
        out[...] = value


def at(names: Callable[..., Names], tape: Array, t: int) -> Names:
    """Step `t` of a tape (slab, time, rows, hidden), as a named tuple of (rows, hidden) views."""
    return names(*tape[:, t])


def look_up(table: Array, ids: Array, out: Array) -> None:
    """out = table[ids]"""
    table.take(ids, axis=0, out=out, mode="clip")  # The default mode copies `out` first.


def look_up_add(table: Array, ids: Array, out: Array) -> None:
    """out += table[ids]"""
    out += table[ids]


def repeat_row(row: Array, out: Array) -> None:
    """Copy `row` into every row of `out`."""
    out[...] = row


def argmax_rows(scores: Array, out: Array) -> None:
    """out[i] = the column of the highest score in row i."""
    out[...] = scores.argmax(axis=1)


def sum_by_id(x: Array, ids: Array, out: Array) -> None:
    """out[i] = the sum of the rows of x whose id is i: the gradient of a table look-up."""
    one_hot = np.zeros((len(ids), len(out)), x.dtype)
    one_hot[np.arange(len(ids)), ids] = 1
    np.matmul(one_hot.T, x, out=out)
