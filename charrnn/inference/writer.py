"""The loop that feeds a network its own output.

Training knows every input ahead, and so takes one layer at a time through all steps. Here the next
input waits on the top layer, so each step goes through all layers, on a tape two steps long.
"""

import functools
from collections.abc import Callable

import numpy as np

from charrnn.arrays import Array, Scratch
from charrnn.backends.primitives import argmax_rows, at, look_up, matmul_add
from charrnn.cells.cell import Cell
from charrnn.model.network import Network


@functools.cache
def writing_loop(cell: Cell) -> Callable[..., None]:
    slabs, forward, h = cell.slabs, cell.forward, cell.index("h")

    def write(
        table: Array, W: Array, U: Array, b: Array, output: Array,
        tapes: Array, ids: Array, scores: Array,
    ) -> None:  # fmt: skip
        for t in range(len(scores)):
            before, now = t % 2, 1 - t % 2
            for layer in range(len(tapes)):
                tape = tapes[layer]
                for gate in range(len(table)):
                    # Above the first layer the table is one row, the bias, to which every id clips.
                    look_up(b[layer, gate] if layer else table[gate], ids[t], tape[gate, now])
                    if layer and gate < W.shape[1]:
                        matmul_add(tapes[layer - 1, h, now], W[layer - 1, gate], tape[gate, now])
                forward(U[layer], at(slabs, tape, now), at(slabs, tape, before))
            matmul_add(tapes[-1, h, now], output, scores[t])
            argmax_rows(scores[t], ids[t + 1])

    return write


class Writer:
    def __init__(self, network: Network) -> None:
        backend, self._layers = network.backend, network.layers
        weights, hidden = network.weights, network.config.hidden

        def by_layer(stacks: list[Array], gates: int) -> Array:
            packed = backend.pack(np.array(stacks, backend.dtype).reshape(-1, hidden, hidden))
            return packed.reshape(len(stacks), gates, *packed.shape[1:])

        first, *upper = self._layers
        self._write = backend.compile(writing_loop(first.cell))
        self._bias = weights["output.b"]
        self._weights = (
            network.table(np.arange(network.config.vocab_size)),
            by_layer([layer.W for layer in upper], len(first.W)),
            by_layer([layer.U for layer in self._layers], len(first.U)),
            np.array([layer.b[:, None] for layer in self._layers], backend.dtype),
            backend.pack(weights["output.W"].T[None])[0],
        )

    def write(self, state: Array, ids: Array, scores: Array, scratch: Scratch) -> None:
        """Add the logits to `scores` (time, rows, vocab), and take the best as the next input.

        ids: (1 + time, rows), of which the first are given. `state` moves on in place.
        """
        first, (layers, _, rows, hidden) = self._layers[0], state.shape
        tapes = scratch.array("tapes", layers, len(first.cell.slabs._fields), 2, rows, hidden)
        tapes[:, first.carried, 0] = state
        scores += self._bias
        self._write(*self._weights, tapes, ids, scores)
        state[...] = tapes[:, first.carried, len(scores) % 2]
