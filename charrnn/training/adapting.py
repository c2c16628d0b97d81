"""Dynamic evaluation (Krause et al., 2018): a copy of the model learns from what it has scored."""

from collections.abc import Iterable, Iterator

import numpy as np

from charrnn.backends.workers import Workers
from charrnn.inference.scoring import Score, Scorer
from charrnn.model.model import Model
from charrnn.text.spans import Batch, Spans
from charrnn.text.vocabulary import UNKNOWN, UNKNOWN_COST
from charrnn.training.optimizers import RMSPROP
from charrnn.training.step import Method, Stepper

EVERY = 32  # characters between updates
RATE = 3e-4


class AdaptingScorer:
    """What it learns from one text, it keeps for the next."""

    def __init__(self, model: Model, workers: Workers) -> None:
        self._model = Model(model.weights.copy(), model.vocabulary, model.text)
        self._workers, self._steps = workers, 0
        self._stepper = Stepper(self._model.weights, Method(RMSPROP), workers)
        self._moments = np.zeros((1, model.config.count()), model.weights.flat.dtype)
        self._state = self._zero_state()

    def text(self, chunks: Iterable[str], window: int | None = None) -> Score:
        total = Score()
        if mark := self._model.text.boundary:
            for examples in self._model.text.examples(chunks):
                for example in examples:
                    self._state = self._zero_state()
                    total += sum(map(self._learn, _pieces([mark + example + mark], None)), Score())
            return total
        for piece in _pieces(self._model.text.running(chunks), window):
            if not total.characters:
                total = Scorer(self._model, self._workers).text([piece[0]])
                self._state = self._zero_state()
            if window and total.characters % window == 0:
                self._state = self._zero_state()
            total += self._learn(piece)
        return total

    def _zero_state(self) -> np.ndarray:
        return np.zeros(self._model.config.state_shape(1), self._model.weights.flat.dtype)

    def _learn(self, piece: str) -> Score:
        """Score all but the first character, with the weights as they are. Only then update."""
        count = len(piece) - 1
        if not count:
            return Score()
        inputs, targets, _ = Spans.of([self._model.vocabulary.encode(piece)]).batch(0, count)
        batch = Batch(inputs, targets, real=targets != UNKNOWN)
        gradient = self._stepper.gradient(batch, self._state, self._steps, EVERY)
        self._stepper.update(gradient, self._moments, RATE * (count / EVERY) ** 0.5, self._steps)
        self._state, self._steps = gradient.state, self._steps + 1
        unknown = count - int(batch.real.sum())
        return Score(count, unknown, gradient.nats + unknown * UNKNOWN_COST)


def _pieces(chunks: Iterable[str], window: int | None) -> Iterator[str]:
    """Each starts with the last character of the one before, and none crosses a window's end."""
    text, scored = "", 1
    for chunk in chunks:
        text, start = text + chunk, 0
        while start + (count := min(EVERY, window - scored % window if window else EVERY)) < len(
            text
        ):
            yield text[start : start + count + 1]
            start, scored = start + count, scored + count
        text = text[start:]
    if text:
        yield text
