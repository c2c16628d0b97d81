"""Dynamic evaluation (Krause et al., 2018): a copy of the model learns from what it has scored."""

from collections.abc import Iterable, Iterator

from charrnn.backends.workers import Workers
from charrnn.inference.scoring import Score, Scorer
from charrnn.network.network import Network
from charrnn.network.parameters import Parameters
from charrnn.system.arrays import Array
from charrnn.text.spans import Batch, Spans
from charrnn.text.tokenizer import Tokenizer
from charrnn.text.vocabulary import UNKNOWN, UNKNOWN_COST
from charrnn.training.adagrad import Adagrad, trained_sums
from charrnn.training.optimizers import Optimizer
from charrnn.training.parallel import Parallel
from charrnn.training.step import Trainer

EVERY = 32  # characters between updates
RATE = 3e-4
ROW_RATE = 0.05  # for n-gram tables


class AdaptingScorer:
    """What it learns from one text, it keeps for the next."""

    def __init__(self, weights: Parameters, tokenizer: Tokenizer, workers: Workers) -> None:
        backend = workers.backend
        self._weights, self._tokenizer, self._workers = weights.copy(backend), tokenizer, workers
        network = Network(self._weights, backend)
        parallel = Parallel(weights.config, workers)
        adagrad = None
        if tables := self._weights.tables:
            adagrad = Adagrad(tables, workers, trained_sums(tables), ROW_RATE / RATE)
        self._trainer = Trainer(network, Optimizer("rmsprop", network), parallel, adagrad=adagrad)
        self._state, self._steps = network.zero_state(1), 0

    def text(self, chunks: Iterable[str], window: int | None = None) -> Score:
        total = Score()
        for piece in _pieces(self._tokenizer.options.running(chunks), window):
            if not total.characters:
                total = Scorer(self._weights, self._tokenizer, self._workers).text([piece[0]])
                self._state[...] = 0
            if window and total.characters % window == 0:
                self._state[...] = 0
            total += self._learn(piece)
        return total

    def examples(self, texts: list[str], labels: Array | None = None) -> list[Score]:
        mark, scores = self._tokenizer.options.boundary or "", []
        for index, text in enumerate(texts):
            self._state[...], label = 0, None if labels is None else labels[index : index + 1]
            pieces = _pieces([mark + text + mark], None)
            scores.append(sum((self._learn(piece, label) for piece in pieces), Score()))
        return scores

    def _learn(self, piece: str, label: Array | None = None) -> Score:
        """Score all but the first character, with the weights as they are. Only then update."""
        count = len(piece) - 1
        if not count:
            return Score()
        inputs, targets, *_ = Spans.of([self._tokenizer.vocabulary.encode(piece)]).batch(0, count)
        batch = Batch(inputs, targets, real=targets != UNKNOWN, divisor=EVERY, labels=label)
        rate = RATE * (count / EVERY) ** 0.5
        nats = self._trainer.step(batch, self._state, rate, self._steps).nats
        self._steps += 1
        unknown = count - int(batch.real.sum())
        return Score(count, unknown, nats + unknown * UNKNOWN_COST)


def _pieces(chunks: Iterable[str], window: int | None) -> Iterator[str]:
    """Each starts with the last character of the one before, and none crosses a window's end."""
    text, scored = "", 1
    for chunk in chunks:
        text, start = text + chunk, 0
        while True:
            count = min(EVERY, window - scored % window) if window else EVERY
            if start + count >= len(text):
                break
            yield text[start : start + count + 1]
            start, scored = start + count, scored + count
        text = text[start:]
    if text:
        yield text
