"""Scoring row by row, with percentiles and filters."""

import functools
import heapq
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from charrnn.checkpoint.calibration import Calibration
from charrnn.engine.backends.workers import single_threaded
from charrnn.files.reading import Reader
from charrnn.files.rows import Row
from charrnn.jobs.score.percentiles import ENOUGH_LINES, FEWEST_LINES, Percentiles
from charrnn.jobs.score.score import require_one_source_of_labels
from charrnn.predict.learned import LearnedText
from charrnn.predict.passes import READ_ROWS
from charrnn.predict.predictor import Predictor
from charrnn.predict.scorer import Score, Scorer
from charrnn.system.errors import CheckpointError, UsageError

CASE_ROWS, CASE_CHARACTERS = 30, 200  # So much is scored again in other letter cases.


class ScoredRow(NamedTuple):
    file: str
    row: Row
    score: Score
    model: str | None  # the one that fits it best
    losses: dict[str, float | None]  # by model


class LineScorer:
    """It scores clean texts, each as if it were a file of its own, with its percentile."""

    def __init__(self, predictor: Predictor, exact_case: bool = False) -> None:
        self.predictor, self.exact_case = predictor, exact_case
        calibration = predictor.saved.calibration or Calibration()
        self.percentiles = functools.cache(functools.partial(Percentiles, calibration))  # by label

    @single_threaded()
    def scores(self, texts: Sequence[str], labels: Sequence[str | None]) -> list[Score]:
        predictor, options = self.predictor, self.predictor.options
        texts = list(map(options.example if options.boundary else options.apply, texts))
        filled = [index for index, text in enumerate(texts) if text]
        own = np.array(labels, object)[filled]
        size = sum(map(len, texts)) * (1 if any(labels) else len(predictor.prior))
        with predictor.start(size, max(1, min(len(texts), READ_ROWS))):
            tallies = Scorer(predictor).examples([texts[index] for index in filled], own.tolist())

        ranks = np.zeros(len(filled))
        for label in set(own):
            lengths, _, nats = tallies[own == label].T
            percentiles = self.percentiles(predictor.tokenizer.label_id(label))
            ranks[own == label] = percentiles.of(lengths, nats / lengths)
        scores = [Score()] * len(texts)
        for index, tally, rank in zip(filled, tallies.tolist(), ranks.tolist(), strict=True):
            length, unknown, nats = tally
            scores[index] = Score(
                int(length), int(unknown), nats, None if math.isnan(rank) else rank
            )
        return scores


def score_rows(
    predictors: Mapping[str, Predictor],
    paths: Sequence[str],
    reader: Reader,
    label: str | None = None,
    above: float | None = None,
    below: float | None = None,
    added: Sequence[str] | None = None,
    exact_case: bool = False,
) -> Iterator[list[ScoredRow]]:
    """Yield groups of rows as soon as they are read, each with the best of the models' scores.

    With `above` or `below`, only the rows beyond that percentile are left, and any header. A header
    is also kept if the rows will be printed with `added` columns.
    """
    # 1. Check that the models suit the job.
    scorers = [LineScorer(predictor, exact_case) for predictor in predictors.values()]
    first, is_filter = scorers[0].predictor, above is not None or below is not None
    if len({replace(one.options, record_separator=None) for one in predictors.values()}) > 1:
        raise UsageError(
            "These models read text differently, so their scores do not compare. Train them with "
            "the same --lines, --records, --lower and --letters-only."
        )
    reader = first.saved.reader_to_measure(reader)
    files, separator = reader.files(paths), first.options.record_separator
    for name, scorer in zip(predictors, scorers, strict=True):
        require_one_source_of_labels(scorer.predictor, reader, label)
        _check_percentiles(name, scorer, reader, label, is_filter)
    _check_unit(first, reader)
    is_printed = is_filter or added is not None

    def is_wanted(row: Row, percentile: float | None) -> bool:
        if row.text is None:
            return is_printed
        if not is_filter:
            return True
        if percentile is None:
            return False
        low, high = 100 if above is None else above, below or 0
        return low < percentile < high if low < high else percentile > low or percentile < high

    # 2. Score each group of rows with each model.
    learned = [LearnedText.of(one.saved, files) for one in predictors.values()]
    has_checked_case = False
    for file, rows in reader.all_rows(files, is_printed, bool(separator), separator, added or ()):
        texts, labels = [row.text or "" for row in rows], [row.label or label for row in rows]
        for own_text in learned:
            own_text.add(first.options.examples(texts))
        if not has_checked_case and any(texts):
            _check_case(scorers[0], texts[:CASE_ROWS], labels[:CASE_ROWS])
            has_checked_case = True
        by_model, group = [scorer.scores(texts, labels) for scorer in scorers], []
        for row, *own in zip(rows, *by_model, strict=True):
            scores = dict(zip(predictors, own, strict=True))
            name, best = min(scores.items(), key=lambda pair: pair[1].nats)
            if is_wanted(row, best.percentile):
                losses = {name: score.loss for name, score in scores.items()}
                group.append(ScoredRow(file, row, best, name if best.characters else None, losses))
        yield group
    for own_text, predictor in zip(learned, predictors.values(), strict=True):
        own_text.warn(predictor.saved, predictor.note)


