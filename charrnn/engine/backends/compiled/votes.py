"""This is the compiled search for votes. It goes back through a row's past, 64 ids at a time.

Once a class has its NEAREST matches, only longer ones can still vote. So the search soon asks for
three ids to agree, which few places do, and looks closely at those alone. It compares their low
bytes, since a vector holds twice as many of those.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros
from numba.extending import intrinsic

from charrnn.engine.backends import votes
from charrnn.engine.backends.compiled.kernels import body_of
from charrnn.engine.backends.compiled.vector import for_numba, spread
from charrnn.engine.backends.votes import CLASSES, LENGTHS, LONGEST, MARGIN, NEAREST, Search, Votes
from charrnn.system.arrays import Array

BLOCK = 64
CLASS_OF = np.searchsorted(LENGTHS, np.arange(1 + LONGEST), "right") - 1  # by length
SHORTEST = np.array([*LENGTHS, 1 + LONGEST])  # by class


def _ids_before(builder: Any, array: Any, end: Any, count: int) -> Any:
    """Load the `count` ids before `end` as one vector."""
    address = builder.gep(array.data, [builder.sub(end, end.type(count))])
    kind = ir.VectorType(array.data.type.pointee, count)
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


@intrinsic
def _where(typing: Any, ids: Any, end: Any, value: Any) -> Any:
    """Returns a bit for each of the BLOCK bytes before `end`, which is 1 if it equals `value`."""

    @for_numba
    def write(builder: Any, ids: Any, end: Any, value: Any) -> Any:
        block = _ids_before(builder, ids, end, BLOCK)
        wanted = spread(builder, value, block.type)
        return builder.bitcast(builder.icmp_unsigned("==", block, wanted), ir.IntType(BLOCK))

    return types.int64(ids, types.intp, types.uint8), write


@intrinsic
def _match_length(typing: Any, ids: Any, one: Any, other: Any) -> Any:
    """Returns how many known ids are the same just before two ends, up to LONGEST."""

    @for_numba
    def write(builder: Any, ids: Any, one: Any, other: Any) -> Any:
        a, b = (_ids_before(builder, ids, end, LONGEST) for end in (one, other))
        differ = builder.icmp_unsigned("!=", a, b)
        breaks = builder.or_(differ, builder.icmp_unsigned("==", a, a.type(None)))
        length = builder.ctlz(builder.bitcast(breaks, ir.IntType(LONGEST)), ir.IntType(1)(0))
        return builder.zext(length, one.type)

    return types.intp(ids, types.intp, types.intp), write


def _cast(found: Votes, start: int, search: Search, symbol: int, group: int, distance: int) -> None:
    """Add a vote of the class `group`, at the position whose outputs begin at `start`."""
    if symbol >= search.vocab:
        raise IndexError("find_votes was given an id that is out of range")
    if symbol:
        count, candidates = np.uintp(found.counts[0]), np.uintp(found.counts[1])
        # `seen` is never cleared. It holds a symbol's candidate only if that one agrees.
        found.logits[candidates] = start + symbol
        candidate = min(np.uintp(search.seen[symbol]), candidates)
        candidate = candidate if found.logits[candidate] == start + symbol else candidates
        search.seen[symbol] = found.candidates[count] = candidate
        found.gates[count] = start + search.vocab + group
        found.distances[count], found.lengths[count] = distance, SHORTEST[group]
        found.counts[0] += 1
        found.counts[1] += candidate == candidates


def _cast_matches(found: Votes, start: int, search: Search, row: int, here: int) -> None:
    ids, low, end = search.text[row], search.low_bytes[row], here
    oldest = max(here - search.lookback, search.firsts[row])
    # `lowest` is the first class that is not full, and `tally` counts its votes and later classes'.
    # `tallies` has four bits for the count of each class.
    lowest, tally, tallies = 1, 0, 0
    while end > oldest and lowest < CLASSES:
        # 1. Go back to a block in which three ids agree: the last, the first and one between.
        far = SHORTEST[lowest] - 1
        bits, middle = 0, far // 2
        while end > oldest and not bits:
            bits = _where(low, end, low[here]) & _where(low, end - far, low[here - far])
            bits &= _where(low, end - middle, low[here - middle])
            end -= BLOCK

        # 2. Measure the match at each of those places, from near to far.
        while bits:
            bit = BLOCK - 1 - leading_zeros(bits)
            bits, place = bits ^ 1 << bit, end + bit
            length = min(_match_length(ids, here + 1, place + 1), place + 1 - oldest)
            if length >= SHORTEST[lowest]:
                group = CLASS_OF[length]
                _cast(found, start, search, ids[place + 1], group, here - place)
                tally, tallies = tally + 1, tallies + (1 << 4 * group)
                while tally == NEAREST:
                    tally, lowest = tally - (tallies >> 4 * lowest & 15), lowest + 1


@body_of(votes.find_votes)
def _find_votes(search: Search, first: int, last: int, found: Votes) -> None:
    text, firsts, lookback, recent, vocab, low_bytes, _ = search
    most = (last - first) * len(text) * (recent + NEAREST * CLASSES)
    if MARGIN + lookback + last > text.shape[1] or len(found.gates) < most:
        raise ValueError("find_votes has too small a buffer")
    found.counts[0] = found.counts[1] = 0
    for row in range(len(text)):
        ids, low = text[row], low_bytes[row]
        # The decoder calls once for each time, and its earlier calls have copied the older bytes.
        done = MARGIN + lookback + first if first else firsts[row]
        for place in range(np.uintp(done), np.uintp(MARGIN + lookback + last)):
            low[place] = ids[place]
        for t in range(first, last):
            here = MARGIN + lookback + t
            start = ((t - first) * len(text) + row) * (vocab + 2 * CLASSES)
            for distance in range(1, 1 + recent):
                _cast(found, start, search, ids[here - distance + 1], 0, distance)
            if ids[here]:
                _cast_matches(found, start, search, row, here)


@body_of(votes.take)
def _take(values: Array, places: Array, out: Array) -> None:
    for i in range(min(len(places), len(out))):
        out[i] = values[min(np.uintp(places[i]), np.uintp(len(values) - 1))]


@body_of(votes.add_at)
def _add_at(out: Array, places: Array, values: Array) -> None:
    for i in range(min(len(places), len(values))):
        out[min(np.uintp(places[i]), np.uintp(len(out) - 1))] += values[i]
