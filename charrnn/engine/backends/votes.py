"""These primitives find the votes of `network/lookback.py`, and move numbers along their lists.

The text "the cat, the c" ends with "the c", as it did 9 characters earlier. That place is a *match*
of length 5, at a distance of 9. It votes for "a", which came next there.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from charrnn.system.arrays import Array

# A match is in the last *class* whose length it reaches. Class 0 needs no match: in it, each of the
# latest characters votes for itself. Trained models depend on these numbers and on `recent_votes`.
LENGTHS = (0, 1, 2, 3, 4, 5, 6, 8, 11, 16)
NEAREST = 8  # A match has no vote if this many nearer ones are in its class or a later one.

CLASSES, LONGEST = len(LENGTHS), LENGTHS[-1]
MARGIN = 128  # The compiled search reads up to this far before the oldest id, and ignores it.


class Search(NamedTuple):
    """Each row of `text` is a margin, then `lookback` past ids, then the new ids."""

    text: Array  # The id 0 is unknown, or from before the start. It never matches or gets a vote.
    firsts: Array  # (rows,): A row has only zeros before this column.
    lookback: int
    recent: int  # the number of votes in class 0
    vocab: int
    low_bytes: Array  # (the shape of `text`) These two are buffers for the compiled search.
    seen: Array  # (vocab,)


class Votes(NamedTuple):
    """A *candidate* is a symbol that has any votes at a position.

    A *place* is an index into the head's flattened outputs, (positions, vocab + 2 × CLASSES).
    """

    distances: Array  # of each vote
    lengths: Array  # of each vote's class
    gates: Array  # for each vote, the place of the first gate of its class
    candidates: Array  # for each vote, the number of its candidate
    logits: Array  # for each candidate, the place of its logit
    counts: Array  # how many votes there are, and how many candidates. The lists are longer.


def recent_votes(vocab: int, lookback: int) -> int:
    """Returns the number of votes in class 0. They help only in a large alphabet."""
    return min(vocab // 256 * 16, 256, lookback)


def find_votes(search: Search, first: int, last: int, votes: Votes) -> None:
    """List the votes after each of the new ids, from time `first` up to `last`."""
    text, _, lookback, recent, vocab, *_ = search
    ids, rows = text.ravel(), np.arange(len(text)) * text.shape[1]
    ends = (np.arange(first, last)[:, None] + rows + MARGIN + lookback).ravel()  # by position
    positions, distances, classes = _matches(ids, ends, lookback)
    if recent:
        more, back = np.divmod(np.arange(len(ends) * recent), recent)
        positions, distances = np.append(positions, more), np.append(distances, 1 + back)
        classes = np.append(classes, np.zeros_like(more))

    symbols = ids[ends[positions] - distances + 1]
    starts, is_known = positions * (vocab + 2 * CLASSES), symbols > 0
    logits, candidates = np.unique((starts + symbols)[is_known], return_inverse=True)
    classes, gates = classes[is_known], (starts + vocab + classes)[is_known]
    counts = np.array([len(candidates), len(logits)])
    lists = distances[is_known], np.take(LENGTHS, classes), gates, candidates, logits, counts
    for buffer, values in zip(votes, lists, strict=True):
        buffer[: len(values)] = values


def _matches(ids: Array, ends: Array, lookback: int) -> tuple[Array, Array, Array]:
    """Returns the position, the distance and the class of each match that has a vote."""
    if len(ends) > 1 and len(ends) * lookback > 2**20:  # Halves need less memory.
        half = len(ends) // 2
        first, second = _matches(ids, ends[:half], lookback), _matches(ids, ends[half:], lookback)
        second[0][:] += half
        positions, distances, classes = map(np.append, first, second)
        return positions, distances, classes

    # Start with every match of length 1, by position and then from near to far.
    is_equal = sliding_window_view(ids, lookback)[ends - lookback] == ids[ends, None]
    is_equal[ids[ends] == 0] = False
    positions, distances = np.divmod(np.flatnonzero(is_equal[:, ::-1]), lookback)
    distances += 1

    # Keep those that match one character further back, until none is left.
    classes, alive = np.zeros(len(positions), np.intp), np.arange(len(positions))
    for length in range(1, 1 + LONGEST):
        owners = positions[alive]
        if length in LENGTHS:
            is_near = np.ones(len(alive), bool)
            is_near[NEAREST:] = owners[NEAREST:] != owners[:-NEAREST]
            classes[alive[is_near]] = LENGTHS.index(length)
        places, back = ends[owners] - length, distances[alive]
        wanted = ids[places]
        alive = alive[(ids[places - back] == wanted) & (wanted > 0) & (back + length <= lookback)]
        if not len(alive):
            break
    voting = np.flatnonzero(classes)
    return positions[voting], distances[voting], classes[voting]


def take(values: Array, places: Array, out: Array) -> None:
    """out = values[places], for flat arrays."""
    values.take(places, out=out, mode="clip")


def add_at(out: Array, places: Array, values: Array) -> None:
    """out[places[i]] += values[i], as often as a place is listed: the gradient of `take`."""
    np.add.at(out, places, values)
