"""A small corpus is extended with passages that an n-gram model writes in imitation of it.

A net that reads a few pages many times learns them by heart. Each imitation is new, and strays from
the pages about as often as more of the real text would. The net stays a plain cell.
"""

import functools

import numpy as np

from charrnn.corpus.batches import Batches, FileBatches, RunningBatches
from charrnn.corpus.corpus import Corpus
from charrnn.engine.batch import Batch
from charrnn.engine.ngrams.counting import evenly_cut
from charrnn.engine.ngrams.kneser_ney import KneserNey, three_discounts

MOST_COUNTED, BLOCKS = 1_000_000, 1024
PASSAGE = 256  # characters
LEAST_PASSAGES = 512  # A round has at least this many. They are all written at one time.
IMITATION = 5  # It keeps these random numbers apart from others that come from one seed.


class ImitatingBatches:
    """A fraction of this running text is imitation. An epoch has as many steps as without it."""

    def __init__(self, real: Batches, corpus: Corpus, fraction: float, seed: int) -> None:
        ids, self._file_starts, self._real = corpus.train, corpus.file_starts, real
        self.rows, self.longest = real.rows, real.longest
        self.steps_per_epoch = real.steps_per_epoch
        self.characters_per_step = real.characters_per_step
        self._ids, self._fraction, self._seed = ids, fraction, seed
        self._imitator = KneserNey(evenly_cut(ids, MOST_COUNTED, BLOCKS), three_discounts)
        self._passages = max(LEAST_PASSAGES, self.rows * self.longest // PASSAGE + 1)
        self._steps_per_round = (self._passages * PASSAGE - 1) // (self.rows * self.longest)
        self._round = functools.lru_cache(1)(self._write_round)

    def _write_round(self, number: int) -> Batches:
        random = np.random.default_rng([self._seed, IMITATION, number])
        imitated = round(self._fraction * self._passages)
        count = self._passages - imitated  # The real ones read on from round to round.
        places = (number * count * PASSAGE + np.arange(count * PASSAGE)) % len(self._ids)
        real = self._ids[places].reshape(count, PASSAGE)
        passages = np.concatenate([real, self._imitator.write(imitated, PASSAGE, random)])
        rows, seq_len, seed = self.rows, self.longest, self._seed
        if not isinstance(self._real, FileBatches):
            return RunningBatches(random.permutation(passages).ravel(), rows, seq_len, seed)
        # To look back, the real passages stay in order. Each imitation is a file of its own.
        starts = [0, *np.flatnonzero(np.isin(places, self._file_starts))]
        starts += range(real.size, passages.size, PASSAGE)
        return FileBatches(passages.ravel(), starts, rows, seq_len, seed, self._real.lookback)

    def at(self, step: int) -> Batch:
        number, index = divmod(step, self._steps_per_round)
        return self._round(number).at(index)
