"""These are the operations that a kernel may use.

A *kernel* is a Python function made of loops and these operations, which writes its results into
its arguments. So Numba can compile it. Cells, time loops and optimisers are kernels.

As written here, these are the `numpy` backend. `compiled/` gives each a second body for Numba.
Those for looking back are in `votes.py`, and that for top-k and top-p is in `truncation.py`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from charrnn.system.arrays import CACHE_LINE, Array

NORM_EPSILON = 1e-5
SYMBOL_BITS = 16  # The low bits of an n-gram's key hold its last symbol.


def matmul(x: Array, weight: Array, out: Array) -> None:
    """out = x @ weight, where `weight` has been through `Backend.pack`."""
    np.matmul(x, weight, out=out)


def matmul_add(x: Array, weight: Array, out: Array) -> None:
    """out += x @ weight, where `weight` has been through `Backend.pack`."""
    out += x @ weight


def each(rule: Callable[..., Any], inputs: tuple[Any, ...], outputs: tuple[Array, ...]) -> None:
    """outputs = rule(*inputs), element by element. An array may be both an input and an output.

    Inputs are numbers, or contiguous arrays of one shape. `rule` may use + - * /, and NumPy's
    `tanh`, `exp`, `log`, `sqrt`, `maximum` and `sign`. It returns a new value for each output.

    Beside arrays (rows, hidden), an input (hidden,) serves every row. An output (hidden,) has the
    values of all rows added to it, as the gradient of such an input needs.
    """
    values = rule(*inputs)
    for out, value in zip(outputs, values if len(outputs) > 1 else (values,), strict=True):
        if out.ndim < getattr(value, "ndim", 0):
            out += value.sum(axis=0)
        else:
            out[...] = value


def normalize(x: Array, out: Array) -> None:
    """out = (x − mean) / √(variance + ε), in each row."""
    centred = x - _row_means(x)
    out[...] = centred / np.sqrt(_row_means(centred**2) + NORM_EPSILON)


def normalize_backward(x: Array, d_out: Array, dx: Array) -> None:
    centred = x - _row_means(x)
    deviation = np.sqrt(_row_means(centred**2) + NORM_EPSILON)
    y = centred / deviation
    dx[...] = (d_out - _row_means(d_out) - y * _row_means(d_out * y)) / deviation


def _row_means(x: Array) -> Array:
    return x.mean(axis=1, keepdims=True)


def look_up(matrix: Array, ids: Array, out: Array) -> None:
    """out = matrix[ids]"""
    matrix.take(ids, axis=0, out=out, mode="clip")  # The default mode copies `out` first.


def look_up_add(matrix: Array, ids: Array, out: Array) -> None:
    """out += matrix[ids]"""
    out += matrix[ids]


def argmax_rows(scores: Array, out: Array) -> None:
    """out[i] = the column of the highest score in row i."""
    out[...] = scores.argmax(axis=1)


def sum_by_id(x: Array, ids: Array, out: Array) -> None:
    """out[i] = the sum of the rows of x whose id is i: the gradient of a look-up."""
    one_hot = np.zeros((len(ids), len(out)), x.dtype)
    one_hot[np.arange(len(ids)), ids] = 1
    np.matmul(one_hot.T, x, out=out)


def follow(keys: Array, firsts: Array, suffixes: Array, ids: Array, contexts: Array) -> None:
    """Read one more id in each row. Its context becomes the longest n-gram that now ends there.

    The first three arrays are those of an `Ngrams`.
    """
    wanted = suffixes.take(contexts, axis=0).astype(np.int64) << SYMBOL_BITS | ids[:, None]
    found = keys.searchsorted(wanted)
    found *= keys.take(found, mode="clip") == wanted
    found.max(axis=1, out=contexts)


def look_up_sum(matrix: Array, lists: Array, ids: Array, out: Array) -> None:
    """out[i, :width] += the rows of `matrix` that lists[ids[i]] names before its first 0."""
    rows = lists.take(ids, axis=0)
    out[:, : matrix.shape[1]] += matrix.take(rows, axis=0).sum(axis=1, where=rows[..., None] > 0)


def list_rows(lists: Array, ids: Array, part: int, parts: int, rows: Array, places: Array) -> int:
    """Write each row that lists[ids[i]] names into `rows`, and i into `places`. Returns how many.

    Only the rows of one part are listed. Parts share no cache line, so each may have a thread.
    """
    named = lists.take(ids, axis=0)
    found = np.flatnonzero((named > 0) & (named // CACHE_LINE % parts == part))
    rows[: len(found)], places[: len(found)] = named.take(found), found // lists.shape[1]
    return len(found)


def shrink_rows(matrix: Array, rows: Array, decays: Array, rate: float) -> None:
    """Multiply matrix[row] by e^(−rate × decays[row]), as often as the row is listed."""
    rows, times = np.unique(rows, return_counts=True)
    matrix[rows] *= np.exp(-rate * times * decays[rows]).astype(matrix.dtype)[:, None]


def adagrad_rows(
    matrix: Array, rows: Array, places: Array, x: Array, sums: Array, rate: float
) -> None:
    """Take a step of Adagrad for each listed row, whose gradient is x[place].

    First every sums[row] += |x[place]|². Then matrix[row] −= rate × x[place] / √sums[row].
    """
    np.add.at(sums, rows, np.square(x).sum(axis=1)[places])
    steps = -rate * x[places] / np.sqrt(sums[rows, None])
    elements = rows[:, None] * matrix.shape[1] + np.arange(matrix.shape[1])
    np.add.at(matrix.reshape(-1), elements.ravel(), steps.ravel())  # It is fastest on flat arrays.
