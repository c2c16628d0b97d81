"""Giving each row a label."""

from collections.abc import Iterator, Sequence

import numpy as np

from charrnn.backends.backend import NUMPY
from charrnn.backends.workers import Workers, single_threaded, split
from charrnn.bag.bag import Bag, Scores, Summary, scores_of
from charrnn.inference.calibration import FEWEST_LINES, Calibration, bayes
from charrnn.inference.close_calls import CloseCalls, network_leads, settle
from charrnn.inference.passes import READ_ROWS
from charrnn.inference.predictions import KEPT_PROBABILITIES, Answers, Predictions
from charrnn.inference.predictor import Predictor
from charrnn.inference.scoring import Scorer
from charrnn.system.arrays import Array
from charrnn.system.errors import CheckpointError, UsageError
from charrnn.system.limits import core_count
from charrnn.text.reading import Reader
from charrnn.text.rows import Row

TEXTS_WORTH_A_THREAD = 200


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
