"""charrnn score"""

from collections.abc import Sequence
from typing import Annotated, Any

from charrnn import Score
from charrnn.api.scoring import ScoredLine, score_files, score_lines
from charrnn.cli.display import terminal
from charrnn.cli.display.words import counted, loss_in_words, loss_keys
from charrnn.cli.flags import argument, with_flags
from charrnn.system.errors import UsageError


@with_flags("window", "adapt", "worst", "encoding", "backend", "threads", repeated=["model"])
def command(
    files: Annotated[list[str], argument("FILE", "Text to score; - is stdin.")],
    *,
    model: Sequence[str] = (),
    per_line: bool = False,
    json: bool = False,
    **options: Any,
) -> None:
    """Measure how well a model predicts a text."""
    if per_line or "worst" in options:
        if options.keys() & {"adapt", "window"}:
            raise UsageError(
                "--adapt and --window score whole files. Leave out --per-line and --worst."
            )
        for rows in score_lines(files, model, terminal.note, **options):
            terminal.write("".join(_json(r) if json else _plain(r, files, model) for r in rows))
        return

    if len(model) > 1:
        raise UsageError("Several models are compared line by line. Add --per-line, or give one.")
    total = score_files(files, model[0] if model else None, terminal.note, **options)
    words = f"{loss_in_words(total.loss)} over {counted(total.characters, 'character')}"
    words += f", {total.unknown:,} of them unknown to the model" if total.unknown else ""
    terminal.write(terminal.to_json(_keys(total)) if json else words + "\n")


def _keys(score: Score) -> dict[str, Any]:
    return {"characters": score.characters, "unknown": score.unknown} | loss_keys(score.loss)


def _json(row: ScoredLine) -> str:
    place = {"model": row.model, "file": row.file, "line": row.line}
    return terminal.to_json({"text": row.text} | _keys(row.score) | place)


def _plain(row: ScoredLine, files: Sequence[str], models: Sequence[str]) -> str:
    place = f"{row.file}:{row.line}" if len(files) > 1 else str(row.line)
    cells = [f"{place:>6}", "      -" if row.score.loss is None else f"{row.score.loss:7.3f}"]
    if len(models) > 1:
        cells.append(f"{row.model or '-':{max(map(len, models))}}")
    return terminal.escaped("  ".join([*cells, row.text]), one_line=True) + "\n"
