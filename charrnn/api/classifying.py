"""Giving each row a label by Bayes' rule, and measuring that against true labels."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from charrnn.analysis.accuracy import Accuracy
from charrnn.api.files import reader_for
from charrnn.api.scoring import in_parts
from charrnn.backends.workers import single_threaded
from charrnn.inference.calibration import log_posterior
from charrnn.inference.scoring import MAX_ROWS, Scorer
from charrnn.system.arrays import Array
from charrnn.system.errors import TextError, UsageError
from charrnn.text.sources import shown_name
from charrnn.text.tables import Row as Row
from charrnn.text.tables import position

if TYPE_CHECKING:
    from charrnn.api.model import Model

ADDED = ("predicted_label", "predicted_probability")


class Prediction(NamedTuple):
    row: Row
    label: str | None  # None for a row with no text
    probability: float | None
    names: list[str]
    probabilities: Array | None  # for each of `names`

    def to_json(self) -> dict[str, Any]:
        p = self.probabilities
        by_label = (
            None
            if p is None
            else {self.names[i]: float(p[i]) for i in np.argsort(-p, kind="stable")}
        )
        figures = {"label": self.label, "probability": self.probability, "probabilities": by_label}
        return {"text": self.row.text} | figures


@single_threaded()
def predict(
    model: "Model", rows: Sequence[Row], prior: str, backend: str, threads: int | None
) -> list[Prediction]:
    names, calibration = list(model.labels), model._calibration()
    texts = [model._options.example(row.text or "") for row in rows]
    distinct = list(dict.fromkeys(filter(None, texts)))
    size = sum(map(len, distinct)) * len(names)
    with model._workers(size, MAX_ROWS, backend, threads) as workers:
        nats = Scorer(model._weights, model._tokenizer, workers).nats_by_label(distinct)
    before = model._tokenizer.prior if prior == "counts" else np.ones(len(names))
    p = np.exp(log_posterior(nats, before, calibration.temperature if calibration else 1.0))
    best = zip(p.argmax(axis=1).tolist(), p.max(axis=1).tolist(), p, strict=True)
    found = {
        t: (names[i], most, names, ps) for t, (i, most, ps) in zip(distinct, best, strict=True)
    }
    return [
        Prediction(row, *found.get(text, (None, None, names, None)))
        for row, text in zip(rows, texts, strict=True)
    ]


def require_labels(model: "Model") -> None:
    if not model.labels:
        raise UsageError(
            "This model has no labels to choose among. "
            "Train one with --label-column or --label-by-file."
        )


def classify_rows(
    model: "Model", paths: Sequence[str], extends: bool = False,
    prior: str = "counts", backend: str = "auto", threads: int | None = None, **reading: Any,
) -> Iterator[list[Prediction]]:  # fmt: skip
    """Groups of rows as soon as they are read. `extends` says that they will get ADDED columns."""
    require_labels(model)
    reader, log = reader_for(model._note, reading), model._log()
    # A model that learned the cells of a table takes the lines of a plain file.
    by_record = model.mode == "records" and not (log and (log.recipe.column or log.recipe.field))
    files, separator = reader.files(paths), model._options.record_separator
    for path, rows in reader.all_rows(files, extends, by_record, separator):
        for row in rows if extends else ():
            keys = list(row.cells or ()) if row.text is None or not row.table else []
            if taken := [key for key in ADDED if keys and position(key, keys, path) is not None]:
                raise TextError(
                    f"{shown_name(path)} has a {taken[0]} already, at line {row.line:,}. "
                    "Rename or remove it, or use --json."
                )
        for part in in_parts(rows, model):
            yield predict(model, part, prior, backend, threads)


def measure(model: "Model", paths: Sequence[str], **options: Any) -> dict[str, Any]:
    """The keys of `classify --json` for rows that have their true labels."""
    if not (options.get("label_column") or options.get("label_by_file")):
        raise UsageError("Measuring needs the true labels: --label-column or --label-by-file.")
    accuracy, unlabelled = Accuracy(), 0
    for group in classify_rows(model, paths, **options):
        for row, label, probability, *_ in group:
            if label and row.label:
                accuracy.add(row.label, label, probability or 0)
            unlabelled += bool(label and not row.label)
    if not accuracy.counts:
        raise TextError(f"No row of {', '.join(map(shown_name, paths))} has a text and a label.")
    if unlabelled:
        model._note(f"Skipped {unlabelled:,} row(s) with no label.")
    if new := sorted(accuracy.counts.keys() - model.labels.keys()):
        listed = ", ".join(new[:10]) + (", ..." if len(new) > 10 else "")
        model._note(f"Warning: the model has no label {listed}, so those rows count as wrong.")
    return accuracy.to_json()
