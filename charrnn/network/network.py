"""The whole network: symbols, through a stack of layers, to logits, and back again."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from charrnn.backends.backend import Backend, Scratch
from charrnn.backends.primitives import each, follow, look_up, look_up_add, look_up_sum, sum_by_id
from charrnn.cells.cell import Cell
from charrnn.network import layer
from charrnn.network.layer import by_position, project
from charrnn.network.ngrams import EMPTY, Tables
from charrnn.network.parameters import Parameters
from charrnn.system.arrays import Array
from charrnn.system.errors import DivergenceError

NONE = np.arange(0)


class Distinct(NamedTuple):
    """The first layer's Wx is computed once for each distinct input, then looked up."""

    ids: Array
    lookup: Array  # (positions,): where the input at each position stands in `ids`

    @classmethod
    def of(cls, ids: Array | None, times: int = 1) -> "Distinct":
        """np.unique(ids, return_inverse=True), without its sort. The ids repeat `times` times."""
        if ids is None:
            return cls(NONE, NONE)
        present = np.bincount(ids.ravel()) > 0
        lookup = (present.cumsum() - 1).take(ids.ravel())
        return cls(present.nonzero()[0], np.tile(lookup, times) if times > 1 else lookup)


class Activations(NamedTuple):
    """A forward pass. A *position* is one row at one time, with time the slower index."""

    logits: Array  # (positions, vocab)
    state: Array  # (layer, carried slab, rows, hidden), after the last step
    symbols: Distinct
    labels: Distinct
    tapes: Array  # (layer, slab, 1 + time, rows, hidden)
    outputs: Array  # (layer, positions, hidden): h after dropout
    masks: Array | None  # (layer, positions, hidden)
    contexts: Array  # (positions,) with n-gram tables, and otherwise empty


class Backward(NamedTuple):
    d_state: Array  # of the state that the pass began with
    d_rows: Array  # (positions, width): of each n-gram row that was used there


def require_finite(values: Array) -> None:
    """A hand-written cell cannot overflow, but one from equations may, on a text unlike its own."""
    if not np.isfinite(values).all():
        raise DivergenceError(
            "The cell's values have overflowed on this text, or are not numbers. Bound its state "
            "with tanh or norm, and keep what it divides by or takes the sqrt of above 0."
        )


def masked(x: Array, mask: Array) -> Array:
    return x * mask


def look_up_backward(d_sums: Array, ids: Array, d_table: Array) -> None:
    for slab in range(len(d_table)):
        sum_by_id(d_sums[slab], ids, d_table[slab])


def follow_through_time(
    keys: Array, firsts: Array, suffixes: Array, ids: Array, contexts: Array, out: Array
) -> None:
    for t in range(len(ids)):
        follow(keys, firsts, suffixes, ids[t], contexts)
        for row in range(len(contexts)):
            out[t, row] = contexts[row]


@functools.cache
def layer_stack(cell: Cell) -> Callable[..., None]:
    """The kernel that takes ids up through the layers. Sampling runs it too, a step at a time."""
    through_time, h = layer.time_loops(cell)[0], cell.index("h")
    biases, candidate = len(cell.biases), cell.candidate_input()

    def forward(
        table: Array, ids: Array, label_table: Array, labels: Array,
        ngram_rows: Array, suffixes: Array, contexts: Array, W: Array, U: Array, b: Array,
        tapes: Array, slabs: Array, masks: Array, outputs: Array,
    ) -> None:  # fmt: skip
        """`slabs` is `by_position(tapes)`. With no masks, `outputs` is its h."""
        for index in range(len(tapes)):
            if index == 0:
                for slab in range(len(table)):
                    look_up(table[slab], ids, slabs[0, slab])
                for slab in range(len(label_table)):
                    look_up_add(label_table[slab], labels, slabs[0, slab])
                if len(contexts):
                    look_up_sum(ngram_rows, suffixes, contexts, slabs[0, candidate])
            else:
                project(outputs[index - 1], W[index - 1], b[index, :biases], slabs[index])
            through_time(U[index], b[index], tapes[index])
            if len(masks):
                each(masked, (slabs[index, h], masks[index]), (outputs[index],))

    return forward


