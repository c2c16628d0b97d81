"""More text for a small corpus: passages that an n-gram model writes in imitation of it.

A net that reads a few pages many times learns them by heart. Each imitation is new, and strays from
the pages about as often as more of the real text would. The net stays a plain cell.
"""

import functools

import numpy as np

from charrnn.backends.primitives import follow
from charrnn.network.ngrams import SYMBOL
from charrnn.system.arrays import Array
from charrnn.text.batches import Batches, RunningBatches
from charrnn.text.spans import Batch
from charrnn.training.counting import count_ngrams, evenly_cut

ORDER, MOST_COUNTED = 6, 1_000_000
PASSAGE, PASSAGES = 256, 512  # characters in one, and the fewest that are written at a time
IMITATION = 5  # Keeps these random numbers apart from others that come from one seed.


class Imitator:
    """Interpolated Kneser-Ney, with the three discounts of Chen and Goodman (1998)."""

    def __init__(self, ids: Array) -> None:
        ids = evenly_cut(ids, MOST_COUNTED)
        self._ngrams = ngrams = count_ngrams(ids, ORDER * len(ids), ORDER, least=1)
        # A shorter n-gram counts the distinct characters before it. The text's start is one.
        counts = np.maximum(1, np.bincount(ngrams.suffixes[:, 1], minlength=len(ngrams.keys)))
        longest, counts = ngrams.levels()[-1], counts.astype(float)
        counts[longest] = ngrams.counts[longest]
        weights = counts.copy()
        for level in ngrams.levels()[1:]:
            weights[level] -= _discounts(counts[level])
        self._edges = np.append(0, weights.cumsum())
        totals, kept = (np.diff(np.append(0, x.cumsum())[ngrams.firsts]) for x in (counts, weights))
        self._stays = kept / np.maximum(totals, 1)  # The chance that a context does not back off.

    def write(self, rows: int, length: int, random: np.random.Generator) -> Array:
        keys, _, firsts, suffixes = self._ngrams
        ids, contexts = np.empty((length, rows), np.intp), np.zeros(rows, np.intp)
        for t in range(length):
            choices = suffixes[contexts]
            stays = random.random(choices.shape) < self._stays[choices]
            chosen = choices[np.arange(rows), stays.argmax(axis=1)]
            edge = random.uniform(self._edges[firsts[chosen]], self._edges[firsts[chosen + 1]])
            ids[t] = keys[self._edges.searchsorted(edge, "right") - 1] & SYMBOL
            follow(keys, firsts, suffixes, ids[t], contexts)
        return ids.T


def _discounts(counts: Array) -> Array:
    """What each count gives up, judged by how many n-grams occur 1, 2, 3 and 4 times."""
    _, once, twice, thrice, four = (np.count_nonzero(counts == n) + 1 for n in range(5))
    y = once / (once + 2 * twice)
    by_count = np.clip([y, 2 - 3 * y * thrice / twice, 3 - 4 * y * four / thrice], y, None)
    return by_count[np.minimum(counts, 3).astype(int) - 1]


class ImitatingBatches:
    """Running text, of which a fraction is imitation. An epoch has as many steps as without it."""

    def __init__(self, real: Batches, ids: Array, fraction: float, seed: int) -> None:
        self.rows, self.longest = real.rows, real.longest
        self.steps_per_epoch = real.steps_per_epoch
        self.characters_per_step = real.characters_per_step
        self._ids, self._fraction, self._seed, self._imitator = ids, fraction, seed, Imitator(ids)
        self._passages = max(PASSAGES, self.rows * self.longest // PASSAGE + 1)
        self._steps = (self._passages * PASSAGE - 1) // (self.rows * self.longest)
        self._round = functools.lru_cache(1)(self._plan)

    def _plan(self, number: int) -> RunningBatches:
        random = np.random.default_rng([self._seed, IMITATION, number])
        imitated = round(self._fraction * self._passages)
        count = self._passages - imitated  # The real ones read on from round to round.
        places = (number * count * PASSAGE + np.arange(count * PASSAGE)) % len(self._ids)
        real = self._ids[places].reshape(count, PASSAGE)
        passages = np.concatenate([real, self._imitator.write(imitated, PASSAGE, random)])
        ids = random.permutation(passages).ravel()
        return RunningBatches(ids, self.rows, self.longest, self._seed)

    def at(self, step: int) -> Batch:
        number, index = divmod(step, self._steps)
        return self._round(number).at(index)
