"""The outcomes of a grid, as a table, JSON, CSV or a page."""

import csv
import io
import itertools
import shutil
import statistics

from charrnn.analysis.baselines import ORDER
from charrnn.analysis.comparison import Outcome
from charrnn.cli import terminal
from charrnn.cli.figures import clock, loss_keys
from charrnn.cli.views import pages
from charrnn.cli.views.chart import COLOURS, Chart, Line
from charrnn.training.recipe import Settings, flag

BASELINES = {"unigram": "character frequencies", "ngram": f"{ORDER}-gram model"}


def _used(outcome: Outcome) -> Settings:
    """The cell and the options that vary, as they ran: a batch may have shrunk to fit."""
    return {key: getattr(outcome.recipe, key) for key in ("cell", *outcome.point)}


def label(outcome: Outcome) -> str:
    point = _used(outcome)
    words = (f"{value:g}" if isinstance(value, float) else str(value) for value in point.values())
    named = zip(point, words, strict=True)
    return ", ".join(
        w if key in ("cell", "optimizer") else f"{flag(key)[2:]} {w}" for key, w in named
    )


def _groups(outcomes: list[Outcome]) -> list[list[Outcome]]:
    return [list(runs) for _, runs in itertools.groupby(outcomes, lambda outcome: outcome.point)]


def _perplexity(losses: list[float]) -> str:
    values = [min(loss_keys(loss)["perplexity"], 1e99) for loss in losses]
    spread = f" ± {statistics.stdev(values):.2g}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):#.4g}{spread}"


def _table(outcomes: list[Outcome], baselines: dict[str, float]) -> list[tuple[str, ...]]:
    key = "val_loss" if baselines else "train_loss"
    measure = "perplexity" if baselines else "training perplexity"
    rows: list[tuple[str, ...]] = [("model", "parameters", "time", measure, "sample")]
    for runs in _groups(outcomes):
        finished = [run for run in runs if not run.error]
        result = _perplexity([run.figures[key] for run in finished]) if finished else "diverged"
        if 0 < len(finished) < len(runs):
            result += f" ({len(runs) - len(finished)} diverged)"
        seconds = statistics.fmean(run.figures["seconds"] for run in finished or runs)
        size, sample = runs[0].figures["parameters"], finished[0].sample if finished else ""
        rows.append((label(runs[0]), f"{size:,}", clock(seconds), result, sample or ""))
    return rows + [(BASELINES[k], "", "", _perplexity([loss]), "") for k, loss in baselines.items()]


def _caveats(outcomes: list[Outcome]) -> list[str]:
    """Defaults follow the model, so two rows may differ in more than their names say."""
    chosen = [o.recipe.settings() for o in outcomes]
    keys = [key for key in chosen[0] if key not in (*outcomes[0].point, "seed")] if chosen else []
    flags = [flag(key) for key in keys if any(s.get(key) != chosen[0][key] for s in chosen)]
    return [f"Defaults differ between rows: {', '.join(flags)}."] if flags else []


def as_text(outcomes: list[Outcome], baselines: dict[str, float]) -> str:
    """Samples are cut to fit the terminal."""
    rows = _table(outcomes, baselines)
    taken = max(map(terminal.width, terminal.columns([r[:-1] for r in rows], "<>><").split("\n")))
    room = max(12, shutil.get_terminal_size((160, 24)).columns - taken - 2)
    table = terminal.columns([(*r[:-1], terminal.cut(r[-1], room)) for r in rows], "<>><<")
    return table + "".join(f"\n{line}\n" for line in _caveats(outcomes))


def as_json(outcomes: list[Outcome], baselines: dict[str, float]) -> str:
    runs = [
        {"settings": o.recipe.settings()} | o.figures | {"sample": o.sample, "error": o.error}
        for o in outcomes
    ]
    return terminal.to_json({"runs": runs, "baselines": baselines})


def as_csv(outcomes: list[Outcome]) -> bytes:
    rows = []
    for o in outcomes:
        row = _used(o) | o.figures
        loss = o.figures["val_loss" if o.history.best else "train_loss"]
        row |= {
            "perplexity": None if o.error else loss_keys(loss)["perplexity"],
            "sample": o.sample,
        }
        del row["checkpoint"]
        rows.append(
            {key: _as_text_cell(value) for key, value in (row | {"error": o.error}).items()}
        )
    file = io.StringIO()
    writer = csv.DictWriter(file, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    text = file.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")  # Excel needs the BOM.


def _as_text_cell(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if not isinstance(value, str):
        return value
    text = terminal.escaped(value, one_line=True)
    return "'" + text if text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text


def as_page(outcomes: list[Outcome], baselines: dict[str, float], files: list[str]) -> bytes:
    charts = []
    for title, x, y in (("Validation", "val_step", "val_loss"), ("Training", "step", "train_loss")):
        lines, top = [], 0.0
        for colour, runs in enumerate(_groups(outcomes)):
            run = next((run for run in runs if not run.error), runs[0])
            if len((curves := run.history.curves())[x]) > bool(run.error):
                dashed = colour // len(COLOURS) % 2 == 1
                lines.append(Line(label(run), curves[x], curves[y], colour, dashed))
                top = top if run.error else max(top, *curves[y][len(curves[y]) // 30 :])
        if lines:
            chart = Chart(f"{title} loss in nats, of one seed", "step", lines, top=top or 10)
            if y == "val_loss":
                level = [baselines["ngram"]] * 2
                lines.append(Line(BASELINES["ngram"], chart.x_range(), level, 6, dashed=True))
            charts.append(pages.figure(chart))
    table = pages.table(_table(outcomes, baselines))
    return pages.page(
        f"Models of {', '.join(files[:3])}",
        table,
        *map(pages.paragraph, _caveats(outcomes)),
        *charts,
    )
