"""More text for a small corpus: passages that an n-gram model writes in imitation of it.

A net that reads a few pages many times learns them by heart. Each imitation is new, and strays from
the pages about as often as more of the real text would. The net stays a plain cell.
"""

import functools

import numpy as np

from charrnn.ngrams.counting import evenly_cut
from charrnn.ngrams.kneser_ney import KneserNey, three_discounts
from charrnn.system.arrays import Array
from charrnn.text.batches import Batches, RunningBatches
from charrnn.text.spans import Batch

MOST_COUNTED, BLOCKS = 1_000_000, 1024
PASSAGE, PASSAGES = 256, 512  # characters in one, and the fewest that are written at a time
IMITATION = 5  # Keeps these random numbers apart from others that come from one seed.


class ImitatingBatches:
    """Running text, of which a fraction is imitation. An epoch has as many steps as without it."""

    def __init__(self, real: Batches, ids: Array, fraction: float, seed: int) -> None:
        self.rows, self.longest = real.rows, real.longest
        self.steps_per_epoch = real.steps_per_epoch
        self.characters_per_step = real.characters_per_step
        self._ids, self._fraction, self._seed = ids, fraction, seed
        self._imitator = KneserNey(evenly_cut(ids, MOST_COUNTED, BLOCKS), three_discounts)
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
