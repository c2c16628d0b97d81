"""Giving each text its label.

The recurrent network plays no part. A model with labels also has a *bag of n-grams*: a linear
classifier of the runs of 1 to 5 characters in a text.

    predict/bag_features.py   turns a text into a vector, with a value for each of its n-grams
    predict/bag_logits.py     multiplies that by the bag's weights
    this file                 turns the logits into probabilities

`from_corpus.py`, `fitting.py`, `importance.py` and `learners.py` find those weights in training.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from charrnn.checkpoint.bag import Bag
from charrnn.checkpoint.calibration import Calibration
from charrnn.engine.backends.backend import NUMPY
from charrnn.engine.backends.workers import Workers, divide, single_threaded
from charrnn.files.reading import LABEL_FLAGS, Reader
from charrnn.files.rows import Row
from charrnn.files.whole_files import files_together
from charrnn.jobs.classify.explaining import reasons
from charrnn.jobs.classify.predictions import Predictions
from charrnn.predict.bag_features import Features
from charrnn.predict.bag_logits import BagOutput, bag_output
from charrnn.predict.bayes import bayes
from charrnn.predict.passes import READ_ROWS
from charrnn.predict.predictor import Predictor
from charrnn.predict.scorer import NATS, Scorer
from charrnn.system.arrays import Array
from charrnn.system.errors import CheckpointError, UsageError
from charrnn.system.limits import core_count

TEXTS_WORTH_A_THREAD = 200
MOST_TEXTS, MOST_PROBABILITIES = 20_000, 400_000  # in one group, which bounds the memory
FEWEST_FOR_UNSURE = 20  # --unsure needs so many held-out examples.


def classify(labeller: "Labeller", texts: Sequence[str | None]) -> Iterator[Predictions]:
    """Yield the answers for these texts in order, in groups that fit in memory."""
    size = min(MOST_TEXTS, MOST_PROBABILITIES // len(labeller.predictor.prior))
    for start in range(0, len(texts), size):
        yield labeller.predictions(texts[start : start + size])


def classify_files(
    labeller: "Labeller", paths: Sequence[str], reader: Reader, added: Sequence[str] = ()
) -> Iterator[tuple[list[Row], Predictions]]:
    """Yield groups of rows with their answers, as soon as they are read.

    `added` names the columns that the caller will add, which the files must not have already.
    """
    saved, options = labeller.predictor.saved, labeller.predictor.options
    reader = saved.reader_to_measure(reader)
    groups = reader.all_rows(
        reader.files(paths),
        as_one_table=bool(added),
        records=options.mode == "records" and not saved.is_of_table,
        separator=options.record_separator,
        added=added,
    )
    for rows in files_together(rows for _, rows in groups):
        start = 0
        for predictions in classify(labeller, [row.text for row in rows]):
            yield rows[start : start + len(predictions.texts)], predictions
            start += len(predictions.texts)


def classify_at_once(labeller: "Labeller", texts: Sequence[str]) -> Predictions:
    """All the answers in one group. An empty text gets the share that each label is expected at."""
    parts = list(classify(labeller, texts)) or [labeller.predictions([])]
    probabilities = np.concatenate([part.or_else(labeller.prior) for part in parts])
    is_unsure = np.concatenate([part.is_unsure for part in parts])
    return Predictions(texts, labeller.names, probabilities, is_unsure)


def probabilities_of(predictor: Predictor, texts: Sequence[str]) -> Array:
    """Returns an array (text, label)."""
    return classify_at_once(Labeller(predictor), texts).probabilities


def likeliest_labels(predictor: Predictor, label: str | None, texts: Sequence[str]) -> Array:
    """Returns the id of the label to read each text under: `label`, or else its likeliest."""
    if label is None and predictor.tokenizer.labels:
        return probabilities_of(predictor, texts).argmax(axis=1)
    return np.full(len(texts), predictor.tokenizer.label_id(label) or 0)


class Labeller:
    """A model with labels, and the options of `classify` for it."""

    def __init__(
        self,
        predictor: Predictor,
        prior: str = "counts",
        labels: Sequence[object] = (),
        unsure: float | None = None,
        explain: int | None = None,
    ) -> None:
        tokenizer, bag = predictor.tokenizer, predictor.saved.bag
        if not tokenizer.labels:
            raise UsageError(
                f"This model has no labels to choose among. Train one with {LABEL_FLAGS}."
            )
        self._least_familiarity = -np.inf  # A text with less gets no label.
        if unsure is not None:
            if not bag or len(bag.familiarity) < FEWEST_FOR_UNSURE:
                remedy = "Train it on more examples." if bag else "Train it on, with --init-from."
                raise CheckpointError(
                    f"--unsure needs held-out figures that this model lacks. {remedy}"
                )
            self._least_familiarity = np.percentile(bag.familiarity, unsure, method="weibull")
        chosen = {tokenizer.label_id(str(label)) or 0 for label in labels}
        self._ids = np.array(sorted(chosen or range(len(tokenizer.labels))))  # to choose among
        self.names = np.array(list(tokenizer.labels), object)[self._ids].tolist()
        self.predictor, self._is_uniform, self.explain = predictor, prior == "uniform", explain
        expected = np.ones(len(self._ids)) if self._is_uniform else predictor.prior[self._ids]
        self.prior = expected / expected.sum()
        if explain and not bag:
            raise CheckpointError("--explain needs a bag of n-grams. Train on, with --init-from.")
        if explain and len(self._ids) < 2:
            raise UsageError("--explain sets a label against the next, so it needs two labels.")

    @single_threaded()
    def predictions(self, texts: Sequence[str | None]) -> Predictions:
        """Classify one group of texts. One that comes several times is computed once."""
        examples = self.predictor.options.examples([text or "" for text in texts])
        index_of = {"": 0}  # each distinct example
        places = [index_of.setdefault(example, len(index_of)) for example in examples]
        distinct, bag = list(index_of)[1:], self.predictor.saved.bag

        probabilities = np.full((len(index_of), len(self._ids)), np.nan)
        is_unsure = np.zeros(len(index_of), bool)
        if distinct and bag:
            probabilities[1:], is_unsure[1:] = self._by_bag(bag, distinct)
        elif distinct:
            probabilities[1:] = self._by_network(distinct)
        found = Predictions(texts, self.names, probabilities[places], is_unsure[places])
        return self._explained(found, bag, self.explain) if bag and self.explain else found

    def _explained(self, found: Predictions, bag: Bag, count: int) -> Predictions:
        """A text that has no label gets no reason."""
        rows = np.flatnonzero(~found.is_unlabelled).tolist()
        texts, rivals = [found.texts[row] or "" for row in rows], self._ids[found.order(2)[rows]]
        own = dict(
            zip(rows, reasons(bag, self.predictor.options, texts, rivals, count), strict=True)
        )
        return found._replace(reasons=[own.get(row, []) for row in range(len(found.texts))])

    def _by_bag(self, bag: Bag, texts: list[str]) -> tuple[Array, Array]:
        """Returns the softmax of the bag's logits, and whether each text is unsure."""
        features = Features.in_bag(bag)
        threads = self.predictor.hardware.threads or core_count()
        parts = divide(len(texts), min(threads, len(texts) // TEXTS_WORTH_A_THREAD))
        with Workers(NUMPY, len(parts)) as workers:
            outputs = workers.map(lambda part: bag_output(features, bag.W, texts[part]), parts)
        output = BagOutput.joined(outputs)

        evened = output.evened(bag.counts)
        logits = (evened if self._is_uniform else output).logits[:, self._ids].astype(float)
        probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        familiarity = (evened if bag.is_even else output).familiarity(self._ids)
        return probabilities, familiarity < self._least_familiarity

    def _by_network(self, texts: list[str]) -> Array:
        """An imported or old model has no bag. It reads each text under every label instead."""
        predictor, ids = self.predictor, self._ids
        with predictor.start(sum(map(len, texts)) * len(ids), READ_ROWS):
            tallies = Scorer(predictor).under_labels(texts, np.tile(ids, (len(texts), 1)))
        temperature = (predictor.saved.calibration or Calibration()).temperature
        log_posterior, _ = bayes(tallies[:, :, NATS], self.prior, temperature)
        return np.exp(log_posterior)
