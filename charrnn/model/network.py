"""The whole network: symbols, through a stack of layers, to logits, and back again."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from charrnn.arrays import Array, Scratch
from charrnn.backends import primitives
from charrnn.backends.backend import Backend
from charrnn.cells import CELLS
from charrnn.model.layer import Layer
from charrnn.model.parameters import Parameters


class Trace(NamedTuple):
    """A forward pass. A *position* is one row at one time, with time the slower index."""

    logits: Array  # (positions, vocab)
    state: Array  # (layer, carried slab, rows, hidden), after the last step
    symbols: Array  # the distinct ids in the input
    lookup: Array  # (positions,): where each input stands in `symbols`
    tapes: list[Array]  # for each layer
    outputs: list[Array]  # for each layer, (positions, hidden): h after dropout
    masks: Array | None


class Network:
    """Weights ready for a backend. Threads share one; each brings a `Scratch` for its tapes."""

    def __init__(self, weights: Parameters, backend: Backend, trainable: bool = False) -> None:
        self.weights, self.config, self.backend = weights, weights.config, backend
        cell = CELLS[self.config.cell]
        self.layers = [Layer(cell, *weights.layer(i), backend) for i in range(self.config.layers)]
        self._sum_by_id = backend.compile(primitives.sum_by_id)

        self.repacking: list[Callable[[], None]] = [
            partial(layer.pack, name)
            for index, layer in enumerate(self.layers)
            for name in (("U", "W", "Ut", "Wt") if trainable else ("U", "W"))
            if index or self.config.embed or name[0] == "U"
        ]
        """Jobs, independent of each other, that must all run before use and after any update."""

    def repack(self) -> "Network":
        for job in self.repacking:
            job()
        return self

    def zero_state(self, rows: int) -> Array:
        return np.zeros(self.config.state_shape(rows), self.backend.dtype)

    def forward(
        self, ids: Array, state: Array, scratch: Scratch, masks: Array | None = None
    ) -> Trace:
        """ids: (time, rows). masks: (layer, positions, hidden), multiplying each layer's output.

        The trace lives in `scratch`, apart from its state, until the next pass that uses it.
        """
        time, rows = ids.shape
        symbols, lookup = _distinct(ids.ravel(), self.config.vocab_size)
        state = state.copy()
        tapes: list[Array] = []
        outputs: list[Array] = []
        for index, layer in enumerate(self.layers):
            slabs = len(layer.cell.slabs._fields)
            tape = scratch.array(f"tape {index}", slabs, 1 + time, rows, self.config.hidden)
            if index:
                layer.project(outputs[-1], layer.sums(tape))
            else:
                for table, total in zip(self.table(symbols), layer.sums(tape), strict=True):
                    primitives.look_up(table, lookup, total)
            state[index] = layer.unroll(state[index], tape)
            h = layer.slab(tape, "h")
            if masks is not None:
                h = np.multiply(h, masks[index], out=scratch.array(f"dropped {index}", *h.shape))
            tapes.append(tape)
            outputs.append(h)

        # With the vocabulary as the slow axis in memory, the softmax sums whole vectors.
        logits = scratch.array("logits", self.config.vocab_size, time * rows)
        np.matmul(self.weights["output.W"], outputs[-1].T, out=logits)
        logits += self.weights["output.b"][:, None]
        return Trace(logits.T, state, symbols, lookup, tapes, outputs, masks)

    def table(self, symbols: Array) -> Array:
        """The first layer's Wx + b for each symbol, which every occurrence then looks up."""
        first = self.layers[0]
        table = np.empty((len(first.b), len(symbols), self.config.hidden), self.backend.dtype)
        if self.config.embed:
            first.project(self.weights["embedding"][symbols], table)
        else:  # Multiplying by a one-hot vector picks a row.
            table[...] = first.b[:, None]
            table[: len(first.W)] += first.W[:, symbols]
        return table

    def backward(
        self, trace: Trace, d_logits: Array, gradients: Parameters, scratch: Scratch
    ) -> Array:
        """Set all of `gradients`. Returns the gradient of the state that the pass began with."""
        np.matmul(d_logits.T, trace.outputs[-1], out=gradients["output.W"])
        np.sum(d_logits, axis=0, out=gradients["output.b"])

        # One tape of gradients serves every layer, which leaves its dx there as the next one's dh.
        d_tape = scratch.array("d_tape", *trace.tapes[0].shape)
        dh = self.layers[0].slab(d_tape, "h")
        np.matmul(d_logits, self.weights["output.W"], out=dh)
        d_state = np.empty_like(trace.state)
        for index, layer in reversed(list(enumerate(self.layers))):
            dW, dU, db = gradients.layer(index)
            if trace.masks is not None:
                dh *= trace.masks[index]
            d_state[index] = layer.rewind(trace.tapes[index], d_tape)
            layer.recurrent_gradient(trace.tapes[index], d_tape, dU)
            if index:
                layer.project_back(trace.outputs[index - 1], layer.sums(d_tape), dW, dh)
                for d_sum, out in zip(layer.sums(d_tape), db, strict=True):
                    np.matmul(np.ones(len(d_sum), d_sum.dtype), d_sum, out=out)
            else:
                self._table_back(trace, layer.sums(d_tape), gradients)
        return d_state

    def _table_back(self, trace: Trace, d_sums: list[Array], gradients: Parameters) -> None:
        dW, _, db = gradients.layer(0)
        d_table = np.empty((len(db), len(trace.symbols), self.config.hidden), db.dtype)
        for d_sum, out in zip(d_sums, d_table, strict=True):
            self._sum_by_id(d_sum, trace.lookup, out)
        np.sum(d_table, axis=1, out=db)
        if self.config.embed:
            x = self.weights["embedding"][trace.symbols]
            dx = np.empty_like(x)
            self.layers[0].project_back(x, d_table, dW, dx)
            gradients["embedding"][...] = 0
            gradients["embedding"][trace.symbols] = dx
        else:
            dW[...] = 0
            dW[:, trace.symbols] = d_table[: len(dW)]


def _distinct(ids: Array, vocab_size: int) -> tuple[Array, Array]:
    """np.unique(ids, return_inverse=True), without its sort."""
    ids = ids.astype(np.intp, copy=False)
    present = np.zeros(vocab_size, bool)
    present[ids] = True
    return present.nonzero()[0], (present.cumsum() - 1)[ids]