def least_likely(groups: Iterator[list[ScoredRow]], count: int) -> list[ScoredRow]:
    """Any header, and then the rows with the highest loss."""
    header: list[ScoredRow] = []

    def with_text() -> Iterator[ScoredRow]:
        for row in itertools.chain.from_iterable(groups):
            if row.row.text is None:
                header.append(row)
            elif row.score.characters:
                yield row

    worst = heapq.nlargest(count, with_text(), key=lambda row: row.score.loss or 0)
    return header + worst


def _check_percentiles(
    name: str, scorer: LineScorer, reader: Reader, label: str | None, is_filter: bool
) -> None:
    """Refuse to filter with no percentiles, and say so if they are rough."""
    predictor, saved = scorer.predictor, scorer.predictor.saved
    ids = range(len(predictor.prior)) if reader.is_labelled else [saved.tokenizer.label_id(label)]
    lines = min(map(scorer.percentiles, ids), key=lambda one: one.different)
    if is_filter and lines.count < FEWEST_LINES:
        if saved.calibration or not (saved.log and saved.log.history.validations):
            remedy = "Train it on more lines, with some held out."
        elif saved.state is None:
            remedy = "Finish the run that it was exported from, and export it again."
        else:
            remedy = "`charrnn train --resume` finishes its run and adds them."
        raise CheckpointError(f"{name} has too few held-out lines to give percentiles. {remedy}")
    if lines.count >= FEWEST_LINES and lines.different < ENOUGH_LINES:
        predictor.note(
            f"The percentiles of {name} are rough: they come from {lines.different:,} different "
            f"held-out lines, and {ENOUGH_LINES:,} would make them reliable."
        )


def _check_unit(predictor: Predictor, reader: Reader) -> None:
    """A percentile means little for a line among records, or for a record among lines."""
    separator = predictor.options.record_separator
    has_records = predictor.options.mode == "records" and bool(
        separator or predictor.saved.is_of_table
    )
    gets_records = bool(reader.record_separator or separator)
    if predictor.saved.calibration and not reader.is_table and has_records != gets_records:
        own, other = ("whole records", "lines") if has_records else ("lines", "whole records")
        predictor.note(f"Warning: the model's percentiles are those of {own}, not of {other}.")


def _check_case(scorer: LineScorer, texts: Sequence[str], labels: Sequence[str | None]) -> None:
    """Say so if these texts would score much better in another letter case."""
    predictor = scorer.predictor
    if predictor.options.lower:
        return
    cases = str, str.capitalize, str.lower
    forms = ([case(text[:CASE_CHARACTERS]) for text in texts] for case in cases)
    own, *recased = (sum(one.nats for one in scorer.scores(x, labels)) for x in forms)
    if min(recased) < own / 2:
        predictor.note(
            "Most of the loss of the first rows comes from their letter case. To ignore that, "
            "train the model with --lower."
        )
