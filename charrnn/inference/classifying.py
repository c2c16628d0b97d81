"""Giving each row a label by Bayes' rule."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from charrnn.backends.workers import single_threaded
from charrnn.inference.calibration import Calibration, bayes
from charrnn.inference.predictor import Predictor, likeliest_first
from charrnn.inference.scoring import MAX_ROWS, Scorer
from charrnn.system.arrays import Array
from charrnn.system.errors import TextError, UsageError
from charrnn.text.reading import Reader
from charrnn.text.sources import shown_name
from charrnn.text.tables import Row, position

ADDED = ("predicted_label", "predicted_probability")


class Prediction(NamedTuple):
    """A row with no text has nothing but `row`."""

    row: Row
    label: str | None = None
    probability: float | None = None
    names: Sequence[str] = ()
    probabilities: Array | None = None  # for each of `names`

    def to_json(self) -> dict[str, Any]:
        p = self.probabilities
        by_label = None if p is None else likeliest_first(self.names, p)
        figures = {"label": self.label, "probability": self.probability, "probabilities": by_label}
        return {"text": self.row.text} | figures


class Classifier:
    def __init__(self, predictor: Predictor, prior: str = "counts") -> None:
        self.predictor, self._names = predictor, list(predictor.tokenizer.labels)
        if not self._names:
            raise UsageError(
                "This model has no labels to choose among. "
                "Train one with --label-column or --label-by-file."
            )
        self._prior = predictor.prior if prior == "counts" else np.ones(len(self._names))
        self._temperature = Calibration.of(predictor.saved).temperature

    def rows(self, rows: Sequence[Row]) -> Iterator[list[Prediction]]:
        """Yields groups that fit in memory. A text that comes twice in a group is scored once."""
        return map(self._predictions, self.predictor.in_parts(rows))

    @single_threaded()
    def _predictions(self, rows: Sequence[Row]) -> list[Prediction]:
        predictor, names = self.predictor, self._names
        texts = [predictor.options.example(row.text or "") for row in rows]
        distinct = list(dict.fromkeys(filter(None, texts)))
        with predictor.start(sum(map(len, distinct)) * len(names), MAX_ROWS):
            nats = Scorer(predictor).under_each_label(distinct)[:, :, 2]
        p = np.exp(bayes(nats, self._prior, self._temperature)[0])
        best = zip(distinct, p.argmax(axis=1).tolist(), p.max(axis=1).tolist(), p, strict=True)
        found = {text: (names[i], most, names, each) for text, i, most, each in best}
        return [
            Prediction(row, *found.get(text, ())) for row, text in zip(rows, texts, strict=True)
        ]

    def files(
        self, paths: Sequence[str], reader: Reader, extends: bool = False
    ) -> Iterator[list[Prediction]]:
        """Groups of rows as soon as they are read. With `extends`, they will get ADDED columns."""
        options = self.predictor.options
        match self.predictor.saved.training:
            case {"recipe": {"column": _} | {"field": _}}:
                by_record = False  # It learned the cells of a table, so it takes a file's lines.
            case _:
                by_record = options.mode == "records"
        files = reader.files(paths)
        for path, rows in reader.all_rows(files, extends, by_record, options.record_separator):
            for row in rows if extends else ():
                keys = list(row.cells or ()) if row.text is None or not row.table else []
                taken = [key for key in ADDED if keys and position(key, keys, path) is not None]
                if taken:
                    raise TextError(
                        f"{shown_name(path)} has a {taken[0]} already, at line {row.line:,}. "
                        "Rename or remove it, or use --json."
                    )
            yield from self.rows(rows)
