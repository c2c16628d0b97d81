"""Dynamic evaluation (Krause et al., 2018): a copy of the model learns from what it has scored."""

import functools

import numpy as np

from charrnn.corpus.spans import Spans
from charrnn.engine.backends.workers import Workers
from charrnn.engine.batch import UNKNOWN, UNKNOWN_COST, Batch
from charrnn.engine.network.state import State
from charrnn.engine.step import Trainer, rehearse_step
from charrnn.predict.passes import first_state
from charrnn.predict.scorer import Scorer
from charrnn.system.arrays import Array

EVERY = 32  # characters between updates
RATE = 3e-4
NGRAM_RATE = 0.05 / RATE  # for n-gram tables, as a multiple of that


class AdaptingScorer(Scorer):
    """What it learns from one text, it keeps for the next. So it reads them one at a time."""

    time_steps, may_cut = EVERY, False

    def start(self, characters: int) -> Workers:
        """Load a backend, and make the copy of the weights that will learn."""
        predictor, rehearse = self.predictor, functools.partial(rehearse_step, "rmsprop")
        # It goes forward and back, and packs the weights again after every few characters.
        backend = predictor.start(6 * characters, 1, rehearse).backend
        workers = Workers(backend, predictor.hardware.threads or 1)
        weights = predictor.saved.weights.copy(backend)
        self._trainer = Trainer(weights, workers, "rmsprop", ngram_rate=NGRAM_RATE)
        if self._trainer.adagrad:
            self._trainer.adagrad.assume_trained()
        self._steps = 0
        predictor.run_on(self._trainer.network, workers)
        return workers

    def first_characters(self, ids: Array) -> Array:
        self._trainer.parallel.run_all(self._trainer.network.packing_tasks())
        return super().first_characters(ids)

    def spans(self, spans: Spans) -> Array:
        tallies = np.zeros((len(spans), 3))
        for row, length in enumerate(spans.lengths):
            span = spans[row : row + 1]
            state = first_state(self._trainer.network, span)
            for first in range(0, length, EVERY):
                part, state = self.one_row(span.batch(first, min(first + EVERY, length)), state)
                tallies[row] += part[0]
        return tallies

    def one_row(self, batch: Batch, state: State) -> tuple[Array, State]:
        """A step scores the batch with the weights as they are, and only then updates them."""
        count, is_known = len(batch.targets), batch.targets != UNKNOWN
        batch = batch._replace(real=is_known, divisor=EVERY)
        rate = RATE * (count / EVERY) ** 0.5
        nats, _ = self._trainer.step(batch, state, rate, self._steps)
        self._steps += 1
        unknown = count - is_known.sum()
        return np.array([[count, unknown, nats + unknown * UNKNOWN_COST]]), state
