"""Scoring files, whole or line by line, as `charrnn score` does."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from charrnn.api.files import Note
from charrnn.api.loading import open_model
from charrnn.inference.scoring import Score
from charrnn.system.errors import TextError, UsageError
from charrnn.text.reading import Reader, require_files, shown_name
from charrnn.text.tokenizer import lines


class ScoredLine(NamedTuple):
    file: str
    line: int
    text: str
    score: Score
    model: str | None  # the one that fits it best


def score_files(files: Sequence[str], model: str | None, note: Note, **options: Any) -> Score:
    require_files(files)
    total = open_model(model, note).score(files=files, **options)
    if not total.characters:
        raise TextError(f"There is no text to score in {', '.join(map(shown_name, files))}.")
    return total


def score_lines(
    files: Sequence[str], paths: Sequence[str], note: Note,
    worst: int | None = None, encoding: str = "utf-8", **options: Any,
) -> Iterator[list[ScoredLine]]:  # fmt: skip
    """Groups of lines as soon as they are read or, with `worst`, one group of the least likely."""
    require_files(files)
    models = {path: open_model(path, note) for path in paths}
    if not models:
        models = {str(model._path): model for model in [open_model(None, note)]}
    if len({model._options for model in models.values()}) > 1:
        raise UsageError(
            "These models read text differently, so their scores do not compare. Train them with "
            "the same --lines, --records, --lower and --letters-only."
        )

    def groups() -> Iterator[list[ScoredLine]]:
        for file in files:
            numbers = itertools.count(1)
            for group in lines(Reader(encoding, note).chunks(file)):
                by_model = [model.score_lines(group, **options) for model in models.values()]
                rows = []
                for text, *scores in zip(group, *by_model, strict=True):
                    name, best = min(zip(models, scores, strict=True), key=lambda p: p[1].nats)
                    winner = name if best.characters else None
                    rows.append(ScoredLine(file, next(numbers), text, best, winner))
                yield rows

    if not worst:
        return groups()
    scored = (row for group in groups() for row in group if row.score.characters)
    return iter([heapq.nlargest(worst, scored, key=lambda row: row.score.loss or 0)])
