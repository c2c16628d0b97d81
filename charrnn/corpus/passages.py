"""Finding the passages that two texts share, by hashes of their windows.

A *window* is any 32 characters in a row. Every window of the shorter text is hashed, but only those
of the longer text that start at 0, 32, 64 and so on. A passage that both have then shows as a chain
of matches, which move on at the same pace in both. A changed word leaves only a small gap in it.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from charrnn.corpus.spans import Spans
from charrnn.corpus.vocabulary import Vocabulary, code_points
from charrnn.system.arrays import Array

WINDOW = 32
SHORTEST_PASSAGE = 256  # characters. Texts share shorter ones by chance, as formulas or sayings.
WIDEST_GAP = 3 * WINDOW  # between two matches in one passage
BLOCK = WINDOW << 12  # So many characters are hashed at a time, which keeps them in cache.
FACTORS = np.full(WINDOW, 0x9E3779B97F4A7C15, np.uint64).cumprod()

Range = tuple[int, int]  # where a passage starts, and where it stops


class Shared(NamedTuple):
    """The places of the same passages in two texts."""

    in_text: list[Range]
    in_pieces: list[Range]


def window_hashes(ids: Array, vocabulary: Vocabulary, stride: int = 1) -> Array:
    """Hash the windows that start at every `stride`th place. A line break counts as a space."""
    if len(ids) < WINDOW:
        return np.zeros(0, np.uint64)
    codes = code_points("\0" + vocabulary.characters.replace("\n", " ")).astype(np.uint64)
    return sliding_window_view(codes.take(ids), WINDOW)[::stride] @ FACTORS


def shared_passages(
    text: Array, pieces: Spans, vocabulary: Vocabulary, with_patterns: bool
) -> Shared:
    """Find where `text` has passages of the `pieces`, which lie end to end in `pieces.ids`.

    What comes twice in one piece is a *pattern* of that text, and counts only `with_patterns`.
    """
    hashes = window_hashes(pieces.ids, vocabulary)
    known, places = np.unique(hashes, return_index=True)
    if not with_patterns:
        is_kept = ~np.isin(known, _patterns(hashes, pieces.starts))
        known, places = known[is_kept], places[is_kept]
    here, numbers = _matches(text, known, vocabulary)
    there = places[numbers]

    keeps_pace = np.abs(np.diff(there) - np.diff(here)) <= WINDOW
    in_text, is_chained = _chains(here, _shortest(there, pieces), keeps_pace)
    if not in_text:
        return Shared([], [])
    # Several pieces may have the same passage.
    there = np.flatnonzero(np.isin(hashes, known[numbers[is_chained]]))
    in_pieces, _ = _chains(there, _shortest(there, pieces))
    return Shared(in_text, in_pieces)


def _shortest(places: Array, pieces: Spans) -> Array:
    """The least length of a passage at each of these places. A whole piece is long enough."""
    owners = pieces.starts.searchsorted(places, "right") - 1
    return np.minimum(pieces.lengths[owners], SHORTEST_PASSAGE)


def _patterns(hashes: Array, starts: Array) -> Array:
    """Returns the hashes that come twice in one piece."""
    places = hashes.argsort(kind="stable")
    rising, pieces = hashes[places], starts.searchsorted(places, "right")
    return rising[1:][(rising[1:] == rising[:-1]) & (pieces[1:] == pieces[:-1])]


def _matches(text: Array, known: Array, vocabulary: Vocabulary) -> tuple[Array, Array]:
    """The places in `text` of windows that are `known`, and the index of each in that."""
    # Most windows are ruled out by the first bits of their hash, which is quicker than a search.
    bits = len(known).bit_length() + 4
    may_be_known = np.zeros(1 << bits, bool)
    may_be_known[(known >> (64 - bits)).astype(np.intp)] = True

    places, numbers = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)]
    for start in range(0, len(text), BLOCK):
        hashes = window_hashes(text[start : start + BLOCK], vocabulary, WINDOW)
        candidates = np.flatnonzero(may_be_known[(hashes >> (64 - bits)).astype(np.intp)])
        found = known.searchsorted(hashes[candidates]).clip(max=len(known) - 1)
        is_match = known[found] == hashes[candidates]
        places.append(start + WINDOW * candidates[is_match])
        numbers.append(found[is_match])
    return np.concatenate(places), np.concatenate(numbers)


def _chains(
    places: Array, shortest: Array, may_link: Array | bool = True
) -> tuple[list[Range], Array]:
    """Join near matches into passages. Also returns whether each match is in one.

    A passage may reach up to a window beyond its first and last match, so its range does too.
    """
    if not len(places):
        return [], np.zeros(0, bool)
    is_linked = (np.diff(places) <= WIDEST_GAP) & may_link
    firsts = np.flatnonzero(np.append(True, ~is_linked))
    sizes = np.diff(firsts, append=len(places))
    starts, stops = places[firsts] - WINDOW, places[firsts + sizes - 1] + 2 * WINDOW
    is_long = stops - starts >= shortest[firsts]
    ranges = zip(starts[is_long].clip(0).tolist(), stops[is_long].tolist(), strict=True)
    return list(ranges), is_long.repeat(sizes)
