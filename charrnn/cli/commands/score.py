"""charrnn score"""

from collections.abc import Sequence
from typing import Annotated, Any

from charrnn import Model, Score
from charrnn.cli.display import terminal
from charrnn.cli.flags import argument, with_flags
from charrnn.cli.models import open_predictor, open_reader
from charrnn.files.annotating import Annotator
from charrnn.files.reading import LABELLING
from charrnn.files.sources import shown_name
from charrnn.files.whole_files import WholeFile
from charrnn.jobs.score.rows import ScoredRow, least_likely, score_rows
from charrnn.settings.recipe import READING
from charrnn.system.errors import TextError, UsageError
from charrnn.system.words import counted, loss_in_words, loss_keys

KEYS = ("label", "window", "adapt", "worst", "above", "below", "exact_case")
HARDWARE = ("backend", "precision", "threads")
ADDED = ["score_loss", "score_percentile"]


@with_flags(*KEYS, *HARDWARE, *READING, *LABELLING, repeated=["model"])
def command(
    files: Annotated[list[str], argument("FILE", "Text to score, or a folder; - is stdin.")],
    *,
    model: Sequence[str] = (),
    per_line: bool = False,
    annotate: bool = False,
    json: bool = False,
    **options: Any,
) -> None:
    """Measure how well a model predicts a text, or pick out unusual lines.

    --per-line shows each line's number, loss and percentile. --above and --below print the rows
    themselves, so they work as a filter. --annotate prints them with their figures added.
    """
    is_filter = bool(options.keys() & {"above", "below"})
    per_line = per_line or is_filter or annotate or "worst" in options
    if annotate and json:
        raise UsageError("--annotate prints the rows themselves. For JSON, use --per-line instead.")
    if per_line and options.keys() & {"adapt", "window"}:
        raise UsageError("--adapt and --window score whole files. Leave out the options for lines.")
    exact_case = options.pop("exact_case", False)
    if exact_case and not per_line:
        raise UsageError("--exact-case is for ranking lines. Add --per-line, or leave it out.")
    if len(model) > 1 and not per_line:
        raise UsageError("Several models are compared line by line. Add --per-line, or give one.")
    reader = open_reader(files, options)
    predictors = {path: open_predictor(path, options) for path in model}
    first = next(iter(predictors.values()), None) or open_predictor(None, options)
    predictors = predictors or {str(first.saved.path): first}
    if not per_line:
        total = Model(first.saved, terminal.note).score(files=files, **options)
        if not total.characters:
            raise TextError(f"There is no text to score in {', '.join(map(shown_name, files))}.")
        words = f"{loss_in_words(total.loss)} over {counted(total.characters, 'character')}"
        words += f", {total.unknown:,} of them unknown to the model" if total.unknown else ""
        terminal.write(terminal.to_json(_keys(total)) if json else words + "\n")
        return

    separator = reader.record_separator or first.options.record_separator
    after = f"{separator}\n" if separator and not reader.is_table else ""
    added = None
    if annotate:
        added = [*ADDED, "score_model"] if len(predictors) > 1 else ADDED
    label, above, below = map(options.get, ("label", "above", "below"))
    groups = score_rows(predictors, files, reader, label, above, below, added, exact_case)
    annotator = Annotator(reader.is_table)
    for rows in [least_likely(groups, options["worst"])] if "worst" in options else groups:
        if json:
            terminal.write("".join(_json(row) for row in rows if row.row.text is not None))
        elif added:
            values = [(one.score.loss, one.score.percentile, one.model) for one in rows]
            columns = {name: [own[at] for own in values] for at, name in enumerate(added)}
            terminal.write_rows(annotator.annotated([one.row for one in rows], columns))
        elif is_filter:
            ends = ("" if isinstance(one.row, WholeFile) else after for one in rows)
            pairs = zip(rows, ends, strict=True)
            terminal.write_rows("".join(one.row.whole() + end for one, end in pairs))
        else:
            terminal.write("".join(_plain(row, files, model) for row in rows))


def _keys(score: Score) -> dict[str, Any]:
    return {"characters": score.characters, "unknown": score.unknown} | loss_keys(score.loss)


def _json(scored: ScoredRow) -> str:
    file, row, score, model, losses, _ = scored
    more = {"percentile": score.percentile, "model": model, "file": file, "line": row.line}
    several = {"losses": losses} if len(losses) > 1 else {}
    return terminal.to_json({"text": row.text} | _keys(score) | more | several)


def _plain(scored: ScoredRow, files: Sequence[str], models: Sequence[str]) -> str:
    file, row, score, model, *_ = scored
    place = str(row.line) if [file] == list(files) else f"{file}:{row.line}"
    cells = [f"{place:>6}", "      -" if score.loss is None else f"{score.loss:7.3f}"]
    cells.append("     -" if score.percentile is None else f"{score.percentile:5.1f}%")
    if len(models) > 1:
        cells.append(f"{model or '-':{max(map(len, models))}}")
    return terminal.escaped("  ".join([*cells, row.text or ""]), one_line=True) + "\n"
