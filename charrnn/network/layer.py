"""Backpropagation through time for one layer of any cell.

A *tape* records every slab of the cell at every step: (slab, 1 + time, rows, hidden), with the
incoming state at time 0. Only the recurrent products have to wait for the step before, so only they
are in the loops. Input products come first and weight gradients last, for all steps at once.
"""

import functools
from collections.abc import Callable

from charrnn.backends.backend import Backend
from charrnn.backends.primitives import at, matmul, matmul_add, repeat_row
from charrnn.cells.cell import Cell
from charrnn.system.arrays import Array


def project(x: Array, W: Array, b: Array, sums: Array) -> None:
    """sums = Wx + b for each slab that has either. x: (positions, input size)."""
    for slab in range(max(len(W), len(b))):
        if slab >= len(b):
            matmul(x, W[slab], sums[slab])
            continue
        repeat_row(b[slab], sums[slab])
        if slab < len(W):
            matmul_add(x, W[slab], sums[slab])


def project_backward(d_sums: Array, Wt: Array, dx: Array) -> None:
    matmul(d_sums[0], Wt[0], dx)
    for slab in range(1, len(Wt)):
        matmul_add(d_sums[slab], Wt[slab], dx)


@functools.cache
def time_loops(cell: Cell) -> tuple[Callable[..., None], Callable[..., None]]:
    """The two kernels that run a cell along a tape."""
    slabs, forward, backward = cell.slabs, cell.forward, cell.backward
    is_generated = not cell.biases

    def forward_through_time(U: Array, b: Array, tape: Array) -> None:
        for t in range(1, tape.shape[1]):
            if is_generated:
                forward(U, b, tape[:, t], tape[:, t - 1])
            else:
                forward(U, at(slabs, tape, t), at(slabs, tape, t - 1))

    def backward_through_time(Ut: Array, b: Array, tape: Array, d_tape: Array, db: Array) -> None:
        for t in range(tape.shape[1] - 1, 0, -1):
            if is_generated:
                backward(Ut, b, tape[:, t], tape[:, t - 1], d_tape[:, t], d_tape[:, t - 1], db)
            else:
                now, before = at(slabs, tape, t), at(slabs, tape, t - 1)
                backward(Ut, now, before, at(slabs, d_tape, t), at(slabs, d_tape, t - 1))

    return forward_through_time, backward_through_time


def by_position(tape: Array, back: int = 0) -> Array:
    """A view (..., slab, time × rows, hidden) of every step, or of the step before each."""
    *stack, time, _, hidden = tape.shape
    return tape[..., 1 - back : time - back, :, :].reshape(*stack, -1, hidden)


def backpropagate(
    backend: Backend, cell: Cell, Ut: Array, b: Array, tape: Array, d_tape: Array, db: Array
) -> None:
    """Given the gradient of h at each step, from the layer above, fill in the rest of `d_tape`.

    `db` gets the gradient of the cell's vectors, if it has any.
    """
    for name in cell.carried:
        # No gradient arrives from beyond the last step: that is what "truncated" means.
        d_tape[cell.index(name), 0 if name == "h" else -1] = 0
    db[...] = 0
    backend.compile(time_loops(cell)[1])(Ut, b, tape, d_tape, db)


def recurrent_gradient(backend: Backend, cell: Cell, tape: Array, d_tape: Array, dU: Array) -> None:
    """Each matrix's gradient is what it multiplied, times the gradient of the sum it went into."""
    d_sums, unset = by_position(d_tape), set(range(len(dU)))
    for matrix, source, is_previous, total in cell.products():
        out = dU[matrix] if matrix in unset else backend.zeros(*dU.shape[1:])
        backend.matmul(by_position(tape, back=int(is_previous))[source].T, d_sums[total], out)
        if matrix not in unset:  # The equations use it more than once.
            dU[matrix] += out
        unset.discard(matrix)
    for matrix in unset:
        dU[matrix] = 0


def input_gradients(
    backend: Backend, x: Array, Wt: Array, d_sums: Array, dW: Array, dx: Array
) -> None:
    """The backward pass of `project`, but for the bias."""
    for d_sum, out in zip(d_sums, dW, strict=False):
        backend.matmul(x.T, d_sum, out)
    backend.compile(project_backward)(d_sums, Wt, dx)
