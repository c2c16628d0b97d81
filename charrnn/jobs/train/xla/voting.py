"""Looking back with a device: the processor finds the votes, and the device counts them.

Each position has the same row of *slots*: one for each vote of class 0, and then NEAREST for each
other class. So a vote's slot tells its position and its class, and only its symbol and its distance
are sent. An empty slot has the symbol 0.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from charrnn.engine.backends.backend import Scratch
from charrnn.engine.backends.votes import CLASSES, NEAREST, find_votes
from charrnn.engine.network.lookback import Voting, gain_of, strengths
from charrnn.engine.network.network import Network
from charrnn.engine.network.state import State
from charrnn.jobs.train.xla.tracing import traced
from charrnn.system.arrays import Array

MATCH_SLOTS = NEAREST * (CLASSES - 1)


class Slots(NamedTuple):
    """Both are (positions, slots)."""

    symbols: Array
    gaps: Array  # Each is a distance less 1, so that the farthest, 65,536, fits 16 bits.


def fill_slots(voting: Voting, time: int, taken: Array, symbols: Array, gaps: Array) -> None:
    """This kernel finds the votes, and puts each into the next free slot of its class.

    `taken` (positions, CLASSES) counts the slots that are full.
    """
    search, votes = voting.search, voting.votes
    find_votes(search, 0, time, votes)
    width = search.vocab + 2 * CLASSES  # of the head's outputs
    for vote in range(votes.counts[0]):
        # The place of its gate tells its position and class, and that of its logit its symbol.
        position = votes.gates[vote] // width
        group = votes.gates[vote] - position * width - search.vocab
        first = search.recent + NEAREST * (group - 1) if group else 0
        slot = first + taken[position, group]
        taken[position, group] += 1
        symbols[position, slot] = votes.logits[votes.candidates[vote]] - position * width
        gaps[position, slot] = votes.distances[vote] - 1


def slots_of(network: Network, ids: Array, state: State, time: int, scratch: Scratch) -> Slots:
    """Read ids (steps, rows). The slots are padded to `time` steps."""
    assert network.lookback
    outputs = scratch.array("logits", ids.size, len(network.head.b))
    voting = network.lookback.read(ids, state, outputs, scratch)

    positions = time * ids.shape[1]
    symbols, gaps = np.zeros((2, positions, voting.search.recent + MATCH_SLOTS), np.uint16)
    taken = np.zeros((positions, CLASSES), np.uint16)
    network.backend.compile(fill_slots)(voting, len(ids), taken, symbols, gaps)
    return Slots(symbols.astype(np.min_scalar_type(network.config.vocab_size - 1)), gaps)


def voted(logits: Any, gates: Any, slots: Slots) -> Any:
    """This is the forward pass of `network/lookback.py`. `gates` has each position's a, then b."""
    positions, vocab = logits.shape

    def by_slot(gate: Any) -> Any:
        recent = gate[:, :1].repeat(slots.gaps.shape[1] - MATCH_SLOTS, axis=1)
        return jnp.hstack([recent, gate[:, 1:].repeat(NEAREST, axis=1)])

    a, b = map(by_slot, jnp.split(gates, 2, axis=1))
    places = vocab * jnp.arange(positions)[:, None] + slots.symbols
    places = jnp.where(slots.symbols > 0, places, logits.size)  # An empty slot is past the end.
    boost, copy = (
        jnp.zeros(logits.size).at[places].add(one, mode="drop").reshape(logits.shape)
        for one in traced(strengths, a, b, slots.gaps + 1.0)
    )
    return logits + traced(gain_of, logits, boost, copy)[0]
