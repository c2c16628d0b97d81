"""The network: inputs → layers → head.

    inputs   Each symbol, at each time, becomes Wx + b for the first layer.
    layers   A cell runs along the time steps, in one layer after another.
    head     The top layer's h becomes one logit for each symbol that could come next.
             In a network that looks back, votes from the text so far then change some of them.

The backward pass visits the same three parts in the opposite order. Each part is in a file of its
own, with its forward and its backward.

A *slab* is one value of the cell's equations, such as z or h, as an array (rows, hidden).
A *position* is one row of a batch at one time. In an array of positions, time is the slower index.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from charrnn.engine.backends.backend import Backend, Scratch
from charrnn.engine.network.config import MAX_LOOKBACK
from charrnn.engine.network.head import Head
from charrnn.engine.network.inputs.labels import Labels
from charrnn.engine.network.inputs.ngram_rows import NgramRows
from charrnn.engine.network.inputs.symbols import Symbols
from charrnn.engine.network.layers import Layers, by_position
from charrnn.engine.network.lookback import Lookback, Voting
from charrnn.engine.network.parameters import Parameters
from charrnn.engine.network.state import State
from charrnn.system.arrays import Array


class Activations(NamedTuple):
    """The results of a forward pass, and all that its backward pass needs."""

    logits: Array  # (positions, vocab)
    state: State  # after the last time step
    used: list[Any]  # what each of the inputs looked up
    tapes: Array  # (layer, slab, 1 + time, rows, hidden)
    outputs: Array  # (layer, positions, hidden): h, after any dropout
    masks: Array | None  # (layer, positions, hidden), for dropout
    voting: Voting | None  # the votes, from looking back


class Network:
    """Threads share a network. Each brings a `Scratch`, which holds the arrays of its passes."""

    def __init__(self, weights: Parameters, backend: Backend) -> None:
        self.weights, self.config, self.backend = weights, weights.config, backend

        # The textbook's only input is the symbols. The other two add to what those give.
        self.symbols = Symbols(weights, backend)
        self.labels = Labels(weights, backend) if self.config.label_count else None
        self.ngram_rows = NgramRows(weights, backend) if self.config.ngram_rows else None
        self.inputs = [part for part in (self.symbols, self.labels, self.ngram_rows) if part]
        self.layers = Layers(weights, backend)
        self.head = Head(weights, backend)
        self.lookback = Lookback(self.config.vocab_size, backend) if self.config.lookback else None

    def zero_state(
        self, rows: int, labels: Array | None = None, longest: int = MAX_LOOKBACK
    ) -> State:
        """Returns the state before any text. It can look back on at most `longest` characters."""
        slabs = self.backend.zeros(*self.config.state_shape(rows))
        return State.start(slabs, labels, min(self.config.lookback, longest))

    def forward(
        self, ids: Array, state: State, scratch: Scratch, masks: Array | None = None
    ) -> Activations:
        """Read ids (time, rows), starting from `state`.

        Apart from its state, the result lives in `scratch`, until the next pass that uses that.
        """
        state = state.copy()  # Each part moves its own share of the copy on.
        tapes = self.layers.tapes(state, len(ids), scratch)

        sums = by_position(tapes[0])  # (slab, positions, hidden)
        used = [part.forward(ids, state, sums, scratch) for part in self.inputs]
        outputs = self.layers.forward(tapes, state, masks, scratch)
        logits, voting = self.head.forward(outputs[-1], scratch), None
        if self.lookback:
            logits, voting = self.lookback.forward(ids, state, logits, scratch)

        return Activations(logits, state, used, tapes, outputs, masks, voting)

    def backward(
        self, forward: Activations, d_logits: Array, gradients: Parameters, scratch: Scratch
    ) -> Array:
        """Set all of `gradients`, given the gradient of the logits.

        Returns the gradient of the slabs that the pass began with. Truncated BPTT stops there, so
        only the tests read it.
        """
        tapes, outputs = forward.tapes, forward.outputs
        d_tape = scratch.array("d_tape", *tapes[0].shape)  # It serves one layer after another.
        d_slabs = by_position(d_tape)

        if self.lookback and forward.voting:
            d_logits = self.lookback.backward(forward.voting, d_logits)
        self.head.backward(outputs[-1], d_logits, gradients, dh=d_slabs[self.layers.h])
        d_state = self.layers.backward(tapes, outputs, forward.masks, d_tape, gradients, scratch)
        for part, looked_up in zip(self.inputs, forward.used, strict=True):
            part.backward(looked_up, d_slabs, gradients, scratch)

        return d_state

    def packing_tasks(self) -> list[Callable[[], None]]:
        """Products read packed copies of the matrices. These tasks renew them, in any order."""
        packed = self.symbols.W, self.layers.W, self.layers.U, self.head.W
        return [task for copies in packed for task in copies.tasks()]
