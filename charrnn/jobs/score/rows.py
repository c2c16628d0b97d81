"""Scoring row by row, with percentiles and filters."""

import functools
import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from charrnn.checkpoint.calibration import Calibration
from charrnn.engine.backends.workers import single_threaded
from charrnn.files.reading import Reader
from charrnn.files.rows import Row
from charrnn.jobs.score.cases import cases_of, in_both_cases, in_usual_case
from charrnn.jobs.score.percentiles import ENOUGH_LINES, FEWEST_LINES, Case, Percentiles
from charrnn.jobs.score.score import require_one_source_of_labels
from charrnn.predict.learned import LearnedText
from charrnn.predict.passes import READ_ROWS
from charrnn.predict.predictor import Predictor
from charrnn.predict.scorer import CHARACTERS, NATS, Score, Scorer
from charrnn.predict.shortlist import shortlist_size
from charrnn.system.arrays import Array
from charrnn.system.errors import CheckpointError, UsageError


class ScoredRow(NamedTuple):
    file: str
    row: Row
    score: Score
    model: str | None  # the one that fits it best
    losses: dict[str, float | None]  # by model
    ranked_by: float  # the loss that its percentile goes by


class RankedLine(NamedTuple):
    score: Score = Score()  # of the line as it is typed
    ranked_by: float = 0.0  # the loss that its percentile goes by


class LineScorer:
    """It scores clean texts, each as if it were a file of its own, with its percentile."""

    def __init__(self, predictor: Predictor, exact_case: bool = False) -> None:
        predictor.saved.require_network()
        self.predictor, self.exact_case = predictor, exact_case
        calibration = predictor.saved.calibration or Calibration()
        make = functools.partial(Percentiles, calibration, predictor.prior)
        self.percentiles = functools.lru_cache(300)(make)  # by label and case
        if exact_case and not cases_of(predictor.tokenizer):
            model = predictor.saved.path or "this model"
            predictor.note(f"--exact-case has no effect, as {model} does not see letter case.")

    def scores(self, texts: Sequence[str], labels: Sequence[str | None]) -> list[Score]:
        return [line.score for line in self.ranked(texts, labels)]

    @single_threaded()
    def ranked(self, texts: Sequence[str], labels: Sequence[str | None]) -> list[RankedLine]:
        predictor, options = self.predictor, self.predictor.options
        texts = list(map(options.example if options.boundary else options.apply, texts))
        lines = [RankedLine()] * len(texts)
        filled = [index for index, text in enumerate(texts) if text]
        texts, labels = [texts[index] for index in filled], [labels[index] for index in filled]

        readings = 1 if any(labels) else shortlist_size(predictor.saved)
        if not self.exact_case and len(cases_of(predictor.tokenizer)) > 1:
            readings = 2 * readings + 1
        with predictor.start(sum(map(len, texts)) * readings, max(1, min(len(texts), READ_ROWS))):
            scorer = Scorer(predictor)
            usual = texts if self.exact_case else in_usual_case(scorer, texts)
            typed, recased = in_both_cases(scorer, texts, usual, labels)

        ranks, losses = self._ranks(texts, labels, typed, recased)
        for index, tally, rank, loss in zip(filled, typed.tolist(), ranks, losses, strict=True):
            length, unknown, nats = tally
            score = Score(int(length), int(unknown), nats, None if math.isnan(rank) else rank)
            lines[index] = RankedLine(score, loss)
        return lines

    def _ranks(
        self, texts: Sequence[str], labels: Sequence[str | None], typed: Array, recased: Array
    ) -> tuple[list[float], list[float]]:
        """Returns the percentile of each line, and the loss that it goes by.

        If a line is all in one case, or is likelier in its usual case, its capitals no longer mark
        the names in it. So it is ranked among held-out lines in their usual case, where
        they do not either.
        """
        as_typed, as_usual = (one[:, NATS] / one[:, CHARACTERS] for one in (typed, recased))
        losses, ranks = np.minimum(as_typed, as_usual), np.zeros(len(labels))
        groups = defaultdict[tuple[str | None, Case], list[int]](list)
        for row, text in enumerate(texts):
            case: Case = "likelier"
            if self.exact_case:
                case = "typed"
            elif text.islower() or text.isupper() or as_usual[row] < as_typed[row]:
                case = "usual"
            groups[labels[row], case].append(row)
        for (label, case), rows in groups.items():
            percentiles = self.percentiles(self.predictor.tokenizer.label_id(label), case)
            ranks[rows] = percentiles.of(typed[rows, CHARACTERS], losses[rows])
        return ranks.tolist(), losses.tolist()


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
        _check_percentiles(name, scorer, [one for one in (above, below) if one is not None])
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
    for file, rows in reader.all_rows(files, is_printed, bool(separator), separator, added or ()):
        texts, labels = [row.text or "" for row in rows], [row.label or label for row in rows]
        for own_text in learned:
            own_text.add(first.options.examples(texts))
        by_model, group = [scorer.ranked(texts, labels) for scorer in scorers], []
        for row, *own in zip(rows, *by_model, strict=True):
            lines = dict(zip(predictors, own, strict=True))
            name, (best, ranked_by) = min(lines.items(), key=lambda pair: pair[1].ranked_by)
            if is_wanted(row, best.percentile):
                losses = {name: line.score.loss for name, line in lines.items()}
                model = name if best.characters else None
                group.append(ScoredRow(file, row, best, model, losses, ranked_by))
        yield group
    for own_text, predictor in zip(learned, predictors.values(), strict=True):
        own_text.warn(predictor.saved, predictor.note)


def least_likely(groups: Iterator[list[ScoredRow]], count: int) -> list[ScoredRow]:
    """Any header, and then the rows with the highest loss, in the case that they are ranked in."""
    header: list[ScoredRow] = []

    def with_text() -> Iterator[ScoredRow]:
        for row in itertools.chain.from_iterable(groups):
            if row.row.text is None:
                header.append(row)
            elif row.score.characters:
                yield row

    worst = heapq.nlargest(count, with_text(), key=lambda row: row.ranked_by)
    return header + worst


def _check_percentiles(name: str, scorer: LineScorer, thresholds: Sequence[float]) -> None:
    """Refuse to filter with no percentiles, and say so if they are rough."""
    predictor, saved = scorer.predictor, scorer.predictor.saved
    lines = scorer.percentiles(None, "typed")
    if thresholds and lines.count < FEWEST_LINES:
        if saved.calibration or not (saved.log and saved.log.history.validations):
            remedy = "Train it on more lines, with some held out."
        elif saved.state is None:
            remedy = "Use the checkpoint of its finished run, or export it again from that."
        else:
            remedy = "`charrnn train --resume` finishes its run and adds them."
        raise CheckpointError(f"{name} has too few held-out lines to give percentiles. {remedy}")
    if lines.count >= FEWEST_LINES and lines.different < ENOUGH_LINES:
        predictor.note(
            f"The percentiles of {name} are rough: they come from {lines.different:,} different "
            f"held-out lines, and {ENOUGH_LINES:,} would make them reliable."
        )
    for threshold in thresholds:
        if 0 < min(threshold, 100 - threshold) < 100 / (lines.neighbours + 1):
            predictor.note(
                f"{name} has too few held-out lines for a percentile of {threshold:g}. As many as "
                f"1 real line in {lines.neighbours:,} may fall beyond it."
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