class Packed:
    """Copies of every matrix, or of their transposes, in the layout of the backend's products."""

    def __init__(self, weights: Parameters, backend: Backend, transposed: bool) -> None:
        self._weights, self._backend = weights, backend
        self._axes = (0, 2, 1) if transposed else (0, 1, 2)
        (W, U, _), layers = weights.layer(0), weights.config.layers
        self.U = backend.packed_zeros(layers, *U.shape)
        self.W = backend.packed_zeros(layers - 1, len(W), *U.shape[1:])  # of the upper layers
        if weights.config.embed:  # A one-hot input needs no product.
            self.first_W = backend.packed_zeros(*W.transpose(self._axes).shape)
        self._output = weights["output.W"].T[None].transpose(self._axes)
        self.output = backend.packed_zeros(*self._output.shape)
        for index in range(layers):
            self.pack(index)

    def pack(self, index: int, U_masks: Array | None = None) -> None:
        """Bring one layer's copies up to date with the weights."""
        W, U, _ = self._weights.layer(index)
        U = U if U_masks is None else U * U_masks[index]
        self._backend.pack(U.transpose(self._axes), self.U[index])
        if index or self._weights.config.embed:
            out = self.W[index - 1] if index else self.first_W
            self._backend.pack(W.transpose(self._axes), out)
        if index == 0:
            self._backend.pack(self._output, self.output)


