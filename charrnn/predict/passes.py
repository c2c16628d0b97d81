"""Reading many spans of text side by side, in forward passes on every thread."""

import math
from collections.abc import Callable

import numpy as np

from charrnn.corpus.spans import Spans
from charrnn.engine.backends.workers import divide
from charrnn.engine.batch import Batch
from charrnn.engine.network.network import Activations, Network
from charrnn.engine.network.state import State
from charrnn.predict.predictor import POSITIONS, Predictor
from charrnn.system.arrays import Array

READ_ROWS = 128  # in one pass

# It is given the numbers of a pass's spans, the time at which the pass began, and the pass.
Visit = Callable[[Array, int, Batch, Activations], None]


def read_spans(predictor: Predictor, spans: Spans, visit: Visit) -> None:
    """Run the network over every span, and call `visit` after each pass.

    Spans of about one length share a pass, so that little of it is padding.
    """
    network, workers = predictor.network, predictor.workers
    longest_first = np.argsort(-spans.lengths, kind="stable")

    def run(thread: int) -> None:
        mine, scratch = longest_first[thread :: workers.count], predictor.scratch[thread]
        for group in divide(len(mine), math.ceil(len(mine) / READ_ROWS)):
            rows, first = mine[group], 0
            state = first_state(network, spans[rows])
            # The shortest spans, which are in the last rows, drop out.
            while not workers.abandoned():
                rows = rows[spans.lengths[rows] > first]
                if not len(rows):
                    break
                last = min(first + POSITIONS // len(rows), spans.lengths[rows[0]])
                batch = spans[rows].batch(first, last)
                forward = network.forward(batch.inputs, state.rows(slice(len(rows))), scratch)
                visit(rows, first, batch, forward)
                state, first = forward.state, last

    workers.map(run, range(workers.count))


def first_state(network: Network, spans: Spans) -> State:
    """Returns the zero state. But a span cut from a longer text can look back into that."""
    earlier = spans.starts - (spans.starts if spans.origins is None else spans.origins)
    longest = int((earlier + spans.lengths).max(initial=1))
    state = network.zero_state(len(spans), spans.labels, longest)
    counts = np.minimum(earlier, state.past_ids.shape[1])
    for row in np.flatnonzero(counts):
        state.past_ids[row, -counts[row] :] = spans.ids[: spans.starts[row]][-counts[row] :]
    return state
