"""Dynamic evaluation (Krause et al., 2018): a copy of the model learns from what it has scored."""

import functools

import numpy as np

from charrnn.backends.workers import Workers
from charrnn.inference.passes import first_state
from charrnn.inference.scoring import Score, Scorer
from charrnn.network.state import State
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError
from charrnn.text.reading import Reader
from charrnn.text.spans import Batch, Spans
from charrnn.text.vocabulary import UNKNOWN, UNKNOWN_COST
from charrnn.training.step import Trainer, rehearse_step

EVERY = 32  # characters between updates
RATE = 3e-4
ROW_RATE = 0.05 / RATE  # for n-gram tables, as a multiple of that


class AdaptingScorer(Scorer):
    """What it learns from one text, it keeps for the next. So it reads them one at a time."""

    time_steps = EVERY

    def files(
        self, paths: list[str], reader: Reader, label: str | None, window: int | None
    ) -> Score:
        if self.predictor.tokenizer.labels and label is None and not reader.is_labelled:
            raise UsageError(
                "--adapt must know which label to learn. Give --label or --label-column."
            )
        if not self._options.boundary and (reader.is_table or reader.record_separator):
            raise UsageError("With a model of running text, --adapt reads plain text only.")
        return super().files(paths, reader, label, window)

    def start(self, characters: int, rows: int) -> Workers:
        predictor, rehearse = self.predictor, functools.partial(rehearse_step, "rmsprop")
        # It goes forward and back, and packs the weights again after every few characters.
        backend = predictor.start(6 * characters, 1, rehearse).backend
        workers = Workers(backend, predictor.hardware.threads or 1)
        weights = predictor.saved.weights.copy(backend)
        self._trainer = Trainer(weights, workers, "rmsprop", row_rate=ROW_RATE)
        if self._trainer.adagrad:
            self._trainer.adagrad.assume_trained()
        self._steps = 0
        predictor.run_on(self._trainer.network, workers)
        return workers

    def _firsts(self, ids: Array) -> Array:
        self._trainer.parallel.run_all(self._trainer.network.packing_jobs())
        return super()._firsts(ids)

    def _spans(self, spans: Spans) -> Array:
        tallies = np.zeros((len(spans), 3))
        for row, length in enumerate(spans.lengths):
            span = spans[row : row + 1]
            state = first_state(self._trainer.network, span)
            for first in range(0, length, EVERY):
                part, state = self._one_row(span.batch(first, min(first + EVERY, length)), state)
                tallies[row] += part[0]
        return tallies

    def _one_row(self, batch: Batch, state: State) -> tuple[Array, State]:
        """A step scores the batch with the weights as they are, and only then updates them."""
        count, is_known = len(batch.targets), batch.targets != UNKNOWN
        batch, rate = batch._replace(real=is_known, divisor=EVERY), RATE * (count / EVERY) ** 0.5
        nats, _ = self._trainer.step(batch, state, rate, self._steps)
        self._steps += 1
        unknown = count - is_known.sum()
        return np.array([[count, unknown, nats + unknown * UNKNOWN_COST]]), state
