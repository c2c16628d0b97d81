"""Looking back: recent places where the text ended as it does now vote for what followed them.

`backends/votes.py` finds the votes. Each has a symbol, a class k by the length of its match, and a
weight w that falls with its distance. After its logits, the head computes two *gates* for each
class, a and b, so h decides how far to trust the votes. A symbol's votes then change its logit:

    boost = Σ w a[k]          It scales the network's own probability.
    copy  = Σ w exp(b[k])     It adds to that, so even a name that the network never saw can recur.
    logit ← ln(exp(logit + boost) + copy)

This is the cache of Kuhn and De Mori (1990) and the pointer of Merity et al. (2017).
"""

from typing import NamedTuple

import numpy as np

from charrnn.engine.backends.backend import Backend, Scratch, same
from charrnn.engine.backends.primitives import each
from charrnn.engine.backends.votes import (
    CLASSES,
    MARGIN,
    NEAREST,
    Search,
    Votes,
    add_at,
    find_votes,
    recent_votes,
    take,
)
from charrnn.engine.network.config import ModelConfig
from charrnn.engine.network.state import State
from charrnn.system.arrays import Array

FADING = 64  # A vote from this many characters back has 1 / √2 of the greatest weight.
LARGEST_POWER = 30.0  # It keeps every exponential, and their products, within float32.


class Voting(NamedTuple):
    """The votes at some positions, and the values that their backward pass needs."""

    search: Search
    votes: Votes
    outputs: Array  # the head's, flattened: each position's logits, then its a, then its b
    by_vote: Array  # (3, votes)
    by_candidate: Array  # (3, candidates)


def weight(distance: Array) -> Array:
    return 1 / np.sqrt(1 + distance / FADING)


def strengths(a: Array, b: Array, distance: Array) -> tuple[Array, Array]:
    w = weight(distance)
    return w * a, w * np.exp(-np.maximum(-b, -LARGEST_POWER))


def gain_of(logit: Array, boost: Array, copy: Array) -> tuple[Array, Array, Array]:
    """Returns what the logit gains, and the new logit's derivatives by boost and by copy."""
    inverse = np.exp(-np.maximum(logit + boost, -LARGEST_POWER))
    factor = 1 + copy * inverse
    return boost + np.log(factor), 1 / factor, inverse / factor


def count_votes(voting: Voting, first: int, last: int) -> None:
    """From time `first` up to `last`, fill `voting.by_candidate` with the values of `gain_of`."""
    search, votes, outputs, by_vote, by_candidate = voting
    find_votes(search, first, last, votes)
    n, m = votes.counts
    a, b = by_vote[0, :n], by_vote[1, :n]
    logit, boost, copy = by_candidate[0, :m], by_candidate[1, :m], by_candidate[2, :m]

    take(outputs, votes.gates[:n], a)
    take(outputs[CLASSES:], votes.gates[:n], b)
    each(strengths, (a, b, votes.distances[:n]), (a, b))
    sum_by_candidate(votes, a, boost)
    sum_by_candidate(votes, b, copy)
    take(outputs, votes.logits[:m], logit)
    each(gain_of, (logit, boost, copy), (logit, boost, copy))


def sum_by_candidate(votes: Votes, values: Array, out: Array) -> None:
    each(same, (0.0,), (out,))
    add_at(out, votes.candidates[: len(values)], values)


def add_votes(voting: Voting, time: int) -> None:
    count_votes(voting, 0, time)
    m = voting.votes.counts[1]
    add_at(voting.outputs, voting.votes.logits[:m], voting.by_candidate[0, :m])


def gain_backward(d: Array, by_boost: Array, by_copy: Array) -> tuple[Array, Array, Array]:
    return d * by_boost - d, d * by_boost, d * by_copy


def strengths_backward(
    d_boost: Array, d_copy: Array, distance: Array, copy: Array
) -> tuple[Array, Array]:
    return d_boost * weight(distance), d_copy * copy


def add_votes_backward(voting: Voting) -> None:
    """`voting.outputs` has the final logits' gradient, and gets that of the head's outputs."""
    _, votes, d_outputs, by_vote, by_candidate = voting
    n, m = votes.counts
    da, copies, db = by_vote[0, :n], by_vote[1, :n], by_vote[2, :n]
    d_logit, d_boost, d_copy = by_candidate[0, :m], by_candidate[1, :m], by_candidate[2, :m]

    take(d_outputs, votes.logits[:m], d_logit)
    each(gain_backward, (d_logit, d_boost, d_copy), (d_logit, d_boost, d_copy))
    add_at(d_outputs, votes.logits[:m], d_logit)

    take(d_boost, votes.candidates[:n], da)
    take(d_copy, votes.candidates[:n], db)
    each(strengths_backward, (da, db, votes.distances[:n], copies), (da, db))
    add_at(d_outputs, votes.gates[:n], da)
    add_at(d_outputs[CLASSES:], votes.gates[:n], db)


class Lookback:
    def __init__(self, vocab: int, backend: Backend) -> None:
        self._vocab, self._backend = vocab, backend

    def new_voting(self, state: State, time: int, outputs: Array, scratch: Scratch) -> Voting:
        """`outputs` are the head's, (positions, vocab + gates). The text has space for new ids."""
        (rows, lookback), vocab = state.past_ids.shape, self._vocab
        shape, recent = (rows, MARGIN + lookback + time), recent_votes(vocab, lookback)
        text = scratch.array("text", *shape, dtype=np.uint16)
        text[:, MARGIN : MARGIN + lookback], text[:, MARGIN + lookback] = state.past_ids, 1
        firsts = MARGIN + (text[:, MARGIN:] != 0).argmax(axis=1)  # That 1 stands for the new ids.
        low_bytes = scratch.array("low_bytes", *shape, dtype=np.uint8)
        seen = scratch.array("seen", vocab, dtype=np.intp)

        most = len(outputs) * (recent + NEAREST * CLASSES)
        numbers = scratch.array("votes", 8, most)
        gates, candidates, logits = scratch.array("places", 3, most, dtype=np.intp)
        votes = Votes(numbers[0], numbers[1], gates, candidates, logits, np.zeros(2, np.intp))
        search = Search(text, firsts, lookback, recent, vocab, low_bytes, seen)
        return Voting(search, votes, outputs.reshape(-1), numbers[2:5], numbers[5:])

    def remember(self, voting: Voting, state: State) -> None:
        state.past_ids[...] = voting.search.text[:, -voting.search.lookback :]

    def forward(
        self, ids: Array, state: State, outputs: Array, scratch: Scratch
    ) -> tuple[Array, Voting]:
        """Returns the logits, which are a view of the head's outputs, and the votes."""
        voting = self.new_voting(state, len(ids), outputs, scratch)
        voting.search.text[:, -len(ids) :] = ids.T
        self._backend.compile(add_votes)(voting, len(ids))
        self.remember(voting, state)
        return outputs[:, : self._vocab], voting

    def backward(self, voting: Voting, d_logits: Array) -> Array:
        """Returns the gradient of the head's outputs."""
        d_outputs = voting.outputs.reshape(len(d_logits), -1)
        d_outputs[:, : self._vocab], d_outputs[:, self._vocab :] = d_logits, 0
        self._backend.compile(add_votes_backward)(voting)
        return d_outputs


def bytes_to_look_back(config: ModelConfig, positions: int, rows: int) -> int:
    """The memory for the most votes that there can be, and for the copies of the past ids."""
    if not config.lookback:
        return 0
    votes = recent_votes(config.vocab_size, config.lookback) + NEAREST * CLASSES
    return 56 * positions * votes + 16 * rows * config.lookback
