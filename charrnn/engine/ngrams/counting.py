"""The commonest n-grams of a text are found one length at a time.

In "abab", the places 0 and 2 start with "a", and 1 and 3 with "b". One character on, 0 and 2 have
"ab", 1 has "ba", and 3 has run off the end. If an n-gram must occur twice, place 1 drops out too:
only a frequent n-gram can begin a longer frequent one.
"""

import numpy as np

from charrnn.engine.backends.primitives import SYMBOL_BITS
from charrnn.engine.ngrams.numbering import EMPTY, SYMBOL, Ngrams, renumbered
from charrnn.system.arrays import Array


def evenly_cut(ids: Array, most: int, blocks: int) -> Array:
    """Returns all of the ids, or evenly spaced blocks that add up to no more than `most`."""
    if len(ids) <= most:
        return ids
    starts = np.linspace(0, len(ids) - most // blocks, blocks).astype(int)
    return np.concatenate([ids[start : start + most // blocks] for start in starts])


def count_ngrams(
    ids: Array, most: int, order: int, least: int, boundary: int | None = None
) -> Ngrams:
    """Returns the `most` commonest n-grams of up to `order` symbols.

    Each must occur at least `least` times. A boundary may only begin an n-gram, so that none
    reaches from one example into the next.
    """
    places: Array = np.arange(len(ids))
    numbers: Array = np.zeros(len(ids), np.int32)  # the number of the n-gram so far at each place
    keys, counts = EMPTY.keys, np.array([len(places)])
    for offset in range(order):
        # 1. Group the places by their n-gram. Those with one prefix stand together already. A
        # stable sort of small numbers keeps them so, and takes linear time.
        is_inside = places + offset < len(ids)
        places, numbers = places[is_inside], numbers[is_inside]
        symbols = ids[offset:].take(places)
        by_symbol = symbols.argsort(kind="stable")
        places, numbers, symbols = (x.take(by_symbol) for x in (places, numbers, symbols))
        is_new = (numbers[1:] != numbers[:-1]) | (symbols[1:] != symbols[:-1])
        starts = np.flatnonzero(np.append(len(places) > 0, is_new))
        found = numbers[starts].astype(np.int64) << SYMBOL_BITS | symbols[starts]
        times = np.diff(starts, append=len(places))

        # 2. Keep the frequent groups. If there are too many in all, the least count rises.
        kept = times >= least
        if offset and boundary is not None:
            kept &= found & SYMBOL != boundary
        all_counts = np.append(counts[1:], times[kept])
        if len(all_counts) > most:
            least = max(least, np.partition(all_counts, -most - 1)[-most - 1] + 1)
            kept &= times >= least
        places, found, times = places[kept.repeat(times)], found[kept], times[kept]

        # 3. Number them in the order of their keys.
        rising = found.argsort()
        numbers = (len(keys) + rising.argsort()).astype(np.int32).repeat(times)
        keys, counts = np.append(keys, found[rising]), np.append(counts, times[rising])

    kept = counts >= least  # Shorter ones may have been kept before the least count rose.
    kept[0] = True
    return Ngrams.of(renumbered(keys[kept], kept.cumsum() - 1), counts[kept])
