"""Scoring row by row, with percentiles and filters."""

import heapq
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from charrnn.backends.workers import single_threaded
from charrnn.inference.calibration import ENOUGH_LINES, FEWEST_LINES
from charrnn.inference.learned import LearnedText
from charrnn.inference.passes import READ_ROWS
from charrnn.inference.percentiles import Percentiles
from charrnn.inference.predictor import Predictor
from charrnn.inference.scoring import Score, Scorer, require_one_source_of_labels
from charrnn.network.checkpoint import Checkpoint
from charrnn.system.errors import CheckpointError, UsageError
from charrnn.text.reading import Reader
from charrnn.text.rows import Row

CASE_ROWS, CASE_CHARACTERS = 30, 200  # So much is scored again in other letter cases.


class ScoredRow(NamedTuple):
    file: str
    row: Row
    score: Score
    model: str | None  # the one that fits it best
    losses: dict[str, float | None]  # by model


@single_threaded()
def score_each(
    predictor: Predictor, texts: Sequence[str], labels: Sequence[str | None]
) -> list[Score]:
    """Each clean text as if it were a file of its own, with its percentile."""
    options, scores = predictor.options, [Score()] * len(texts)
    texts = list(map(options.example if options.boundary else options.apply, texts))
    filled = [index for index, text in enumerate(texts) if text]
    own = np.array(labels, object)[filled]
    size = sum(map(len, texts)) * (1 if any(labels) else len(predictor.prior))
    with predictor.start(size, max(1, min(len(texts), READ_ROWS))):
        tallies = Scorer(predictor).examples([texts[index] for index in filled], own.tolist())
    ranks = np.zeros(len(filled))
    for label in set(own):
        lengths, _, nats = tallies[own == label].T
        percentiles = predictor.percentiles(predictor.tokenizer.label_id(label))
        ranks[own == label] = percentiles.of(lengths, nats / lengths)
    for index, (length, unknown, nats), rank in zip(
        filled, tallies.tolist(), ranks.tolist(), strict=True
    ):
        scores[index] = Score(int(length), int(unknown), nats, None if math.isnan(rank) else rank)
    return scores


def score_rows(
    predictors: Mapping[str, Predictor], paths: Sequence[str], reader: Reader,
    label: str | None = None, above: float | None = None, below: float | None = None,
    added: Sequence[str] | None = None,
) -> Iterator[list[ScoredRow]]:  # fmt: skip
    """Groups of rows as soon as they are read, each with the best of the models' scores.

    With `above` or `below`, only the rows beyond that percentile are left, and any header. A header
    is also kept if the rows will be printed with `added` columns.
    """
    first, is_filter = next(iter(predictors.values())), above is not None or below is not None
    if len({replace(one.options, record_separator=None) for one in predictors.values()}) > 1:
        raise UsageError(
            "These models read text differently, so their scores do not compare. Train them with "
            "the same --lines, --records, --lower and --letters-only."
        )
    files, separator = reader.files(paths), first.options.record_separator
    for name, predictor in predictors.items():
        require_one_source_of_labels(predictor, reader, label)
        every_label = range(len(predictor.prior))
        ids = every_label if reader.is_labelled else [predictor.tokenizer.label_id(label)]
        fewest = min(map(predictor.percentiles, ids), key=lambda one: one.different)
        _check_percentiles(name, predictor, fewest, is_filter)
    _check_unit(first, reader)
    is_printed, has_checked_case = is_filter or added is not None, False

    def is_wanted(row: Row, percentile: float | None) -> bool:
        if row.text is None or not is_filter:
            return row.text is not None or is_printed
        if percentile is None:
            return False
        low, high = 100 if above is None else above, below or 0
        return low < percentile < high if low < high else percentile > low or percentile < high

    learned = [LearnedText(one.saved, files) for one in predictors.values()]
    for file, rows in reader.all_rows(files, is_printed, bool(separator), separator, added or ()):
        texts, labels = [row.text or "" for row in rows], [row.label or label for row in rows]
        for own_text in learned:
            own_text.add(first.options.examples(texts))
        if not has_checked_case and (has_checked_case := any(texts)):
            _check_case(first, texts[:CASE_ROWS], labels[:CASE_ROWS])
        by_model, group = [score_each(one, texts, labels) for one in predictors.values()], []
        for row, *own in zip(rows, *by_model, strict=True):
            scores = dict(zip(predictors, own, strict=True))
            name, best = min(scores.items(), key=lambda pair: pair[1].nats)
            if is_wanted(row, best.percentile):
                losses = {name: score.loss for name, score in scores.items()}
                group.append(ScoredRow(file, row, best, name if best.characters else None, losses))
        yield group
    for own_text in learned:
        own_text.warn(first.note)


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
    name: str, predictor: Predictor, lines: Percentiles, is_filter: bool
) -> None:
    if is_filter and lines.count < FEWEST_LINES:
        remedy = "Train it on more lines, with some held out."
        match predictor.saved:
            case Checkpoint(calibration=None, training={"history": {"validations": [_, *_]}}):
                remedy = "`charrnn train --resume` finishes its run and adds them."
                if predictor.saved.state is None:
                    remedy = "Finish the run that it was exported from, and export it again."
        raise CheckpointError(f"{name} has too few held-out lines to give percentiles. {remedy}")
    if lines.count >= FEWEST_LINES and lines.different < ENOUGH_LINES:
        predictor.note(
            f"The percentiles of {name} are rough: they come from {lines.different:,} different "
            f"held-out lines, and {ENOUGH_LINES:,} would make them reliable."
        )


def _check_unit(predictor: Predictor, reader: Reader) -> None:
    """A percentile means little for a line among records, or for a record among lines."""
    separator = predictor.options.record_separator
    has_records = predictor.options.mode == "records" and bool(separator or predictor.is_of_table)
    gets_records = bool(reader.record_separator or separator)
    if predictor.saved.calibration and not reader.is_table and has_records != gets_records:
        own, other = ("whole records", "lines") if has_records else ("lines", "whole records")
        predictor.note(f"Warning: the model's percentiles are those of {own}, not of {other}.")


def _check_case(predictor: Predictor, texts: Sequence[str], labels: Sequence[str | None]) -> None:
    if predictor.options.lower:
        return
    cases = str, str.capitalize, str.lower
    forms = ([case(text[:CASE_CHARACTERS]) for text in texts] for case in cases)
    own, *recased = (sum(one.nats for one in score_each(predictor, x, labels)) for x in forms)
    if min(recased) < own / 2:
        predictor.note(
            "Most of the loss of the first rows comes from their letter case. To ignore that, "
            "train the model with --lower."
        )
