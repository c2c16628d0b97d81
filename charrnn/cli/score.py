"""charrnn score"""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, NamedTuple

import typer

from charrnn.api.arguments import whole
from charrnn.api.model import Model
from charrnn.cli import terminal
from charrnn.cli.figures import counted, loss_in_words, loss_keys
from charrnn.cli.options import (
    MODEL_HELP,
    Json,
    given,
    require_model,
    text_option,
    use,
    with_settings,
)
from charrnn.errors import TextError, UsageError
from charrnn.inference.scoring import Score
from charrnn.text.options import lines
from charrnn.text.reading import Reader, label, total_bytes


class Row(NamedTuple):
    file: str
    line: int
    text: str
    score: Score
    model: str | None


@with_settings("encoding", "backend", "threads")
def score(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE", parser=str, help="Text to score; - is stdin.")
    ],
    models: Annotated[
        list[str] | None,
        text_option("--model", "-m", metavar="PATH", help=f"{MODEL_HELP} Repeatable by line."),
    ] = None,
    window: Annotated[
        int | None, typer.Option(metavar="N", help="Restart the state every N predictions.")
    ] = None,
    adapt: Annotated[
        bool, typer.Option("--adapt", help="Keep learning from what has been scored, unsaved.")
    ] = False,
    per_line: Annotated[
        bool, typer.Option("--per-line", help="Score each line, and name the model that fits best.")
    ] = False,
    worst: Annotated[
        int | None, typer.Option(metavar="N", help="List only the N least likely lines.")
    ] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Measure how well a model predicts a text."""
    settings, per_line = given(flags), per_line or worst is not None
    for name, value in (("--window", window), ("--worst", worst)):
        if value is not None:
            whole(name, value, 1)
    if per_line and (adapt or window):
        raise UsageError(
            "--adapt and --window score whole files. Leave out --per-line and --worst."
        )
    if len(models or ()) > 1 and not per_line:
        raise UsageError("Several models are compared line by line. Add --per-line, or give one.")
    total_bytes(files)
    found = [require_model(path) for path in models] if models else [require_model(None)]
    names, loaded = models or [str(found[0][0])], [checkpoint.model for _, checkpoint in found]
    if len({model.text for model in loaded}) > 1:
        raise UsageError(
            "These models read text differently, so their scores do not compare. Train them with "
            "the same --lines, --records, --lower and --letters-only."
        )
    if per_line:
        reader = Reader(settings.pop("encoding", "utf-8"), terminal.note)
        groups = _rows(files, reader, dict(zip(names, map(use, loaded), strict=True)), settings)
        _print_rows(_worst(groups, worst) if worst else groups, as_json, files, names)
        return

    total = use(loaded[0]).score(files=files, window=window, adapt=adapt, **settings)
    if total.loss is None:
        raise TextError(f"There is no text to score in {', '.join(map(label, files))}.")
    unknown = f", {total.unknown:,} of them unknown to the model" if total.unknown else ""
    words = f"{loss_in_words(total.loss)} over {counted(total.characters, 'character')}{unknown}\n"
    terminal.write(terminal.to_json(_keys(total)) if as_json else words)


def _keys(score: Score) -> dict[str, Any]:
    return {"characters": score.characters, "unknown": score.unknown} | loss_keys(score.loss)


def _rows(
    files: list[str], reader: Reader, models: dict[str, Model], settings: dict[str, Any]
) -> Iterator[list[Row]]:
    for path in files:
        numbers = itertools.count(1)
        for group in lines(reader.chunks(path)):
            by_model = [model.score_lines(group, **settings) for model in models.values()]
            rows = []
            for text, *scores in zip(group, *by_model, strict=True):
                name, best = min(zip(models, scores, strict=True), key=lambda pair: pair[1].nats)
                rows.append(Row(path, next(numbers), text, best, name if best.characters else None))
            yield rows


def _worst(groups: Iterable[list[Row]], count: int) -> Iterator[list[Row]]:
    scored = (row for group in groups for row in group if row.score.characters)
    yield heapq.nlargest(count, scored, key=lambda row: row.score.loss or 0)


def _print_rows(
    groups: Iterable[list[Row]], as_json: bool, files: list[str], names: list[str]
) -> None:
    def json_line(row: Row) -> str:
        place = {"model": row.model, "file": row.file, "line": row.line}
        return terminal.to_json({"text": row.text} | _keys(row.score) | place)

    def plain_line(row: Row) -> str:
        place = f"{row.file}:{row.line}" if len(files) > 1 else str(row.line)
        cells = [f"{place:>6}", "      -" if row.score.loss is None else f"{row.score.loss:7.3f}"]
        if len(names) > 1:
            cells.append(f"{row.model or '-':{max(map(len, names))}}")
        return terminal.escaped("  ".join([*cells, row.text]), one_line=True) + "\n"

    for group in groups:
        terminal.write("".join(map(json_line if as_json else plain_line, group)))
