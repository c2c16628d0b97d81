"""How the decoder looks back, and what a temperature below 1 does to the votes.

A low temperature favours what is likely. Left alone, that starts a loop: a sample repeats a phrase,
the match grows longer, and its votes make the next repeat likelier still. So between 0 and 1, two
rules change each candidate's gain. At 1 and above, and for a greedy choice, the logits are the
model's own.

    1. The temperature does not sharpen the gain.
    2. What would extend a match of the longest class loses its gain, and a little more.
"""

from typing import NamedTuple

import numpy as np

from charrnn.engine.backends.backend import same
from charrnn.engine.backends.primitives import each, look_up_add
from charrnn.engine.backends.votes import LENGTHS, MARGIN, add_at
from charrnn.engine.network.head import HeadWeights, add_logits
from charrnn.engine.network.lookback import Voting, count_votes, sum_by_candidate
from charrnn.system.arrays import Array

PENALTY = 1.0  # in nats
FULL_STRENGTH = 0.8  # Rule 2 sets in gradually, from a temperature of 1 down to this.


class Tempering(NamedTuple):
    """These defaults leave the gains as they are."""

    factor: float = 1.0  # of rule 1
    strength: float = 0.0  # of rule 2, from 0 to 1

    @classmethod
    def at(cls, temperature: float) -> "Tempering":
        if not 0 < temperature < 1:
            return cls()
        return cls(float(temperature), min(1.0, (1 - temperature) / (1 - FULL_STRENGTH)))


class DecoderLookback(NamedTuple):
    """All that the decoder's kernel needs to look back."""

    voting: Voting
    outputs: Array  # those of `voting`, as (rows, vocab + gates)
    rows: Array  # 0, 1, 2, ...
    tempering: Tempering


def is_longest(length: Array) -> Array:
    return 1 + np.sign(length - LENGTHS[-1])


def tempered(gain: Array, long_votes: Array, factor: float, strength: float) -> Array:
    softened = factor * gain
    return softened - strength * np.sign(long_votes) * (softened + PENALTY)


def add_voted_logits(
    head: HeadWeights, h: Array, looking: DecoderLookback, ids: Array, t: int, scores: Array
) -> None:
    """This takes the place of `add_logits` in the decoder's kernel, which has just read `ids`."""
    voting, outputs, rows, tempering = looking
    search, votes, _, by_vote, by_candidate = voting
    for row in range(len(ids)):
        search.text[row, MARGIN + search.lookback + t] = ids[row]
    each(same, (0.0,), (outputs,))
    add_logits(head, h, outputs)
    count_votes(voting, t, t + 1)

    n, m = votes.counts
    gain, long_votes, is_long = by_candidate[0, :m], by_candidate[1, :m], by_vote[0, :n]
    if tempering.strength:
        each(is_longest, (votes.lengths[:n],), (is_long,))
        sum_by_candidate(votes, is_long, long_votes)
        each(tempered, (gain, long_votes, tempering.factor, tempering.strength), (gain,))
    add_at(voting.outputs, votes.logits[:m], gain)
    look_up_add(outputs[:, : search.vocab], rows, scores)
