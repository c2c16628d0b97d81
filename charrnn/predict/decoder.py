"""The loop that feeds a network its own output.

Training knows every input ahead, so it takes one layer at a time through all steps. Here the next
input waits for the top layer. So one kernel runs inputs → layers → head, a step at a time.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from charrnn.engine.backends.backend import Scratch, same
from charrnn.engine.backends.primitives import argmax_rows, each
from charrnn.engine.backends.truncation import DrawSettings, draw_truncated
from charrnn.engine.cells.cell import Cell
from charrnn.engine.network.head import HeadWeights, add_logits
from charrnn.engine.network.inputs.labels import LabelProjections, add_labels
from charrnn.engine.network.inputs.ngram_rows import add_rows
from charrnn.engine.network.inputs.symbols import look_up_symbols
from charrnn.engine.network.linear import project
from charrnn.engine.network.loss import require_finite
from charrnn.engine.network.network import Network
from charrnn.engine.network.state import State
from charrnn.engine.ngrams.tables import NgramTables
from charrnn.predict.tempering import DecoderLookback, Tempering, add_voted_logits
from charrnn.system.arrays import Array

PLAIN_DRAW = DrawSettings()
LOUDEST_NOISE = 1e33


class DecoderWeights(NamedTuple):
    symbols: Array  # the projection of every symbol
    W: Array  # packed, of each layer but the first
    U: Array  # packed
    b: Array
    head: HeadWeights


class Drawing(NamedTuple):
    draw_settings: DrawSettings
    # Only top-k and top-p use these two buffers.
    logits: Array  # (rows, vocab)
    probabilities: Array  # (vocab,)


class Trail(NamedTuple):
    """The state after each step, for a caller that may want to take some steps back."""

    slabs: Array  # (layer, carried slab, time, rows, hidden)
    contexts: Array  # (time, rows)

    def part(self, time: slice, rows: slice) -> "Trail":
        return Trail(self.slabs[:, :, time, rows], self.contexts[time, rows])


def without_banned(logit: Array, noise: Array) -> Array:
    """A noise of −∞ bans a symbol. It must not take up one of the places of top-k."""
    return logit - np.maximum(-noise - LOUDEST_NOISE, 0)


@functools.cache
def decoding_loop(cell: Cell) -> Callable[..., None]:
    """Returns this cell's kernel. A plain model gives it None for labels, tables and looking."""
    step_of, forward, h = cell.step_of, cell.forward, cell.slabs["h"]
    biases, candidate = cell.biases, cell.candidate_W

    def generate(
        weights: DecoderWeights,
        labels: LabelProjections | None,
        ngram_tables: NgramTables | None,
        contexts: Array,
        looking: DecoderLookback | None,
        drawing: Drawing,
        tapes: Array,
        ids: Array,
        scores: Array,
    ) -> None:
        draw_settings = drawing.draw_settings
        truncates = draw_settings.temperature > 0 and draw_settings.top_k + draw_settings.top_p > 0
        for t in range(len(scores)):
            before, now = t % len(contexts), (t + 1) % len(contexts)  # The tape is a ring.
            slabs = tapes[:, :, now]

            look_up_symbols(weights.symbols, ids[t], slabs[0])
            if labels is not None:
                add_labels(labels, slabs[0])
            if ngram_tables is not None:
                context, sums = contexts[now], slabs[0, candidate]
                for row in range(len(context)):
                    context[row] = contexts[before, row]
                add_rows(ngram_tables, ids[t : t + 1], context, context, sums)

            for layer in range(len(tapes)):
                tape, b = tapes[layer], weights.b[layer]
                if layer:
                    project(slabs[layer - 1, h], weights.W[layer - 1], b[:biases], slabs[layer])
                forward(weights.U[layer], step_of(tape, now, b), step_of(tape, before, b))

            # The logits go straight onto the noise, unless top-k or top-p must see them apart.
            logits = drawing.logits if truncates else scores[t]
            if truncates:
                each(same, (0.0,), (logits,))
            if looking is None:
                add_logits(weights.head, slabs[-1, h], logits)
            else:
                add_voted_logits(weights.head, slabs[-1, h], looking, ids[t], t, logits)
            if truncates:
                each(without_banned, (logits, scores[t]), (logits,))
                draw_truncated(logits, draw_settings, drawing.probabilities, scores[t], ids[t + 1])
            else:
                argmax_rows(logits, ids[t + 1])

    return generate


class Decoder:
    def __init__(self, network: Network, temperature: float = 1.0) -> None:
        """Project every symbol ahead. `temperature` matters only to a network that looks back."""
        self._tempering = Tempering.at(temperature)
        self._network, backend, layers = network, network.backend, network.layers
        self._kernel = backend.compile(decoding_loop(layers.cell))
        symbols = network.symbols.projections(
            np.arange(network.config.vocab_size), Scratch(backend)
        )
        head = HeadWeights(network.head.W.forward[0, 0], network.head.b)
        self._weights = DecoderWeights(symbols, layers.W.forward, layers.U.forward, layers.b, head)

    def generate(
        self,
        state: State,
        ids: Array,
        scores: Array,
        scratch: Scratch,
        draw_settings: DrawSettings = PLAIN_DRAW,
        trail: Trail | None = None,
    ) -> None:
        """Add the logits to `scores` (time, rows, vocab), and take the best as the next input.

        `scores` arrives holding the sampler's noise, so the best is a random draw.
        ids: (1 + time, rows), of which the first are given. `state` moves on in place.
        """
        network, ring = self._network, 1 + len(scores) if trail else 2
        tapes = network.layers.tapes(state, ring - 1, scratch)
        contexts = np.tile(state.contexts, (ring, 1))
        labels = network.labels and network.labels.projections(state.labels, 1, scratch)
        lookback, looking = network.lookback, None
        if lookback:
            rows = np.arange(ids.shape[1])
            outputs = scratch.array("logits", len(rows), len(network.head.b))
            voting = lookback.new_voting(state, len(scores), outputs, scratch)
            looking = DecoderLookback(voting, outputs, rows, self._tempering)
        buffer = scratch.array("probabilities", scores.shape[2], dtype=np.float64)
        drawing = Drawing(draw_settings, scratch.array("drawn_from", *scores.shape[1:]), buffer)
        ngram_tables = network.weights.ngram_tables
        self._kernel(
            self._weights,
            labels,
            ngram_tables,
            contexts,
            looking,
            drawing,
            tapes,
            ids,
            scores,
        )
        if lookback and looking:
            lookback.remember(looking.voting, state)
        require_finite(np.maximum(scores[:, :, -1], 0))  # The noise may be −∞.
        state.slabs[...] = tapes[:, network.layers.carried, len(scores) % ring]
        state.contexts[...] = contexts[len(scores) % ring]
        if trail:
            trail.slabs[...] = tapes[:, network.layers.carried, 1:]
            trail.contexts[...] = contexts[1:]
