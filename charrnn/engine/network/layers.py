"""This is backpropagation through time (BPTT), for a stack of layers of any cell.

A *tape* records every slab of a layer at every step: (slab, 1 + time, rows, hidden), with the
incoming state at time 0. Only the recurrent products have to wait for the step before, so only they
are in the time loops. Input products come first and weight gradients last, for all steps at once.
"""

import functools
from collections.abc import Callable

import numpy as np

from charrnn.engine.backends.backend import Backend, Scratch
from charrnn.engine.cells.cell import Cell
from charrnn.engine.network.linear import Packed, input_gradients, project
from charrnn.engine.network.parameters import Parameters
from charrnn.engine.network.state import State
from charrnn.system.arrays import Array


@functools.cache
def time_loops(cell: Cell) -> tuple[Callable[..., None], Callable[..., None]]:
    """Returns the two kernels that run a cell along a tape."""
    step_of, forward, backward = cell.step_of, cell.forward, cell.backward

    def forward_through_time(U: Array, b: Array, tape: Array) -> None:
        for t in range(1, tape.shape[1]):
            forward(U, step_of(tape, t, b), step_of(tape, t - 1, b))

    def backward_through_time(Ut: Array, b: Array, tape: Array, d_tape: Array, db: Array) -> None:
        for t in range(tape.shape[1] - 1, 0, -1):
            now, before = step_of(tape, t, b), step_of(tape, t - 1, b)
            backward(Ut, now, before, step_of(d_tape, t, db), step_of(d_tape, t - 1, db))

    return forward_through_time, backward_through_time


def by_position(tape: Array, back: int = 0) -> Array:
    """Returns a view (..., slab, time × rows, hidden) of times 1 to T, or `back` 1, 0 to T − 1."""
    *stack, time, _, hidden = tape.shape
    return tape[..., 1 - back : time - back, :, :].reshape(*stack, -1, hidden)


class Layers:
    def __init__(self, weights: Parameters, backend: Backend) -> None:
        self.cell = cell = weights.config.definition
        self.h, self.carried = cell.slabs["h"], [cell.slabs[name] for name in cell.carried]
        self._backend = backend
        self._forward_loop, self._backward_loop = map(backend.compile, time_loops(cell))
        self._stacked_products = cell.stacked_products()
        self._uses_each_U_once = sorted(p.matrix for p in cell.products) == [*range(len(cell.U))]

        W, U, _ = zip(*map(weights.layer, range(weights.config.layers)), strict=True)
        # The first layer's W belongs to the inputs, so W[0] here is the second layer's.
        self.W, self.U = Packed(backend, W[1:]), Packed(backend, U)
        self.b = weights.layer_biases()  # (layer, slab, hidden)

    def tapes(self, state: State, time: int, scratch: Scratch) -> Array:
        """Returns a tape for each layer, with `state` at time 0."""
        layers, _, rows, hidden = state.slabs.shape
        tapes = scratch.array("tapes", layers, self.cell.slab_count, 1 + time, rows, hidden)
        tapes[:, self.carried, 0] = state.slabs
        return tapes

    def forward(self, tapes: Array, state: State, masks: Array | None, scratch: Scratch) -> Array:
        """Fill in the tapes, and leave their last step in `state`. Returns each layer's output.

        The inputs have written Wx + b on the first layer's tape already.
        """
        slabs = by_position(tapes)
        outputs = slabs[:, self.h] if masks is None else scratch.array("outputs", *masks.shape)
        for layer, tape in enumerate(tapes):
            if layer:
                W, b = self.W.forward[layer - 1], self.b[layer, : self.cell.biases]
                self._backend.compile(project)(outputs[layer - 1], W, b, slabs[layer])
            self._forward_loop(self.U.forward[layer], self.b[layer], tape)
            if masks is not None:
                np.multiply(slabs[layer, self.h], masks[layer], out=outputs[layer])
        state.slabs[...] = tapes[:, self.carried, -1]
        return outputs

    def backward(
        self,
        tapes: Array,
        outputs: Array,
        masks: Array | None,
        d_tape: Array,
        gradients: Parameters,
        scratch: Scratch,
    ) -> Array:
        """Go from the top layer down. Returns the gradient of the incoming state.

        On entry, `d_tape` has the gradient of the top layer's output in its slab h. On exit, its
        first slabs have the gradient of the first layer's Wx + b.
        """
        d_slabs = by_position(d_tape)
        dh = d_slabs[self.h]
        d_state = scratch.array("d_state", len(tapes), len(self.carried), *d_tape.shape[2:])
        for layer, tape in reversed(list(enumerate(tapes))):
            dW, dU, db = gradients.layer(layer)
            if masks is not None:
                dh *= masks[layer]
            for slab in self.carried:
                if slab == self.h:  # Each step adds to the dh before it, and time 0 has none yet.
                    d_tape[slab, 0] = 0
                else:  # No gradient arrives from beyond the last step. That is the truncation.
                    d_tape[slab, -1] = 0
            self.backward_one_layer(layer, tape, d_tape, db)
            d_state[layer] = d_tape[self.carried, 0]
            self._recurrent_gradient(tape, d_slabs, dU)
            if self.U.masks is not None:
                dU *= self.U.masks[layer]
            if layer:  # The gradient of its x is that of the output of the layer below.
                Wt = self.W.transposed[layer - 1]
                input_gradients(self._backend, outputs[layer - 1], Wt, d_slabs, dW, dx=dh)
                self._backend.sum_rows(d_slabs[: self.cell.biases], db[: self.cell.biases])
        return d_state

    def backward_one_layer(self, layer: int, tape: Array, d_tape: Array, db: Array) -> None:
        """Given the gradient of h at each step, from the layer above, fill in the rest of `d_tape`.

        The rest of the state needs its gradient at the last step. `db` gets the gradient of the
        cell's vectors, if it has any.
        """
        db[...] = 0
        self._backward_loop(self.U.transposed[layer], self.b[layer], tape, d_tape, db)

    def _recurrent_gradient(self, tape: Array, d_slabs: Array, dU: Array) -> None:
        """A matrix's gradient is what it multiplied, times the gradient of the sum it went into."""
        if not self._uses_each_U_once:
            dU[...] = 0
        for (matrix, source, is_previous, total), count in self._stacked_products:
            v = by_position(tape, back=1 if is_previous else 0)[source]
            d_sums, own = d_slabs[total : total + count], dU[matrix : matrix + count]
            if self._uses_each_U_once:
                self._backend.matmul(v.T, d_sums, own)
            else:
                more = self._backend.zeros(*own.shape)
                self._backend.matmul(v.T, d_sums, more)
                own += more
