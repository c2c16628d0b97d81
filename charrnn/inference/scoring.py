"""The loss of a model on a text."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from charrnn.backends.backend import Scratch
from charrnn.backends.workers import Workers, split
from charrnn.inference.prefixes import first_logits
from charrnn.network.loss import surprise
from charrnn.network.network import Network, require_finite
from charrnn.network.parameters import Parameters
from charrnn.system.arrays import Array
from charrnn.text.corpus import Corpus
from charrnn.text.spans import Batch, Spans
from charrnn.text.tokenizer import Tokenizer
from charrnn.text.vocabulary import UNKNOWN, UNKNOWN_COST

POSITIONS = 1024  # In one forward pass: few enough for the tape to stay in cache.
MAX_ROWS = 128

# Validation cuts long text into segments that run side by side. Each first reads the characters
# just before it, unscored, which brings the loss to within about 0.001 of one unbroken pass.
SEGMENT, CONTEXT = 2048, 96
SEGMENT_ROWS = 32


@dataclass(frozen=True)
class Score:
    characters: int = 0
    unknown: int = 0
    nats: float = 0.0
    percentile: float | None = None
    """From `score_lines`: how many held-out lines in 100, of about this length, scored better."""

    def __add__(self, other: "Score") -> "Score":
        return Score(
            self.characters + other.characters, self.unknown + other.unknown, self.nats + other.nats
        )

    @property
    def loss(self) -> float | None:
        """Nats a character. This and the two below are None if there were no characters."""
        return self.nats / self.characters if self.characters else None

    @property
    def bits_per_char(self) -> float | None:
        return None if self.loss is None else self.loss / math.log(2)

    @property
    def perplexity(self) -> float | None:
        return None if self.loss is None else math.exp(self.loss) if self.loss < 700 else math.inf


def mixed(nats_by_label: Array, prior: Array) -> Array:
    """−ln Σ P(label) P(text | label), for each row."""
    return -np.logaddexp.reduce(np.log(prior) - nats_by_label, axis=1)


class Scorer:
    def __init__(self, weights: Parameters, tokenizer: Tokenizer, workers: Workers) -> None:
        self._options, self._encode = tokenizer.options, tokenizer.vocabulary.encode
        self._tokenizer = tokenizer
        self._workers, self._network = workers, Network(weights, workers.backend)
        self._scratch = [Scratch(workers.backend) for _ in range(workers.count)]

    def text(self, chunks: Iterable[str], window: int | None = None) -> Score:
        """One whole file of running text, as `Reader.chunks` gives it, in constant memory."""
        return self._running(map(self._encode, self._options.running(chunks)), window)

    def examples(self, texts: list[str], labels: Array | None = None) -> list[Score]:
        return scores_in(self.table(texts, labels), np.full(len(texts), np.nan))

    def table(self, texts: list[str], labels: Array | None = None) -> Array:
        """(characters, unknown, nats) for each text, as if it were a file of its own.

        The texts have been through the text options. Without `labels`, a model that has them takes
        the average probability over all.
        """
        if not self._options.boundary:
            spans = Spans.of(list(map(self._encode, texts)))
            table = self._spans(spans) + self._firsts(spans.ids[spans.starts])
        elif self._tokenizer.labels and labels is None:
            tables = self._under_each_label(texts)
            table = tables[:, 0]
            table[:, 2] = mixed(tables[:, :, 2], self._tokenizer.prior)
        else:
            table = self._spans(self._examples(texts, labels))
        return table

    def nats_by_label(self, texts: list[str]) -> Array:
        """(text, label): −ln P(text | label)."""
        return self._under_each_label(texts)[:, :, 2]

    def _under_each_label(self, texts: list[str]) -> Array:
        count = len(self._tokenizer.labels)
        spans = self._examples(texts).under_each(np.tile(np.arange(count), (len(texts), 1)))
        return self._spans(spans).reshape(len(texts), count, 3)

    def held_out(self, corpus: Corpus, part: int = 0, parts: int = 1) -> Score:
        """One of several parts of a corpus's held-out text. Their scores add up to the whole."""
        spans, mine = corpus.held_out, slice(part, None, parts)
        if corpus.first_is_given:
            return _total(self._spans(spans[mine]))
        segment = int(np.clip(spans.lengths.sum() // SEGMENT_ROWS, 4 * CONTEXT, SEGMENT))
        cuts = [
            (start + at - skip, min(segment, length - at) + skip, skip)
            for start, length in zip(spans.starts, spans.lengths, strict=True)
            for at in range(0, length, segment)
            for skip in [min(at, CONTEXT)]
        ]
        starts, lengths, skips = np.array(cuts[mine], np.intp).reshape(-1, 3).T
        rest = _total(self._spans(Spans(spans.ids, starts, lengths), skips))
        return rest + _total(self._firsts(spans.ids[spans.starts[mine]]))

    def _examples(self, examples: list[str], labels: Array | None = None) -> Spans:
        mark = self._options.boundary or ""
        ids = self._encode(mark.join(["", *examples, ""]))
        return Spans.between(ids, ids[0], labels)

    def _firsts(self, ids: Array) -> Array:
        """A row for each id as the first of a text, where `next` has no prefix to read."""
        [logits] = self._workers.map(partial(first_logits, self._network), [self._tokenizer])
        first = logits.astype(float)
        nats = np.where(ids == UNKNOWN, UNKNOWN_COST, np.logaddexp.reduce(first) - first[ids])
        return np.stack([np.ones(len(ids)), ids == UNKNOWN, nats], axis=1)

    def _running(self, chunks: Iterator[Array], window: int | None) -> Score:
        total, state = Score(), self._network.zero_state(1)
        ids = np.zeros(0, np.uint8)  # The last character scored, then those still to score.
        for chunk in chunks:
            if not len(ids):
                total += _total(self._firsts(chunk[:1]))
            ids = np.concatenate([ids, chunk])
            while len(ids) > 1:
                count = len(ids) - 1
                if window and total.characters % window == 0:
                    state = self._network.zero_state(1)
                    if windows := count // window:  # Whole windows can run side by side.
                        starts = np.arange(windows) * window
                        total += _total(self._spans(Spans(ids, starts, np.full(windows, window))))
                        ids = ids[windows * window :]
                        continue
                count = min(
                    count, POSITIONS, window - total.characters % window if window else count
                )
                job = (Spans.of([ids[: count + 1]]).batch(0, count), state, self._scratch[0])
                [(table, state)] = self._workers.map(lambda job: self._pass(*job), [job])
                total += _total(table)
                ids = ids[count:]
        return total

    def _spans(self, spans: Spans, skips: Array | None = None) -> Array:
        """A row (characters, unknown, nats) for each span, less its first `skips` predictions."""
        table = np.zeros((len(spans), 3))
        unscored = np.zeros(len(spans), np.intp) if skips is None else skips
        longest_first = np.argsort(-spans.lengths, kind="stable")

        def run(thread: int) -> None:
            mine = longest_first[thread :: self._workers.count]
            for group in split(len(mine), -(-len(mine) // MAX_ROWS)):
                rows, first = mine[group], 0
                state = self._network.zero_state(len(rows))
                while not self._workers.abandoned():
                    rows = rows[spans.lengths[rows] > first]  # The shortest, at the end, drop out.
                    if not len(rows):
                        break
                    last = min(first + POSITIONS // len(rows), spans.lengths[rows[0]])
                    batch = spans[rows].batch(first, last)
                    batch.real[np.arange(first, last)[:, None] < unscored[rows]] = False
                    part, state = self._pass(batch, state[:, :, : len(rows)], self._scratch[thread])
                    table[rows] += part
                    first = last

        self._workers.map(run, range(self._workers.count))
        return table

    def _pass(self, batch: Batch, state: Array, scratch: Scratch) -> tuple[Array, Array]:
        logits, state, *_ = self._network.forward(batch.inputs, state, scratch, None, batch.labels)
        nats = surprise(self._network.backend, logits, batch.targets.ravel())
        require_finite(nats[batch.real.ravel()])
        columns = (batch.real, batch.targets == UNKNOWN, nats.reshape(batch.real.shape))
        return np.stack([np.sum(c, axis=0, where=batch.real) for c in columns], axis=1), state


def scores_in(table: Array, percentiles: Array) -> list[Score]:
    """One for each row. A percentile that does not exist is NaN."""
    ranks = [None if math.isnan(rank) else rank for rank in percentiles.tolist()]
    return list(map(Score, *table[:, :2].T.astype(int).tolist(), table[:, 2].tolist(), ranks))


def _total(table: Array) -> Score:
    characters, unknown, nats = table.sum(axis=0)
    return Score(int(characters), int(unknown), float(nats))
