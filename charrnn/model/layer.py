"""Backpropagation through time for one layer of any cell.

A *tape* records every slab of the cell at every step: (slab, 1 + time, rows, hidden), with the
incoming state at time 0. Only the recurrent products have to wait for the step before, so only they
are in the loops. Input products come first and weight gradients last, for all steps at once.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from charrnn.arrays import Array
from charrnn.backends import primitives
from charrnn.backends.backend import Backend
from charrnn.backends.primitives import at
from charrnn.cells.cell import Cell


@functools.cache
def time_loops(cell: Cell) -> tuple[Callable[..., None], Callable[..., None]]:
    slabs, forward, backward = cell.slabs, cell.forward, cell.backward

    def unroll(U: Array, tape: Array) -> None:
        for t in range(1, tape.shape[1]):
            forward(U, at(slabs, tape, t), at(slabs, tape, t - 1))

    def rewind(Ut: Array, tape: Array, d_tape: Array) -> None:
        for t in range(tape.shape[1] - 1, 0, -1):
            now, before = at(slabs, tape, t), at(slabs, tape, t - 1)
            backward(Ut, now, before, at(slabs, d_tape, t), at(slabs, d_tape, t - 1))

    return unroll, rewind


class Layer:
    """One layer's weights, ready for a backend. Threads share it: all that varies is passed in."""

    def __init__(self, cell: Cell, W: Array, U: Array, b: Array, backend: Backend) -> None:
        self.cell, self.W, self.U, self.b = cell, W, U, b
        self.carried = [cell.index(name) for name in cell.carried]
        self.U_mask: Array | None = None  # Weight dropout: it multiplies U for a whole batch.
        self.packed: dict[str, Array] = {}
        self._backend = backend
        self._unroll, self._rewind = (backend.compile(loop) for loop in time_loops(cell))
        self._matmul = backend.compile(primitives.matmul)
        self._matmul_add = backend.compile(primitives.matmul_add)

    def pack(self, name: str) -> None:
        """Bring "W" or "U" up to date for the forward pass, or "Wt" or "Ut" for the backward."""
        weights = self.W if name[0] == "W" else self.U
        if name[0] == "U" and self.U_mask is not None:
            weights = weights * self.U_mask
        if name.endswith("t"):
            weights = weights.transpose(0, 2, 1)
        self.packed[name] = self._backend.pack(weights, self.packed.get(name))

    def slab(self, tape: Array, name: str, back: int = 0) -> Array:
        """A view (time × rows, hidden) of one slab at every step, or `back` steps before each."""
        return tape[self.cell.index(name), 1 - back : tape.shape[1] - back].reshape(
            -1, tape.shape[-1]
        )

    def sums(self, tape: Array) -> list[Array]:
        """The slabs that start a step as Wx + b."""
        return [self.slab(tape, name) for name in self.cell.biases]

    def project(self, x: Array, sums: Sequence[Array] | Array) -> None:
        """sums = Wx + b, for x: (positions, input size)."""
        for total, bias in zip(sums, self.b, strict=True):
            total[...] = bias
        for total, W in zip(sums, self.packed["W"], strict=False):
            self._matmul_add(x, W, total)

    def unroll(self, state: Array, tape: Array) -> Array:
        """Run through a tape whose sums are filled in. Returns the state after the last step."""
        tape[self.carried, 0] = state
        self._unroll(self.packed["U"], tape)
        return tape[self.carried, -1]

    def rewind(self, tape: Array, d_tape: Array) -> Array:
        """Given d_tape's "h" from above, fill in the rest. Returns the first state's gradient."""
        for name, slab in zip(self.cell.carried, self.carried, strict=True):
            # No gradient arrives from beyond the last step: that is what "truncated" means.
            d_tape[slab, 0 if name == "h" else -1] = 0
        self._rewind(self.packed["Ut"], tape, d_tape)
        return d_tape[self.carried, 0]

    def recurrent_gradient(self, tape: Array, d_tape: Array, dU: Array) -> None:
        for (name, source), out in zip(self.cell.recurrent.items(), dU, strict=True):
            multiplied = self.slab(tape, source, back=int(source in self.cell.carried))
            np.matmul(multiplied.T, self.slab(d_tape, name), out=out)
        if self.U_mask is not None:
            dU *= self.U_mask

    def project_back(self, x: Array, d_sums: Sequence[Array] | Array, dW: Array, dx: Array) -> None:
        for gate, Wt in enumerate(self.packed["Wt"]):
            np.matmul(x.T, d_sums[gate], out=dW[gate])
            (self._matmul_add if gate else self._matmul)(d_sums[gate], Wt, dx)
