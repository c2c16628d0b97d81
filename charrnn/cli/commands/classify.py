"""charrnn classify"""

import itertools
from collections.abc import Sequence
from typing import Annotated, Any

from charrnn.cli.display import terminal
from charrnn.cli.flags import argument, with_flags
from charrnn.cli.models import open_predictor, open_reader
from charrnn.files.annotating import Annotator
from charrnn.files.reading import LABELLING, Reader
from charrnn.files.whole_files import with_files
from charrnn.jobs.classify.accuracy import evaluate
from charrnn.jobs.classify.classify import Labeller, classify_files
from charrnn.jobs.classify.predictions import BECAUSE
from charrnn.settings.recipe import READING
from charrnn.system.errors import UsageError

SHOWN_LABELS = 30
HELPS = {
    "label": "Choose among these labels only.",
    "top": "Give each row its N likeliest labels.  [default: 1]",
    "label_column": "The column or field with the true labels, to measure against.",
    "label_by_file": "The true label is the name of the file, to measure against.",
    "label_by_folder": "The true label is the name of the file's folder, to measure against.",
    "label_first": "The true label is the first word of the line, to measure against.",
}


@with_flags("backend", "threads", *READING, *LABELLING, repeated=["label"], helps=HELPS)
def command(
    files: Annotated[list[str], argument("FILE", "Rows to label, or a folder; - is stdin.")],
    *,
    model: str | None = None,
    label: Sequence[str] = (),
    top: int = 1,
    unsure: float | None = None,
    explain: int | None = None,
    prior: str = "counts",
    json: bool = False,
    **options: Any,
) -> None:
    """Give each row the likeliest of a model's labels.

    A table or JSON Lines come back with predicted_label and predicted_probability added. A plain
    line comes back after its label and probability. Given the true labels, it measures instead.
    """
    reader = open_reader(files, options)
    labeller = Labeller(open_predictor(model, options), prior, label, unsure, explain)
    if explain and reader.is_labelled:
        raise UsageError("--explain is for rows to label. Leave it out, or give no true labels.")
    if top > 1 and (json or reader.is_labelled):
        cause = "only the first label is measured" if reader.is_labelled else "JSON has every label"
        terminal.note(f"--top has no effect, since {cause}.")
    elif top > len(labeller.names):
        terminal.note(f"--top can give only the {len(labeller.names)} label(s) that there are.")
    if reader.is_labelled:
        figures = evaluate(labeller, files, reader)
        terminal.write(terminal.to_json(figures) if json else _report(figures))
    elif json:
        for rows, predictions in classify_files(labeller, files, reader):
            documents = with_files(predictions.to_json(), rows)
            terminal.write("".join(map(terminal.to_json, documents)))
    else:
        _write_rows(labeller, files, reader, min(top, len(labeller.names)))


def _write_rows(labeller: Labeller, files: list[str], reader: Reader, top: int) -> None:
    """Print each row again, with its `top` likeliest labels and their probabilities."""
    ends = ["", *(f"_{rank}" for rank in range(2, top + 1))]
    added = [f"predicted_{kind}{end}" for end in ends for kind in ("label", "probability")]
    added += [BECAUSE] if labeller.explain else []
    annotator = Annotator(reader.is_table)
    for rows, predictions in classify_files(
        labeller, files, reader, added if reader.is_table else ()
    ):
        columns: list[Sequence[Any]] = [*itertools.chain(*predictions.ranked(top))]
        if predictions.reasons is not None:
            in_words = [" | ".join(one["text"] for one in own) for own in predictions.reasons]
            columns.append(predictions.reasons if reader.field else in_words)
        terminal.write_rows(annotator.annotated(rows, dict(zip(added, columns, strict=True))))


def _report(figures: dict[str, Any]) -> str:
    summary = [
        ("Examples", f"{figures['examples']:,}"),
        ("Accuracy", f"{figures['accuracy']:.1%}"),
        ("Macro recall", f"{figures['macro_recall']:.1%}, the mean over the labels"),
        ("Macro F1", f"{figures['macro_f1']:.1%}"),
        ("Calibration error", f"{figures['calibration_error']:.3f}"),
    ]
    if figures["unsure"]:
        summary.append(("Unsure", f"{figures['unsure']:.1%}, which count as wrong"))
    keys = "precision", "recall", "f1"
    labels = [
        [name, f"{count:,}", *(f"{figures[key][name]:.1%}" for key in keys)]
        for name, count in sorted(figures["counts"].items(), key=lambda pair: -pair[1])
    ]
    if len(labels) > SHOWN_LABELS:
        labels[SHOWN_LABELS:] = [[f"({len(labels) - SHOWN_LABELS:,} more in --json)", *[""] * 4]]
    tables = [
        terminal.columns(summary, "<<"),
        terminal.columns([["label", "examples", "precision", "recall", "F1"], *labels], "<>>>>"),
    ]
    confusions = map(dict.values, figures["confusions"])
    if wrong := [(label, mistake, f"{count:,}") for label, mistake, count in confusions]:
        tables.append(terminal.columns([("label", "mistaken for", "times"), *wrong], "<<>"))
    return "\n".join(tables)
