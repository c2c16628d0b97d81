"""Giving each row a label."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from charrnn.backends.backend import NUMPY
from charrnn.backends.workers import Workers, single_threaded, split
from charrnn.bag.bag import Bag, Scores, Summary, scores_of
from charrnn.inference.calibration import FEWEST_LINES, Calibration, bayes
from charrnn.inference.close_calls import CloseCalls, network_leads, settle
from charrnn.inference.passes import READ_ROWS
from charrnn.inference.predictor import Predictor
from charrnn.inference.scoring import Scorer
from charrnn.system.arrays import Array
from charrnn.system.errors import CheckpointError, UsageError
from charrnn.system.limits import core_count
from charrnn.text.reading import Reader
from charrnn.text.rows import Row

# Answers are kept for texts that may come again, up to so many probabilities and characters.
KEPT_PROBABILITIES, KEPT_CHARACTERS = 4_000_000, 20_000_000
TEXTS_WORTH_A_THREAD = 200


class Predictions(NamedTuple):
    """The answers for a group of texts. That for an empty text is NaN."""

    names: Sequence[str]  # the labels that were chosen among
    probabilities: Array  # (text, label)
    is_unsure: Array  # (text,)

    def or_else(self, prior: Array) -> Array:
        """The probabilities, with these for each empty text."""
        return np.where(np.isnan(self.probabilities), prior, self.probabilities)

    def _order(self, top: int | None) -> Array:
        """(text, top): the likeliest labels first. Finding only the best needs no sort."""
        p = self.probabilities
        return p.argmax(axis=1)[:, None] if top == 1 else np.argsort(-p, kind="stable")[:, :top]

    def ranked(self, top: int) -> list[tuple[list[Any], list[Any]]]:
        """The best label of each text and its probability, then the second best, and so on."""
        p, is_empty = self.probabilities, np.isnan(self.probabilities[:, :1])
        order = self._order(top)
        shares = np.where(is_empty, None, np.take_along_axis(p, order, 1))  # type: ignore[call-overload]
        labels = np.array(self.names, object)[order]
        labels[is_empty[:, 0]] = None
        labels[self.is_unsure, 0] = None
        return list(zip(labels.T.tolist(), shares.T.tolist(), strict=True))

    def to_json(self, texts: Sequence[str | None], top: int | None = None) -> list[dict[str, Any]]:
        """A header, whose text is None, is left out."""
        order = self._order(top)
        names = np.array(self.names, object)[order].ravel().tolist()
        shares = np.take_along_axis(self.probabilities, order, 1).ravel().tolist()
        pairs = zip(names, shares, strict=True)  # Flat lists spare the garbage collector.
        by_label = [dict(islice(pairs, order.shape[1])) for _ in texts]
        return [
            {"text": text, "label": label, "probability": p, "probabilities": p and every}
            for text, label, p, every in zip(texts, *self.ranked(1)[0], by_label, strict=True)
            if text is not None
        ]


class Answers:
    """The answers so far, so that a text that comes again is not computed again."""

    def __init__(self, names: Sequence[str], most: int) -> None:
        self.most = most
        self._all = Predictions(names, np.empty((most, len(names))), np.zeros(most, bool))
        self._all.probabilities[0] = np.nan
        self._forget()

    def _forget(self) -> None:
        self._rows, self._characters = {"": 0}, 0

    def for_all(
        self, texts: list[str], compute: Callable[[list[str]], tuple[Array, Array | bool]]
    ) -> Predictions:
        if len(self._rows) + len(texts) > self.most or self._characters > KEPT_CHARACTERS:
            self._forget()
        (names, probabilities, is_unsure), rows = self._all, self._rows
        if new := [text for text in dict.fromkeys(texts) if text not in rows]:
            free = slice(len(rows), len(rows) + len(new))
            probabilities[free], is_unsure[free] = compute(new)
            rows.update(zip(new, range(free.start, free.stop), strict=True))
            self._characters += sum(map(len, new))
        found = np.array([rows[text] for text in texts], np.intp)
        return Predictions(names, probabilities[found], is_unsure[found])


class Labeller:
    """It serves one call of `classify`, with that command's options."""

    def __init__(
        self, predictor: Predictor, prior: str = "counts",
        labels: Sequence[object] = (), unsure: float | None = None,
    ) -> None:  # fmt: skip
        tokenizer, bag = predictor.tokenizer, predictor.saved.bag
        if not tokenizer.labels:
            raise UsageError(
                "This model has no labels to choose among. "
                "Train one with --label-column or --label-by-file."
            )
        if unsure is not None and not (bag and len(bag.held_out.fit) >= FEWEST_LINES):
            remedy = "Train it on more examples." if bag else "Train it on, with --init-from."
            raise CheckpointError(
                f"--unsure needs held-out figures that this model lacks. {remedy}"
            )
        chosen = {tokenizer.label_id(str(label)) or 0 for label in labels}
        self._ids = np.array(sorted(chosen or range(len(tokenizer.labels))))
        self.predictor, every_name = predictor, list(tokenizer.labels)
        self.names = [every_name[label] for label in self._ids]
        self._is_uniform, self._unsure = prior == "uniform", unsure
        self._close_calls = CloseCalls.of(predictor.saved)
        self._temperature = 1.0 if bag else Calibration.of(predictor.saved).temperature
        self._answers = Answers(self.names, KEPT_PROBABILITIES // max(20, len(tokenizer.labels)))

    def texts(self, texts: Sequence[str | None]) -> Iterator[tuple[slice, Predictions]]:
        """Yields parts that fit in memory."""
        example, size = self.predictor.options.example, self._answers.most // 10
        for start in range(0, len(texts), size):
            part = slice(start, start + size)
            examples = [example(text or "") for text in texts[part]]
            yield part, self._answers.for_all(examples, self._computed)

    def files(
        self, paths: Sequence[str], reader: Reader, added: Sequence[str] = ()
    ) -> Iterator[tuple[list[Row], Predictions]]:
        """Groups of rows as soon as they are read. They may get `added` columns."""
        options = self.predictor.options
        by_record = options.mode == "records" and not self.predictor.is_of_table
        files, separator = reader.files(paths), options.record_separator
        for _, rows in reader.all_rows(files, bool(added), by_record, separator, added):
            for part, predictions in self.texts([row.text for row in rows]):
                yield rows[part], predictions

    @single_threaded()
    def _computed(self, texts: list[str]) -> tuple[Array, Array | bool]:
        """Their probabilities, and whether each is unsure."""
        bag, ids = self.predictor.saved.bag, self._ids
        if not bag:  # It is an imported model, or one from before format 5.
            with self.predictor.start(sum(map(len, texts)) * len(ids), READ_ROWS):
                tallies = Scorer(self.predictor).under_labels(texts, np.tile(ids, (len(texts), 1)))
            prior = np.ones(len(ids)) if self._is_uniform else self.predictor.prior[ids]
            return np.exp(bayes(tallies[:, :, 2], prior, self._temperature)[0]), False

        scores, is_unsure = self._scores(bag, texts), False
        if self._unsure is not None:
            least = np.percentile(bag.held_out.fit, self._unsure, method="weibull")
            is_unsure = scores.summary(ids).fit < least
        if self._is_uniform:
            scores = scores._replace(logits=scores.logits - np.log(bag.counts))
        logits = scores.logits[:, ids].astype(float)
        probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        if self._close_calls.lead and len(ids) > 1:
            self._settle(probabilities, texts, scores.summary(ids))
        return probabilities, is_unsure

    def _settle(self, probabilities: Array, texts: list[str], summary: Summary) -> None:
        if len(calls := self._close_calls.among(texts, summary.lead)):
            close, pairs = [texts[place] for place in calls.tolist()], summary.pairs(calls)
            with self.predictor.start(2 * sum(map(len, close)), READ_ROWS):
                second_opinion = network_leads(Scorer(self.predictor), close, self._ids[pairs])
            leads = summary.lead[calls] + self._close_calls.weight * second_opinion
            settle(probabilities, calls, pairs, leads)

    def _scores(self, bag: Bag, texts: list[str]) -> Scores:
        threads = self.predictor.hardware.threads or core_count()
        parts = split(len(texts), min(threads, len(texts) // TEXTS_WORTH_A_THREAD))
        with Workers(NUMPY, len(parts)) as workers:
            scores = workers.map(lambda part: scores_of(bag.features, bag.W, texts[part]), parts)
        return Scores.joined(scores)


def likeliest_labels(predictor: Predictor, texts: Sequence[str], label: str | None) -> Array:
    """The id of the label to read each text under: `label`, or else that which `classify` gives."""
    labels = np.full(len(texts), predictor.tokenizer.label_id(label) or 0)
    if label is None and predictor.tokenizer.labels:
        for part, predictions in Labeller(predictor).texts(texts):
            labels[part] = predictions.or_else(predictor.prior).argmax(axis=1)
    return labels
