"""How the decoder looks back, and what a temperature below 1 does to the votes.

A low temperature favours what is likely. Left alone, that starts a loop: a sample repeats a phrase,
the match grows longer, and its votes make the next repeat likelier still. It also hides a name from
the prefix, whose first letter is never likely. So between 0 and 1, three rules change each
candidate's gain. At 1 and above, and for a greedy choice, the logits are the model's own.

    1. The temperature does not sharpen the gain from the sample's own text.
    2. What is copied from the prefix is lifted. That fades once the sample has used it too.
    3. What would extend a match of the longest class loses its gain, and a little more.
"""

from typing import NamedTuple

import numpy as np

from charrnn.engine.backends.backend import same
from charrnn.engine.backends.primitives import each, look_up_add
from charrnn.engine.backends.votes import LENGTHS, MARGIN, add_at
from charrnn.engine.network.head import HeadWeights, add_logits
from charrnn.engine.network.lookback import Voting, count_votes, sum_by_candidate
from charrnn.system.arrays import Array

LIFT, PENALTY = 3.0, 1.0  # in nats
FULL_STRENGTH = 0.8  # The rules set in gradually, from a temperature of 1 down to this.


class Tempering(NamedTuple):
    """These defaults leave the gains as they are."""

    own: float = 1.0  # the factor for rule 1
    lift: float = 0.0
    repeats: float = 0.0  # the strength of rule 3, from 0 to 1

    @classmethod
    def at(cls, temperature: float) -> "Tempering":
        if not 0 < temperature < 1:
            return cls()
        strength = min(1.0, (1 - temperature) / (1 - FULL_STRENGTH))
        return cls(float(temperature), strength * LIFT * temperature, strength)


class DecoderLookback(NamedTuple):
    """All that the decoder's kernel needs to look back."""

    voting: Voting
    outputs: Array  # those of `voting`, as (rows, vocab + gates)
    rows: Array  # 0, 1, 2, ...
    written: int  # the characters of the sample so far. Those before them are the prefix.
    tempering: Tempering


def sort_vote(copy: Array, distance: Array, length: Array, written: float) -> tuple[Array, Array]:
    """Returns a vote's copy if it is from the prefix, and 1 if it is of the longest class."""
    return copy * np.sign(np.maximum(distance - written, 0)), 1 + np.sign(length - LENGTHS[-1])


def for_prefix(gain: Array, by_copy: Array, copy: Array, own: float, lift: float) -> Array:
    """Rules 1 and 2. `share` is how much of the probability is copied from the prefix."""
    share = copy * by_copy
    return own * gain + share * ((1 - own) * gain + lift)


def for_repeats(gain: Array, votes: Array, strength: float) -> Array:
    return gain - strength * np.sign(votes) * (gain + PENALTY)


def add_voted_logits(
    head: HeadWeights, h: Array, looking: DecoderLookback, ids: Array, t: int, scores: Array
) -> None:
    """This takes the place of `add_logits` in the decoder's kernel, which has just read `ids`."""
    voting, outputs, rows, written, tempering = looking
    search, votes, _, by_vote, by_candidate = voting
    for row in range(len(ids)):
        search.text[row, MARGIN + search.lookback + t] = ids[row]
    each(same, (0.0,), (outputs,))
    add_logits(head, h, outputs)
    count_votes(voting, t, t + 1)

    n, m = votes.counts
    gain, sums, by_copy = by_candidate[0, :m], by_candidate[1, :m], by_candidate[2, :m]
    if tempering.repeats:
        is_long, copies, distances = by_vote[0, :n], by_vote[1, :n], votes.distances[:n]
        each(sort_vote, (copies, distances, votes.lengths[:n], written + t), (copies, is_long))
        sum_by_candidate(votes, copies, sums)
        each(for_prefix, (gain, by_copy, sums, tempering.own, tempering.lift), (gain,))
        sum_by_candidate(votes, is_long, sums)
        each(for_repeats, (gain, sums, tempering.repeats), (gain,))
    add_at(voting.outputs, votes.logits[:m], gain)
    look_up_add(outputs[:, : search.vocab], rows, scores)
