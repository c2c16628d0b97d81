"""Choosing the n-grams that get rows, by counting them in the training text."""

import numpy as np

from charrnn.backends.primitives import SYMBOL_BITS
from charrnn.network.ngrams import EMPTY, SYMBOL, Ngrams, Tables
from charrnn.system.arrays import Array
from charrnn.text.corpus import Corpus
from charrnn.text.vocabulary import UNKNOWN

LEAST = 5  # occurrences. The row of a rarer n-gram would only memorise.
COUNTED_FOR_A_ROW = 10  # characters. Of a longer text, evenly spaced blocks are counted.
LEAST_COUNTED, BLOCKS = 500_000, 1024


def new_tables(
    corpus: Corpus, most: int, order: int, width: int, base: Tables | None = None
) -> Tables:
    """Zero rows for the `most` commonest n-grams, added to those of a model to fine-tune."""
    ids = evenly_cut(corpus.train, max(LEAST_COUNTED, COUNTED_FOR_A_ROW * most))
    ngrams = count_ngrams(ids, most, order, LEAST, corpus.tokenizer.boundary_id)
    ngrams = ngrams._replace(counts=ngrams.counts * np.float32(len(corpus.train) / len(ids)))
    if base:
        ngrams, places = _union(base.ngrams, ngrams)
    rows = np.zeros((len(ngrams.keys), width), np.float32)
    if base:
        rows[places] = base.rows
    return Tables(ngrams, rows)


def evenly_cut(ids: Array, most: int) -> Array:
    """All of them, or evenly spaced blocks that add up to no more than `most`."""
    if len(ids) <= most:
        return ids
    starts = np.linspace(0, len(ids) - most // BLOCKS, BLOCKS).astype(int)
    return np.concatenate([ids[start : start + most // BLOCKS] for start in starts])


def count_ngrams(
    ids: Array, most: int, order: int, least: int, boundary: int | None = None
) -> Ngrams:
    """One length at a time, since only a frequent n-gram can begin a longer frequent one.

    A boundary may only begin an n-gram, so that none reaches from one example into the next.
    """
    places: Array = np.arange(len(ids))
    numbers: Array = np.zeros(len(ids), np.int32)
    ids = np.append(ids, np.full(order, UNKNOWN, ids.dtype))
    keys, counts = EMPTY.keys, np.array([len(places)])
    for offset in range(order):
        # Places with one prefix stand together. A stable sort of small numbers keeps them so, and
        # takes linear time.
        symbols = ids[offset:].take(places)
        by_symbol = symbols.argsort(kind="stable")
        places, numbers, symbols = (x.take(by_symbol) for x in (places, numbers, symbols))
        is_new = (numbers[1:] != numbers[:-1]) | (symbols[1:] != symbols[:-1])
        starts = np.flatnonzero(np.append(len(places) > 0, is_new))
        found = numbers[starts].astype(np.int64) << SYMBOL_BITS | symbols[starts]
        times = np.diff(starts, append=len(places))
        kept = (times >= least) & (found & SYMBOL != UNKNOWN)
        if offset and boundary is not None:
            kept &= found & SYMBOL != boundary
        pool = np.append(counts[1:], times[kept])
        if len(pool) > most:
            least = max(least, np.partition(pool, -most - 1)[-most - 1] + 1)
            kept &= times >= least
        places, found, times = places[kept.repeat(times)], found[kept], times[kept]
        rising = found.argsort()
        numbers = (len(keys) + rising.argsort()).astype(np.int32).repeat(times)
        keys, counts = np.append(keys, found[rising]), np.append(counts, times[rising])
    kept = counts >= least
    kept[0] = True
    return Ngrams.of(_renumbered(keys[kept], kept.cumsum() - 1), counts[kept])


def _union(old: Ngrams, new: Ngrams) -> tuple[Ngrams, Array]:
    """Both sets, with their counts added, and the number there of each of `old`."""
    keys, sets = EMPTY.keys, [(ngrams, np.zeros_like(ngrams.keys)) for ngrams in (old, new)]
    for length in range(max(len(old.levels()), len(new.levels()))):
        parts = [
            (places, level, _renumbered(ngrams.keys[level], places))
            for ngrams, places in sets
            for level in ngrams.levels()[length : length + 1]
        ]
        keys = np.append(keys, np.unique(np.concatenate([part for _, _, part in parts])))
        for places, level, part in parts:
            places[level] = keys.searchsorted(part)
    counts = np.zeros(len(keys))
    for ngrams, places in sets:
        counts[places] += ngrams.counts
    return Ngrams.of(keys, counts), sets[0][1]


def _renumbered(keys: Array, numbers: Array) -> Array:
    return numbers[keys >> SYMBOL_BITS] << SYMBOL_BITS | keys & SYMBOL
