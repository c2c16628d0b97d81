"""An interpolated Kneser-Ney model is the baseline of every run, and it writes imitations.

Say that "th" was followed 7 times by "e" and 3 times by "a", and that the discount is 0.5.
Then "e" keeps 6.5 of the 10, and "a" keeps 2.5. The 1 that is left is divided among all characters,
as the shorter context "h" would divide it. That is called backing off.

A shorter context matters only where the longer one is new. So below the full ORDER, the count of an
n-gram is the number of different characters that came before it.
"""

from collections.abc import Callable

import numpy as np

from charrnn.engine.backends.primitives import follow
from charrnn.engine.ngrams.counting import count_ngrams
from charrnn.engine.ngrams.numbering import SYMBOL
from charrnn.system.arrays import Array

ORDER = 6
PADDING = SYMBOL  # It may stand before a text, as context. It is never predicted.


def one_discount(counts: Array, length: int) -> Array:
    """Every count has the same discount (Ney, Essen and Kneser, 1994), for the baseline."""
    once, twice = (np.count_nonzero(counts == n) for n in (1, 2))
    return np.where(counts > 0, (once + 1) / (once + 2 * twice + 2), 0)


def three_discounts(counts: Array, length: int) -> Array:
    """Counts of 1, of 2 and of more each have a discount (Chen and Goodman, 1998), for imitation.

    Single characters have none, so a character that the text lacks is never written.
    """
    if length == 1:
        return np.zeros(len(counts))
    once, twice, thrice, four = (np.count_nonzero(counts == n) + 1 for n in (1, 2, 3, 4))
    y = once / (once + 2 * twice)
    by_count = np.clip([y, 2 - 3 * y * thrice / twice, 3 - 4 * y * four / thrice], y, None)
    return np.where(counts > 0, by_count[np.minimum(counts, 3).astype(int) - 1], 0)


class KneserNey:
    def __init__(self, ids: Array, discounts: Callable[[Array, int], Array]) -> None:
        self._ngrams = ngrams = count_ngrams(ids, ORDER * len(ids), ORDER, least=1)

        # 1. Count the different characters before each n-gram. The start of the text is one.
        counts = np.maximum(np.bincount(ngrams.suffixes[:, 1], minlength=len(ngrams.keys)), 1.0)
        longest = ngrams.levels()[-1]
        counts[longest] = ngrams.counts[longest]
        counts[ngrams.keys & SYMBOL == PADDING] = 0
        totals = np.append(0, counts.cumsum())[ngrams.firsts]
        self._totals = np.maximum(np.diff(totals), 1)  # for each context

        # 2. Take off the discounts.
        for length, level in enumerate(ngrams.levels(), 1):
            counts[level] -= discounts(counts[level], length)

        # 3. Lay what is kept end to end. N-gram n keeps edges[n + 1] − edges[n], and those with one
        # context lie side by side, so that a random point between two edges draws one of them.
        self._edges = np.append(0, counts.cumsum())
        self._shares_kept = np.diff(self._edges[ngrams.firsts]) / self._totals

    def probabilities(self, ids: Array, symbols: int) -> Array:
        """Returns the probability of each id after those before it."""
        p = np.full(len(ids), 1 / symbols)
        places, contexts = np.arange(len(ids)), np.zeros(len(ids), np.int64)
        for _ in range(ORDER):  # From the empty context, up to the longest that the text had.
            found = self._ngrams.longer(contexts, ids[places])
            is_known = found > 0
            kept = np.where(is_known, self._edges[found + 1] - self._edges[found], 0)
            backed_off = (1 - self._shares_kept[contexts]) * p[places]
            p[places] = kept / self._totals[contexts] + backed_off
            goes_on = is_known & (places + 1 < len(ids))
            places, contexts = places[goes_on] + 1, found[goes_on]
        return p

    def write(self, rows: int, length: int, random: np.random.Generator) -> Array:
        """Draw new texts (rows, length) from the model."""
        keys, _, firsts, suffixes = self._ngrams
        ids, contexts = np.empty((length, rows), np.intp), np.zeros(rows, np.intp)
        for t in range(length):
            choices = suffixes[contexts]  # Each row backs off through these until one is used.
            is_used = random.random(choices.shape) < self._shares_kept[choices]
            chosen = choices[np.arange(rows), is_used.argmax(axis=1)]
            edge = random.uniform(self._edges[firsts[chosen]], self._edges[firsts[chosen + 1]])
            ids[t] = keys[self._edges.searchsorted(edge, "right") - 1] & SYMBOL
            follow(keys, firsts, suffixes, ids[t], contexts)
        return ids.T
