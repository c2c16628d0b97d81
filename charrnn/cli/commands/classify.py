"""charrnn classify"""

import re
from typing import Annotated, Any

from charrnn.analysis.accuracy import measure
from charrnn.cli.display import terminal
from charrnn.cli.display.spreadsheets import as_cell
from charrnn.cli.flags import argument, with_flags
from charrnn.cli.models import open_predictors
from charrnn.inference.classifying import ADDED, Classifier, Prediction
from charrnn.settings.arguments import several
from charrnn.settings.recipe import LABELLING, READING

SHOWN_LABELS = 30
HELPS = {
    "label_column": "The column or field with the true labels, to measure against.",
    "label_by_file": "The true label is the name of the file, to measure against.",
}


@with_flags("backend", "threads", *READING, *LABELLING, helps=HELPS)
def command(
    files: Annotated[list[str], argument("FILE", "Rows to label, or a folder; - is stdin.")],
    *,
    model: str | None = None,
    prior: str = "counts",
    json: bool = False,
    **options: Any,
) -> None:
    """Give each row the likeliest of a model's labels.

    A table or JSON Lines come back with predicted_label and predicted_probability added. A plain
    line comes back after its label and probability. Given the true labels, it measures instead.
    """
    predictors, reader = open_predictors(several(model), files, options)
    classifier = Classifier(next(iter(predictors.values())), prior)
    if reader.is_labelled:
        figures = measure(classifier, files, reader)
        terminal.write(terminal.to_json(figures) if json else _report(figures))
        return
    for group in classifier.files(files, reader, extends=reader.is_table and not json):
        if json:
            rows = (p.to_json() for p in group if p.row.text is not None)
            terminal.write("".join(map(terminal.to_json, rows)))
        else:
            terminal.write_rows("".join(map(_extended if reader.is_table else _line, group)))


def _extended(p: Prediction) -> str:
    label = as_cell(p.label) if p.row.table else p.label
    probability = p.probability and round(p.probability, 4)
    return p.row.extended(dict(zip(ADDED, (label, probability), strict=True)))


def _line(p: Prediction) -> str:
    """A record is put on one line, so that there is one line for each."""
    text = p.row.raw.rstrip("\r\n")
    text = "\\n".join(re.split("\r\n?|\n", text))
    probability = "" if p.probability is None else f"{p.probability:.4f}"
    return f"{as_cell(p.label or '')}\t{probability}\t{text}\n"


def _report(figures: dict[str, Any]) -> str:
    summary = [
        ("Examples", f"{figures['examples']:,}"),
        ("Accuracy", f"{figures['accuracy']:.1%}"),
        ("Macro recall", f"{figures['macro_recall']:.1%}, the mean over the labels"),
        ("Calibration error", f"{figures['calibration_error']:.3f}"),
    ]
    counts = sorted(figures["counts"].items(), key=lambda pair: -pair[1])
    labels = [(name, f"{n:,}", f"{figures['recall'][name]:.1%}") for name, n in counts]
    if len(labels) > SHOWN_LABELS:
        labels[SHOWN_LABELS:] = [(f"({len(labels) - SHOWN_LABELS:,} more in --json)", "", "")]
    tables = [
        terminal.columns(summary, "<<"),
        terminal.columns([("label", "examples", "recall"), *labels], "<>>"),
    ]
    confusions = map(dict.values, figures["confusions"])
    if wrong := [(label, mistake, f"{count:,}") for label, mistake, count in confusions]:
        tables.append(terminal.columns([("label", "mistaken for", "times"), *wrong], "<<>"))
    return "\n".join(tables)
