"""Progress and results of `charrnn compare`: as a table, JSON, CSV or a page."""

import itertools
import shutil
import statistics

from charrnn.api.comparing import Comparison, Trial
from charrnn.cli.display import pages, spreadsheets, terminal
from charrnn.cli.display.chart import COLOURS, Chart, Line
from charrnn.cli.display.words import BASELINES, clock, counted, loss_keys
from charrnn.settings.options import flag


def report(grid: Comparison) -> None:
    if not grid.trials:
        terminal.note(
            f"{counted(grid.planned, 'run')}, with seed {', '.join(map(str, grid.seeds))}"
        )
        return
    last = grid.trials[-1]
    result = last.figures["error"] or f"done in {clock(last.figures['seconds'])}"
    terminal.note(f"{len(grid.trials)}/{grid.planned} {last.name}: {result}")


def _groups(grid: Comparison) -> list[list[Trial]]:
    """The runs that differ only in their seed."""
    return [list(trials) for _, trials in itertools.groupby(grid.trials, lambda t: t.point)]


def _perplexity(losses: list[float]) -> str:
    values = [min(loss_keys(loss)["perplexity"], 1e99) for loss in losses]
    spread = f" ± {statistics.stdev(values):.2g}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):#.4g}{spread}"


def _table(grid: Comparison) -> list[tuple[str, ...]]:
    key = "val_loss" if grid.baselines else "train_loss"
    measure = "perplexity" if grid.baselines else "training perplexity"
    rows: list[tuple[str, ...]] = [("model", "parameters", "time", measure, "sample")]
    for trials in _groups(grid):
        runs = [trial.figures for trial in trials]
        finished = [run for run in runs if not run["error"]]
        result = _perplexity([run[key] for run in finished]) if finished else "diverged"
        if 0 < len(finished) < len(runs):
            result += f" ({len(runs) - len(finished)} diverged)"
        seconds = statistics.fmean(run["seconds"] for run in finished or runs)
        size, sample = runs[0]["parameters"], finished[0]["sample"] if finished else ""
        rows.append((trials[0].name, f"{size:,}", clock(seconds), result, sample))
    return rows + [(BASELINES[k], "", "", _perplexity([x]), "") for k, x in grid.baselines.items()]


def _caveats(grid: Comparison) -> list[str]:
    """Defaults follow the model, so two rows may differ in more than their names say."""
    chosen = [trial.figures["settings"] for trial in grid.trials]
    keys = [k for k in chosen[0] if k not in (*grid.trials[0].point, "seed")] if chosen else []
    flags = [flag(key) for key in keys if any(s.get(key) != chosen[0][key] for s in chosen)]
    return [f"Defaults differ between rows: {', '.join(flags)}."] if flags else []


def as_text(grid: Comparison) -> str:
    """Samples are cut to fit the terminal."""
    rows = _table(grid)
    taken = max(map(terminal.width, terminal.columns([r[:-1] for r in rows], "<>><").split("\n")))
    left = max(12, shutil.get_terminal_size((160, 24)).columns - taken - 2)
    table = terminal.columns([(*r[:-1], terminal.cut(r[-1], left)) for r in rows], "<>><<")
    return table + "".join(f"\n{line}\n" for line in _caveats(grid))


def as_json(grid: Comparison) -> str:
    runs = [trial.figures for trial in grid.trials]
    return terminal.to_json({"runs": runs, "baselines": grid.baselines})


def as_csv(grid: Comparison) -> bytes:
    rows = []
    for trial in grid.trials:
        row = trial.varied | trial.figures
        del row["settings"], row["checkpoint"]
        sample, error = row.pop("sample"), row.pop("error")
        loss = None if error else row["val_loss" if grid.baselines else "train_loss"]
        rows.append(
            row | {"perplexity": loss_keys(loss)["perplexity"], "sample": sample, "error": error}
        )
    return spreadsheets.as_csv(rows)


def as_page(grid: Comparison, files: list[str]) -> bytes:
    charts = []
    for title, x, y in (("Validation", "val_step", "val_loss"), ("Training", "step", "train_loss")):
        lines, top = [], 0.0
        for colour, trials in enumerate(_groups(grid)):
            trial = next((trial for trial in trials if not trial.figures["error"]), trials[0])
            curves, diverged = trial.history, bool(trial.figures["error"])
            if len(curves[x]) > diverged:
                dashed = colour // len(COLOURS) % 2 == 1
                lines.append(Line(trial.name, curves[x], curves[y], colour, dashed))
                top = top if diverged else max(top, *curves[y][len(curves[y]) // 30 :])
        if lines:
            chart = Chart(f"{title} loss in nats, of one seed", "step", lines, top=top or 10)
            if y == "val_loss":
                level = [grid.baselines["ngram"]] * 2
                lines.append(Line(BASELINES["ngram"], chart.x_range(), level, 6, dashed=True))
            charts.append(pages.figure(chart))
    caveats = map(pages.paragraph, _caveats(grid))
    return pages.page(
        f"Models of {', '.join(files[:3])}", pages.table(_table(grid)), *caveats, *charts
    )
