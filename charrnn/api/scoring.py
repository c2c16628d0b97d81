"""Scoring files: whole, or row by row with percentiles and filters."""

import heapq
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from charrnn.api.files import reader_for
from charrnn.inference.calibration import ENOUGH_LINES, FEWEST_LINES, Percentiles
from charrnn.inference.scoring import MAX_ROWS, Score, Scorer, scores_in
from charrnn.system.arrays import Array
from charrnn.system.errors import CheckpointError, TextError, UsageError
from charrnn.text.reading import Reader
from charrnn.text.sources import shown_name, total_bytes
from charrnn.text.tables import Row
from charrnn.training.adapting import AdaptingScorer

if TYPE_CHECKING:
    from charrnn.api.model import Model

LONG_PIPE = 16_000  # A pipe with this many characters waiting at the start is taken to be long.
MAX_SPANS = 200_000  # scored in one go. Each text is one span for every label.


class ScoredRow(NamedTuple):
    file: str
    row: Row
    score: Score
    model: str | None  # the one that fits it best
    losses: dict[str, float | None]  # by model


def in_parts(items: Sequence[Any], model: "Model") -> Iterator[Any]:
    """Slices that are small enough to score under every label at once."""
    size = max(1, MAX_SPANS // max(10, len(model.labels)))
    return (items[start : start + size] for start in range(0, len(items), size))


def score_whole(
    model: "Model", paths: Sequence[str], reader: Reader,
    label: str | None, window: int | None, adapt: bool,
    backend: str, threads: int | None, precision: str,
) -> Score:  # fmt: skip
    options, files = model._options, reader.files(paths)
    _require_one_source_of_labels(model, reader, label)
    if window and (options.boundary or reader.is_table or reader.record_separator):
        raise UsageError("--window is for running text: each line or record starts afresh.")
    if adapt and model.labels and label is None and not reader.is_labelled:
        raise UsageError("--adapt must know which label to learn. Give --label or --label-column.")
    is_running = not (options.boundary or reader.is_table or reader.record_separator)
    if adapt and not is_running and not options.boundary:
        raise UsageError("With a model of running text, --adapt reads plain text only.")
    texts: list[Iterator[Any]] = [
        reader.chunks(path) if is_running else reader.examples(path, options) for path in files
    ]
    if (size := total_bytes(files)) is None:
        first = list(itertools.islice(texts[0], 1))
        texts[0] = itertools.chain(first, texts[0])
        size = sum(len(part) if is_running else sum(map(len, part.texts)) for part in first)
        size = 10**9 if size > LONG_PIPE else size
    rows = 1 if is_running and not window else MAX_ROWS
    if adapt:  # It goes one row at a time, forward and back, and repacks the weights often.
        size, rows, threads = 6 * size, 1, threads or 1
    elif label is None and not reader.is_labelled:
        size *= max(1, len(model.labels))

    with model._workers(size, rows, backend, threads, precision) as workers:
        scorer = (AdaptingScorer if adapt else Scorer)(model._weights, model._tokenizer, workers)
        if is_running:
            return sum((scorer.text(chunks, window) for chunks in texts), Score())
        total = Score()
        for examples, labels in itertools.chain.from_iterable(texts):
            for part in in_parts(range(len(examples)), model):
                ids = _label_ids(model, [labels[i] if labels else label for i in part])
                total = sum(scorer.examples([examples[i] for i in part], ids), total)
        return total


def score_each(
    model: "Model", texts: Sequence[str], labels: Sequence[str | None],
    percentiles: dict[str | None, Percentiles],
    backend: str = "auto", threads: int | None = None, precision: str = "auto",
) -> list[Score]:  # fmt: skip
    """Each clean text as if it were a file of its own. `percentiles` is a cache, by label."""
    options, scores = model._options, [Score()] * len(texts)
    texts = list(map(options.example if options.boundary else options.apply, texts))
    filled = [index for index, text in enumerate(texts) if text]
    size = sum(map(len, texts)) * (1 if any(labels) else max(1, len(model.labels)))
    rows = max(1, min(len(texts), MAX_ROWS))
    with model._workers(size, rows, backend, threads, precision) as workers:
        scorer = Scorer(model._weights, model._tokenizer, workers)
        sides = [[i for i in filled if (labels[i] is None) == side] for side in (False, True)]
        for part in itertools.chain(*(in_parts(side, model) for side in sides)):
            ids = _label_ids(model, [labels[i] for i in part])
            table = scorer.table([texts[i] for i in part], ids)
            ranks = np.zeros(len(part))
            for label in dict.fromkeys(own := [labels[i] for i in part]):
                if label not in percentiles:
                    number = model._tokenizer.label_id(label)
                    percentiles[label] = Percentiles(model._calibration(), number)
                lengths, _, nats = table[chosen := np.array(own, object) == label].T
                ranks[chosen] = percentiles[label].of(lengths, nats / lengths)
            for i, score in zip(part, scores_in(table, ranks), strict=True):
                scores[i] = score
    return scores


def _label_ids(model: "Model", labels: Sequence[str | None]) -> Array | None:
    ids = {label: model._tokenizer.label_id(label) for label in dict.fromkeys(labels)}
    return None if None in ids else np.array([ids[label] for label in labels], np.intp)


def _require_one_source_of_labels(model: "Model", reader: Reader, label: str | None) -> None:
    model._tokenizer.label_id(label)
    if reader.is_labelled and not model.labels:
        raise UsageError("This model has no labels. Leave out --label-column or --label-by-file.")
    if reader.is_labelled and label is not None:
        raise UsageError("The rows have labels of their own. Leave out --label.")


def score_files(model: "Model", files: Sequence[str], **options: Any) -> Score:
    total = model.score(files=files, **options)
    if not total.characters:
        raise TextError(f"There is no text to score in {', '.join(map(shown_name, files))}.")
    return total


def score_rows(
    models: Mapping[str, "Model"], paths: Sequence[str], label: str | None = None,
    above: float | None = None, below: float | None = None, worst: int | None = None,
    backend: str = "auto", threads: int | None = None, precision: str = "auto", **reading: Any,
) -> Iterator[list[ScoredRow]]:  # fmt: skip
    """Groups of rows as soon as they are read or, with `worst`, one group of the least likely.

    With `above` or `below`, only the rows beyond that percentile are left, and any header.
    """
    first, is_filter = next(iter(models.values())), above is not None or below is not None
    if len({replace(model._options, record_separator=None) for model in models.values()}) > 1:
        raise UsageError(
            "These models read text differently, so their scores do not compare. Train them with "
            "the same --lines, --records, --lower and --letters-only."
        )
    reader = reader_for(first._note, reading)
    files, caches = reader.files(paths), {name: dict[Any, Percentiles]() for name in models}
    for name, model in models.items():
        _require_one_source_of_labels(model, reader, label)
        _check_percentiles(
            name, model, list(model.labels) if reader.is_labelled else [label], is_filter
        )

    def scored(file: str, rows: list[Row]) -> Iterator[ScoredRow]:
        texts = [row.text or "" for row in rows]
        labels = [row.label or label for row in rows]
        by_model = [
            score_each(models[n], texts, labels, caches[n], backend, threads, precision)
            for n in models
        ]
        for row, *scores in zip(rows, *by_model, strict=True):
            name, best = min(zip(models, scores, strict=True), key=lambda pair: pair[1].nats)
            losses = {name: score.loss for name, score in zip(models, scores, strict=True)}
            if is_wanted(row, best.percentile):
                yield ScoredRow(file, row, best, name if best.characters else None, losses)

    def is_wanted(row: Row, percentile: float | None) -> bool:
        if row.text is None or not is_filter:
            return (row.text is None) == is_filter
        if percentile is None:
            return False
        is_above, is_below = (
            percentile > (101 if above is None else above),
            percentile < (below or 0),
        )
        is_band = above is not None and below is not None and above < below
        return is_above and is_below if is_band else is_above or is_below

    separator = first._options.record_separator
    if reader.record_separator and not separator and first._calibration():
        first._note("Warning: the model's percentiles are those of lines, not of whole records.")
    read = reader.all_rows(files, is_filter, bool(separator), separator)
    groups = (list(scored(*pair)) for pair in read)
    if not worst:
        return groups
    header: list[ScoredRow] = []

    def ranked() -> Iterator[ScoredRow]:
        for row in itertools.chain.from_iterable(groups):
            if row.row.text is None:
                header.append(row)
            elif row.score.characters:
                yield row

    least_likely = heapq.nlargest(worst, ranked(), key=lambda row: row.score.loss or 0)
    return iter([header + least_likely])


def _check_percentiles(
    name: str, model: "Model", labels: Sequence[str | None], is_filter: bool
) -> None:
    calibration, ids = model._calibration(), map(model._tokenizer.label_id, labels)
    count = min(Percentiles(calibration, label).count for label in ids)
    if is_filter and count < FEWEST_LINES:
        remedy = "Train it on more lines, with some held out."
        if not calibration and (model.training or {}).get("val_loss") is not None:
            remedy = "`charrnn train --resume` finishes its run and adds them."
        raise CheckpointError(f"{name} has too few held-out lines to give percentiles. {remedy}")
    if FEWEST_LINES <= count < ENOUGH_LINES:
        model._note(
            f"The percentiles of {name} are rough: they come from {count:,} held-out lines, "
            f"and {ENOUGH_LINES:,} would make them reliable."
        )
