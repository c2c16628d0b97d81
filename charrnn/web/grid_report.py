"""A comparison as a table and as curves, for a terminal, a page or a notebook."""

import itertools
import statistics
from typing import Any, NamedTuple

from charrnn.system.words import BASELINES, clock, flag, loss_keys
from charrnn.web import pages
from charrnn.web.chart import COLOURS, Chart, Line

DEFAULTS_DIFFER = "Defaults differ between rows: give one a value to make it the same in all."


class Trial(NamedTuple):
    """One run of a grid."""

    varied: dict[str, Any]  # the cell and the settings that vary, as they ran
    point: dict[str, Any]  # the settings that vary, as they were asked for: a batch may shrink
    figures: dict[str, Any]  # an entry of `compare --json`
    history: dict[str, Any]
    saved: Any  # its `Checkpoint`, if the caller wants them and the run did not diverge

    @property
    def name(self) -> str:
        words = {k: f"{v:g}" if isinstance(v, float) else str(v) for k, v in self.varied.items()}
        plain = ("cell", "optimizer")
        return ", ".join(w if key in plain else f"{flag(key)[2:]} {w}" for key, w in words.items())


def _groups(grid: list[Trial]) -> list[list[Trial]]:
    """The runs that differ only in their seed."""
    return [list(trials) for _, trials in itertools.groupby(grid, lambda t: t.point)]


def _perplexity(losses: list[float | None]) -> str:
    """The mean and the spread of those that exist."""
    values = [min(loss_keys(loss)["perplexity"], 1e99) for loss in losses if loss is not None]
    spread = f" ± {statistics.stdev(values):.2g}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):#.4g}{spread}" if values else "-"


def table(
    grid: list[Trial], baselines: dict[str, float], test_baselines: dict[str, float]
) -> list[tuple[str, ...]]:
    key = "val_loss" if baselines else "train_loss"
    measure = "perplexity" if baselines else "training perplexity"
    rows = [("model", "parameters", "time", measure, "test perplexity", "sample")]
    for trials in _groups(grid):
        runs = [trial.figures for trial in trials]
        finished = [run for run in runs if not run["error"]]
        result = _perplexity([run[key] for run in finished]) if finished else "diverged"
        if 0 < len(finished) < len(runs):
            result += f" ({len(runs) - len(finished)} diverged)"
        test = _perplexity([run.get("test_loss") for run in finished])
        seconds = statistics.fmean(run["seconds"] for run in finished or runs)
        size, sample = runs[0]["parameters"], finished[0]["sample"] if finished else ""
        rows.append((trials[0].name, f"{size:,}", clock(seconds), result, test, sample))
    for name in baselines | test_baselines:
        result, test = (_perplexity([losses.get(name)]) for losses in (baselines, test_baselines))
        rows.append((BASELINES[name], "", "", result, test, ""))
    return [row if test_baselines else (*row[:-2], row[-1]) for row in rows]


def differing_defaults(grid: list[Trial]) -> list[str]:
    """Defaults follow the model, so two rows may differ in more than their names say."""
    chosen = [trial.figures["settings"] for trial in grid]
    named = {"seed", *(key for trial in grid for key in trial.point)}
    keys = dict.fromkeys(key for settings in chosen for key in settings if key not in named)
    return [key for key in keys if any(one.get(key) != chosen[0].get(key) for one in chosen)]


def defaults_table(grid: list[Trial]) -> list[tuple[str, ...]]:
    """The values of those defaults in each row. It is empty if there are none."""
    keys = differing_defaults(grid)
    if not keys:
        return []
    rows = [("model", *map(flag, keys))]
    for trials in _groups(grid):
        # A timed run is sized by its speed, which may differ from seed to seed.
        values = ([str(one.figures["settings"].get(key, "-")) for one in trials] for key in keys)
        rows.append((trials[0].name, *("/".join(dict.fromkeys(own)) for own in values)))
    return rows


def as_html(
    grid: list[Trial], baselines: dict[str, float], test_baselines: dict[str, float]
) -> str:
    charts = []
    for title, x, y in (("Validation", "val_step", "val_loss"), ("Training", "step", "train_loss")):
        lines, top = [], 0.0
        for colour, trials in enumerate(_groups(grid)):
            trial = next((trial for trial in trials if not trial.figures["error"]), trials[0])
            curves, diverged = trial.history, bool(trial.figures["error"])
            if len(curves[x]) > (1 if diverged else 0):
                dashed = colour // len(COLOURS) % 2 == 1
                lines.append(Line(trial.name, curves[x], curves[y], colour, dashed))
                top = top if diverged else max(top, *curves[y][len(curves[y]) // 30 :])
        if lines:
            chart = Chart(f"{title} loss in nats, of one seed", "step", lines, top=top or 10)
            if y == "val_loss":
                level = [baselines["ngram"]] * 2
                chart = chart._replace(top=max(chart.top, *level))
                lines.append(Line(BASELINES["ngram"], chart.x_range(), level, 6, dashed=True))
            charts.append(pages.figure(chart))
    defaults = defaults_table(grid)
    notes = [pages.paragraph(DEFAULTS_DIFFER), pages.table(defaults)] if defaults else []
    return "\n".join([pages.table(table(grid, baselines, test_baselines)), *notes, *charts])
