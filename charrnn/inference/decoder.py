"""The loop that feeds a network its own output.

Training knows every input ahead, so it takes one layer at a time through all steps. Here the next
input waits for the top layer, so the same stack of layers runs on a tape of one step, many times.
"""

import functools
from collections.abc import Callable

import numpy as np

from charrnn.backends.backend import Scratch
from charrnn.backends.primitives import argmax_rows, follow, matmul_add
from charrnn.cells.cell import Cell
from charrnn.network.network import Distinct, Network, layer_stack, require_finite
from charrnn.system.arrays import Array


@functools.cache
def decoding_loop(cell: Cell) -> Callable[..., None]:
    forward, h = layer_stack(cell), cell.index("h")

    def decode(
        table: Array, label_table: Array, labels: Array,
        keys: Array, firsts: Array, ngram_rows: Array, suffixes: Array, contexts: Array,
        W: Array, U: Array, b: Array, output: Array,
        tapes: Array, ids: Array, scores: Array,
    ) -> None:  # fmt: skip
        for t in range(len(scores)):
            outputs = tapes[:, h, 1]
            slabs, no_masks = tapes[:, :, 1], outputs[:0]
            if len(contexts):
                follow(keys, firsts, suffixes, ids[t], contexts)
            forward(
                table, ids[t], label_table, labels, ngram_rows, suffixes, contexts,
                W, U, b, tapes, slabs, no_masks, outputs,
            )  # fmt: skip
            matmul_add(outputs[-1], output, scores[t])
            argmax_rows(scores[t], ids[t + 1])
            tapes = tapes[:, :, ::-1]  # This step's state becomes the next one's incoming state.

    return decode


class Decoder:
    def __init__(self, network: Network) -> None:
        self._network, backend, weights = network, network.backend, network.weights
        self._decode = backend.compile(decoding_loop(network.cell))
        self._table = network.table(np.arange(network.config.vocab_size), Scratch(backend))
        packed = network.packed
        self._weights = packed.W, packed.U, weights.layer_biases(), packed.output[0]
        ngrams, rows = network.tables
        self._ngrams = ngrams.keys, ngrams.firsts, rows, ngrams.suffixes

    def decode(
        self, state: Array, ids: Array, labels: Array | None, scores: Array, scratch: Scratch
    ) -> None:
        """Add the logits to `scores` (time, rows, vocab), and take the best as the next input.

        ids: (1 + time, rows), of which the first are given. `state` is updated in place.
        """
        tapes = self._network.tapes(state, 1, scratch)
        scores += self._network.weights["output.b"]
        distinct, lookup = Distinct.of(labels)
        label_table = self._network.label_table(distinct, scratch)
        contexts = self._network.contexts(state)
        inputs = self._table, label_table, lookup, *self._ngrams, contexts
        self._decode(*inputs, *self._weights, tapes, ids, scores)
        require_finite(scores[:, :, -1])
        self._network.store(tapes[:, :, len(scores) % 2], contexts, state)
