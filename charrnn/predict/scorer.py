"""The loss of a model on a text."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from charrnn.corpus.corpus import Corpus
from charrnn.corpus.spans import Spans
from charrnn.engine.batch import UNKNOWN, UNKNOWN_COST, Batch
from charrnn.engine.network.loss import require_finite, surprise
from charrnn.engine.network.network import Activations
from charrnn.engine.network.state import State
from charrnn.predict import segments
from charrnn.predict.bayes import bayes
from charrnn.predict.passes import read_spans
from charrnn.predict.predictor import POSITIONS, Predictor
from charrnn.predict.shortlist import shortlist
from charrnn.system.arrays import Array
from charrnn.system.words import loss_keys

MAX_SPANS = 200_000  # scored in one go. Each text is at most one span for every label.
CHARACTERS, UNKNOWNS, NATS = range(3)  # the places in a tally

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
    """`score_lines` sets it: how many in 100 held-out lines of about this length scored better."""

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
        return loss_keys(self.loss)["bits_per_char"]

    @property
    def perplexity(self) -> float | None:
        return loss_keys(self.loss)["perplexity"]


class Scorer:
    """A *tally* is the characters, unknown characters and nats of a text, as an array of three."""

    time_steps = POSITIONS  # in one pass through running text
    may_cut = True  # a long text into segments

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self._options = predictor, predictor.options
        self._encode = predictor.tokenizer.vocabulary.encode

    def text(self, chunks: Iterable[str], window: int | None = None) -> Score:
        """One whole file of running text, as `Reader.chunks` gives it, in constant memory."""
        predictor = self.predictor
        total, state = Score(), predictor.network.zero_state(1)
        ids = self._encode("")  # the last character scored, then those still to score
        may_cut = self.may_cut and not window
        for chunk in itertools.chain(self._options.running(chunks), [""]):
            ids = np.append(ids, self._encode(chunk))
            if chunk and not total.characters:
                total = total_of(self.first_characters(ids[:1]))
            # Only the end of the text, "", gets a short pass. So the chunks' sizes do not matter.
            while may_cut and len(ids) > (segments.LONGEST if chunk else segments.SHORTEST):
                nats, state = segments.read_in_segments(predictor, ids, state)
                batch = Spans.of([ids[: len(nats) + 1]]).batch(0, len(nats))
                may_cut = 2 * len(nats) > min(len(ids), segments.LONGEST)  # It has paid off.
                total, ids = total + total_of(tallied(batch, nats[:, None])), ids[len(nats) :]
            if may_cut and chunk:
                continue
            while len(ids) > (self.time_steps if chunk else 1):
                count = min(len(ids) - 1, self.time_steps)
                if window and total.characters % window == 0:
                    state = predictor.network.zero_state(1)
                    windows = (len(ids) - 1) // window
                    if windows:  # Whole ones can run side by side.
                        starts = np.arange(windows) * window
                        total += total_of(self.spans(Spans(ids, starts, np.full(windows, window))))
                        ids = ids[windows * window :]
                        continue
                if window:
                    count = min(count, window - total.characters % window)
                tallies, state = self.one_row(Spans.of([ids[: count + 1]]).batch(0, count), state)
                total, ids = total + total_of(tallies), ids[count:]
        return total

    def examples(self, texts: Sequence[str], labels: Sequence[str | None]) -> Array:
        """A tally for each text, which has been through the text options, under its label.

        One with no label gets Σ P(label) P(text | label), over the labels of its shortlist.
        """
        predictor, tallies = self.predictor, np.empty((len(texts), 3))
        ids = {label: predictor.tokenizer.label_id(label) for label in dict.fromkeys(labels)}
        if known := [row for row, label in enumerate(labels) if label is not None]:
            own = np.array([ids[labels[row]] for row in known])
            tallies[known] = self.spans(self._as_spans([texts[row] for row in known], own))
        others = [row for row, label in enumerate(labels) if label is None]
        size = MAX_SPANS // max(10, len(predictor.prior))
        for part in (others[start : start + size] for start in range(0, len(others), size)):
            some = [texts[row] for row in part]
            likely = shortlist(predictor.saved, some)
            by_label = self.under_labels(some, likely)
            tallies[part] = by_label[:, 0]
            tallies[part, NATS] = bayes(by_label[:, :, NATS], predictor.prior[likely])[1]
        return tallies

    def under_labels(self, texts: Sequence[str], labels: Array) -> Array:
        """A tally for each text under each label in its row of `labels`: (text, label, 3)."""
        spans = self._as_spans(texts)
        tallies = self.spans(spans.under_each(labels))
        if not self._options.boundary:
            tallies += self.first_characters(spans.ids[spans.starts])
        return tallies.reshape(*labels.shape, 3)

    def held_out(self, corpus: Corpus, part: int = 0, parts: int = 1) -> Score:
        """One of several parts of a corpus's held-out text. Their scores add up to the whole."""
        spans, mine = corpus.held_out, slice(part, None, parts)
        if not corpus.is_running:
            return total_of(self.spans(spans[mine]))
        segment = int(np.clip(spans.lengths.sum() // SEGMENT_ROWS, 4 * CONTEXT, SEGMENT))
        cuts = []
        for start, length in zip(spans.starts, spans.lengths, strict=True):
            for at in range(0, length, segment):
                skip = min(at, CONTEXT)
                cuts.append((start + at - skip, min(segment, length - at) + skip, skip, start))
        starts, lengths, skips, origins = np.array(cuts[mine], np.intp).reshape(-1, 4).T
        rest = total_of(self.spans(Spans(spans.ids, starts, lengths, origins=origins, skips=skips)))
        return rest + total_of(self.first_characters(spans.ids[spans.starts[mine]]))

    def _as_spans(self, texts: Sequence[str], labels: Array | None = None) -> Spans:
        mark = self._options.boundary
        if not mark:
            return Spans.of(list(map(self._encode, texts)))
        ids = self._encode(mark.join(["", *texts, ""]))
        return Spans.between(ids, ids[0], labels)

    def first_characters(self, ids: Array) -> Array:
        """A tally for each id as the first character of a running text."""
        logits = self.predictor.logits_after(self.predictor.read("", None))[0].astype(float)
        nats = np.where(ids == UNKNOWN, UNKNOWN_COST, np.logaddexp.reduce(logits) - logits[ids])
        return np.stack([np.ones(len(ids)), ids == UNKNOWN, nats], axis=1)

    def spans(self, spans: Spans) -> Array:
        """A tally for each span."""
        tallies = np.zeros((len(spans), 3))

        def add(rows: Array, _: int, batch: Batch, forward: Activations) -> None:
            tallies[rows] += self._tallies(batch, forward)

        read_spans(self.predictor, spans, add)
        return tallies

    def one_row(self, batch: Batch, state: State) -> tuple[Array, State]:
        """Returns its tally and its next state. It runs on a worker, so that Ctrl-C is noticed."""
        predictor = self.predictor
        read = functools.partial(predictor.network.forward, batch.inputs, state)
        [forward] = predictor.workers.map(read, predictor.scratch[:1])
        return self._tallies(batch, forward), forward.state

    def _tallies(self, batch: Batch, forward: Activations) -> Array:
        nats = surprise(self.predictor.network.backend, forward.logits, batch.targets.ravel())
        return tallied(batch, nats.reshape(batch.real.shape))


def tallied(batch: Batch, nats: Array) -> Array:
    """A tally for each row, from the loss at each position."""
    require_finite(nats[batch.real])
    columns = batch.real, batch.targets == UNKNOWN, nats
    return np.stack([np.sum(x, axis=0, where=batch.real) for x in columns], axis=1)


def total_of(tallies: Array) -> Score:
    characters, unknown, nats = tallies.sum(axis=0)
    return Score(int(characters), int(unknown), float(nats))