class Network:
    """Threads share a network. Each brings a `Scratch` for its own tapes."""

    def __init__(self, weights: Parameters, backend: Backend) -> None:
        self.weights, self.config, self.backend = weights, weights.config, backend
        self.cell = self.config.definition
        self.carried = [self.cell.index(name) for name in self.cell.carried]
        self.tables = weights.tables or Tables(EMPTY, backend.zeros(1, 0))
        self.U_masks: Array | None = None  # (layer, slab, hidden, hidden), for weight dropout
        self.packed = Packed(weights, backend, transposed=False)
        self._transposed: Packed | None = None
        self._stack = backend.compile(layer_stack(self.cell))

    @property
    def transposed(self) -> Packed:
        """Made at first use, since only the backward pass needs them."""
        self._transposed = self._transposed or Packed(self.weights, self.backend, transposed=True)
        return self._transposed

    def packing_jobs(self) -> list[Callable[[], None]]:
        """Independent jobs, which must all run after the weights or `U_masks` have changed."""
        return [
            functools.partial(copies.pack, index, self.U_masks)
            for index in range(self.config.layers)
            for copies in (self.packed, self.transposed)
        ]

    def zero_state(self, rows: int) -> Array:
        return self.backend.zeros(*self.config.state_shape(rows))

    def tapes(self, state: Array, time: int, scratch: Scratch) -> Array:
        """A tape for each layer, with `state` at time 0."""
        layers, _, rows, hidden = state.shape
        tapes = scratch.array("tapes", layers, len(self.cell.slabs._fields), 1 + time, rows, hidden)
        tapes[:, self.carried, 0] = state[:, : len(self.carried)]
        return tapes

    def contexts(self, state: Array) -> Array:
        """(rows,): the longest n-gram that each row has just read. Empty with no tables."""
        return state[0, -1, :, 0].astype(np.intp) if self.weights.tables else NONE

    def store(self, slabs: Array, contexts: Array, state: Array) -> Array:
        """Write a step of the tapes, and the contexts after it, into `state`."""
        state[:, : len(self.carried)] = slabs[:, self.carried]
        if len(contexts):
            state[0, -1, :, 0] = contexts
        return state

    def table(self, symbols: Array, scratch: Scratch) -> Array:
        """The first layer's Wx + b for each symbol, which every occurrence then looks up."""
        W, _, b = self.weights.layer(0)
        b = b[: len(self.cell.biases)]
        table = scratch.array("table", self.cell.filled, len(symbols), self.config.hidden)
        if self.config.embed:
            x = self.weights["embedding"][symbols]
            self.backend.compile(project)(x, self.packed.first_W, b, table)
        else:  # Multiplying by a one-hot vector picks a row.
            table[: len(b)], table[len(b) :] = b[:, None], 0
            table[: len(W)] += W[:, symbols]
        return table

    def label_table(self, labels: Array, scratch: Scratch) -> Array:
        """Wx for each label's embedding, which is added to the input at every step of its row."""
        W = self.weights.layer(0)[0]
        table = scratch.array("labels", len(W) if len(labels) else 0, len(labels), W.shape[-1])
        for matrix, out in zip(W, table, strict=False):
            self.backend.matmul(self.weights["label_embedding"][labels], matrix, out)
        return table

    def forward(
        self, ids: Array, state: Array, scratch: Scratch,
        masks: Array | None = None, labels: Array | None = None,
    ) -> Activations:  # fmt: skip
        """ids: (time, rows). masks: (layer, positions, hidden), for dropout. labels: (rows,).

        The result lives in `scratch`, apart from its state, until the next pass that uses it.
        """
        symbols, row_labels = Distinct.of(ids), Distinct.of(labels, times=len(ids))
        inputs: tuple[Array, ...] = self.table(symbols.ids, scratch), symbols.lookup
        inputs += self.label_table(row_labels.ids, scratch), row_labels.lookup
        last, (keys, _, firsts, suffixes) = self.contexts(state), self.tables.ngrams
        contexts: Array = ids[:, : len(last)].astype(np.intp)  # to be overwritten
        if len(last):
            arguments = keys, firsts, suffixes, ids.astype(np.intp, copy=False), last, contexts
            self.backend.compile(follow_through_time)(*arguments)
        contexts = contexts.ravel()
        inputs += self.tables.rows, suffixes, contexts
        tapes = self.tapes(state, len(ids), scratch)
        slabs = by_position(tapes)
        outputs = slabs[:, self.cell.index("h")]
        if masks is not None:
            outputs = scratch.array("outputs", *masks.shape)
        layers = self.packed.W, self.packed.U, self.weights.layer_biases()
        dropout = outputs[:0] if masks is None else masks
        self._stack(*inputs, *layers, tapes, slabs, dropout, outputs)

        logits = scratch.array("logits", ids.size, self.config.vocab_size)
        bias = self.weights["output.b"][None]
        self.backend.compile(project)(outputs[-1], self.packed.output, bias, logits[None])
        state = self.store(tapes[:, :, -1], last, self.zero_state(ids.shape[1]))
        return Activations(logits, state, symbols, row_labels, tapes, outputs, masks, contexts)

    def backward(
        self, forward: Activations, d_logits: Array, gradients: Parameters, scratch: Scratch
    ) -> Backward:
        """Set all of `gradients`. The result lives in `scratch`."""
        backend, cell, transposed = self.backend, self.cell, self.transposed
        backend.matmul(d_logits.T, forward.outputs[-1], gradients["output.W"])
        backend.sum_rows(d_logits, gradients["output.b"])

        # One tape of gradients serves every layer, which leaves its dx there as the next one's dh.
        d_tape = scratch.array("d_tape", *forward.tapes[0].shape)
        d_sums, dh = by_position(d_tape)[: cell.filled], by_position(d_tape)[cell.index("h")]
        backend.compile(layer.project_backward)(d_logits[None], transposed.output, dh)
        d_state = scratch.array("d_state", *forward.state[:, : len(self.carried)].shape)
        for index, tape in reversed(list(enumerate(forward.tapes))):
            dW, dU, db = gradients.layer(index)
            if forward.masks is not None:
                dh *= forward.masks[index]
            b = self.weights.layer(index)[2]
            layer.backpropagate(backend, cell, transposed.U[index], b, tape, d_tape, db)
            d_state[index] = d_tape[self.carried, 0]
            layer.recurrent_gradient(backend, cell, tape, d_tape, dU)
            if self.U_masks is not None:
                dU *= self.U_masks[index]
            if index:
                x, Wt = forward.outputs[index - 1], transposed.W[index - 1]
                layer.input_gradients(backend, x, Wt, d_sums, dW, dh)
                for d_sum, out in zip(d_sums, db[: len(cell.biases)], strict=False):
                    backend.sum_rows(d_sum, out)
        self._table_backward(forward, d_sums, gradients, scratch)
        if self.config.label_count:
            self._label_backward(forward.labels, d_sums, gradients, scratch)
        return Backward(d_state, d_sums[cell.candidate_input(), :, : self.config.ngram_width])

    def _table_backward(
        self, forward: Activations, d_sums: Array, gradients: Parameters, scratch: Scratch
    ) -> None:
        (dW, _, db), symbols = gradients.layer(0), forward.symbols.ids
        d_table = scratch.array("d_table", len(d_sums), len(symbols), self.config.hidden)
        self.backend.compile(look_up_backward)(d_sums, forward.symbols.lookup, d_table)
        if self.cell.biases:
            self.backend.sum_rows(d_table, db)
        if self.config.embed:
            x = self.weights["embedding"][symbols]
            dx = scratch.array("d_embedding", *x.shape)
            layer.input_gradients(self.backend, x, self.transposed.first_W, d_table, dW, dx)
            gradients["embedding"][...] = 0
            gradients["embedding"][symbols] = dx
        else:
            dW[...] = 0
            dW[:, symbols] = d_table[: len(dW)]

    def _label_backward(
        self, labels: Distinct, d_sums: Array, gradients: Parameters, scratch: Scratch
    ) -> None:
        W, x = self.weights.layer(0)[0], self.weights["label_embedding"][labels.ids]
        d_table = scratch.array("d_table", len(W), len(x), self.config.hidden)
        self.backend.compile(look_up_backward)(d_sums, labels.lookup, d_table)
        dx, dW = scratch.array("d_embedding", *x.shape), scratch.array("dW", *W.shape[1:])
        gradients["label_embedding"][...] = 0
        for matrix, d_matrix, d_rows in zip(W, gradients.layer(0)[0], d_table, strict=True):
            self.backend.matmul(x.T, d_rows, dW)
            d_matrix += dW
            self.backend.matmul(d_rows, matrix.T, dx)
            gradients["label_embedding"][labels.ids] += dx
