"""Counting models, scored on the same held-out characters as the network."""

import numpy as np

from charrnn.system.arrays import Array
from charrnn.text.corpus import Corpus
from charrnn.text.vocabulary import UNKNOWN, UNKNOWN_COST

ORDER = 6
MAX_COUNTED = 1_200_000  # Training characters. It bounds the work to about a second and 150 MB.
BLOCKS = 100


def baselines(corpus: Corpus) -> dict[str, float]:
    """The loss of character frequencies, and of an interpolated Kneser-Ney model of ORDER."""
    held_out, train, symbols = corpus.held_out, corpus.train, len(corpus.tokenizer.vocabulary)
    if not len(held_out):
        return {}
    if len(train) > MAX_COUNTED:
        starts = np.linspace(0, len(train) - MAX_COUNTED // BLOCKS, BLOCKS).astype(int)
        train = np.concatenate([train[start : start + MAX_COUNTED // BLOCKS] for start in starts])

    # One array of both texts, so that an n-gram has the same number wherever it stands.
    sizes = held_out.lengths + 1
    firsts = np.cumsum(sizes) - sizes
    test = held_out.ids[np.repeat(held_out.starts - firsts, sizes) + np.arange(sizes.sum())]
    ids = np.concatenate([train, test])
    opens = np.zeros(len(ids), bool)  # True where nothing before a character is known.
    opens[0] = opens[len(train) + firsts] = True
    scored = len(train) + np.flatnonzero(~(opens[len(train) :] & corpus.first_is_given))
    if corpus.tokenizer.options.boundary:
        opens[1:] |= ids[:-1] == corpus.tokenizer.boundary_id

    counts = np.bincount(train, minlength=symbols)[1:] + 1
    probabilities = {
        "unigram": np.insert(counts / counts.sum(), UNKNOWN, 1)[ids[scored]],
        "ngram": _kneser_ney(ids, opens, len(train), scored, symbols),
    }
    unknown = ids[scored] == UNKNOWN
    return {
        name: float(np.where(unknown, UNKNOWN_COST, -np.log(p)).mean())
        for name, p in probabilities.items()
    }


def _kneser_ney(ids: Array, opens: Array, counted: int, scored: Array, symbols: int) -> Array:
    """The probability of each of ids[scored], from the counts in ids[:counted].

    Each order gives up a fixed discount of every count, and divides that among all characters as
    the order below would. The lower orders count the distinct characters that precede an n-gram,
    since they matter only where the longer context is new.
    """
    probabilities = np.full(len(scored), 1 / (symbols - 1))
    grams, contexts, places = _number(np.zeros(len(ids), np.int32), ids, np.arange(len(ids)))
    for order in range(1, ORDER + 1):
        longer = grams, contexts, places
        if order < ORDER:
            before = np.where(opens, 0, np.roll(grams, 1) + 1)
            following = places[~np.roll(opens, -1).take(places)] + 1
            longer = _number(before, ids, np.append(np.flatnonzero(opens), following))
            shortened = np.full(len(longer[1]), -1)
            shortened[longer[0][:counted]] = grams[:counted]
            counts = np.bincount(shortened[shortened >= 0], minlength=len(contexts))
        else:
            counts = np.bincount(grams[:counted], minlength=len(contexts))
        once, twice = (np.count_nonzero(counts == n) for n in (1, 2))
        discount = (once + 1) / (once + 2 * twice + 2)

        here = contexts[grams[scored]]
        total, kinds = (np.bincount(contexts, weights)[here] for weights in (counts, counts > 0))
        mixed = np.maximum(counts[grams[scored]] - discount, 0) + discount * kinds * probabilities
        np.divide(mixed, total, out=probabilities, where=total > 0)
        grams, contexts, places = longer
    return probabilities


def _number(before: Array, ids: Array, places: Array) -> tuple[Array, Array, Array]:
    """A number for the n-gram that ends at each position, and the context of each number.

    In `places`, equal values of `before` stand together. Those returned do so for equal n-grams,
    after a sort that takes only linear time.
    """
    places = places.take(ids.take(places).argsort(kind="stable"))
    contexts, symbols = before.take(places), ids.take(places)
    is_new = np.append(True, (contexts[1:] != contexts[:-1]) | (symbols[1:] != symbols[:-1]))
    numbers = np.empty(len(ids), np.int32)
    numbers[places] = is_new.cumsum(dtype=np.int32) - 1
    return numbers, contexts[is_new], places
