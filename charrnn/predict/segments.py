"""Reading one long text as several rows, with the loss of one unbroken pass, to about 1e-6.

One row spends its time on fetching weights, and leaves the other cores idle. But a network forgets.
So every segment of the text is first read from the zero state. Then each is read again from the
state in which the one before it ended, but only until the two readings agree.
"""

from typing import NamedTuple

import numpy as np

from charrnn.engine.backends.backend import Scratch
from charrnn.engine.backends.workers import divide
from charrnn.engine.network.loss import surprise
from charrnn.engine.network.state import State
from charrnn.predict.predictor import Predictor
from charrnn.system.arrays import Array

SEGMENTS, STEPS = 8, 128  # the rows, and the steps of one pass
UNIT = SEGMENTS * STEPS  # A text is read in whole multiples of this.
SHORTEST, LONGEST = 32 * UNIT, 256 * UNIT  # A ready model takes thousands of characters to forget.
AGREED = 1e-2  # the largest difference between two states that count as one


class Read(NamedTuple):
    nats: Array  # of each character but the first, as far as the result holds
    state: State  # after those


def read_in_segments(predictor: Predictor, ids: Array, state: State) -> Read:
    """Read as many ids as it can, from `state`. It stops after a segment that never agreed."""
    network, workers = predictor.network, predictor.workers
    passes = min(len(ids) - 1, LONGEST) // UNIT
    ids, length = ids[: 1 + passes * UNIT].astype(np.intp), passes * STEPS
    inputs, targets = (part.reshape(SEGMENTS, passes, STEPS).T for part in (ids[:-1], ids[1:]))
    nats = np.empty(inputs.shape)  # (step, pass, segment)
    after = np.full((passes, *network.config.state_shape(SEGMENTS)), np.nan)  # each pass's slabs

    starts = state.rows(np.zeros(SEGMENTS, np.intp))
    past, reach = np.append(state.past_ids, ids), state.past_ids.shape[1]
    for segment in range(SEGMENTS):
        starts.past_ids[segment] = past[segment * length :][:reach]
    starts.slabs[:, :, 1:] = starts.contexts[1:] = 0
    ends, has_agreed = starts.copy(), np.ones(SEGMENTS, bool)

    def read(share: tuple[Array, Scratch]) -> None:
        rows, scratch = share
        own = starts.rows(rows)
        for number in range(passes):
            if not len(rows) or workers.abandoned():
                return
            forward = network.forward(inputs[:, number, rows], own, scratch)
            losses = surprise(network.backend, forward.logits, targets[:, number, rows].ravel())
            nats[:, number, rows], own = losses.reshape(STEPS, -1), forward.state
            agrees = (abs(own.slabs - after[number][:, :, rows]) <= AGREED).all(axis=(0, 1, 3))
            after[number][:, :, rows], has_agreed[rows] = own.slabs, agrees
            rows, own = rows[~agrees], own.rows(np.flatnonzero(~agrees))
        ends.set_rows(rows, own)

    def read_on_threads(rows: Array) -> None:
        shares = (rows[part] for part in divide(len(rows), workers.count))
        workers.map(read, zip(shares, predictor.scratch, strict=False))

    read_on_threads(np.arange(SEGMENTS))
    starts.slabs[:, :, 1:], starts.contexts[1:] = ends.slabs[:, :, :-1], ends.contexts[:-1]
    has_agreed[0] = True  # The first began in the true state.
    read_on_threads(np.arange(1, SEGMENTS))
    count = SEGMENTS if has_agreed.all() else 1 + int(has_agreed.argmin())
    return Read(nats.T[:count].ravel(), ends.rows(np.array([count - 1])))
