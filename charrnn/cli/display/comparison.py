"""Progress and results of `charrnn compare`: as a table, JSON, CSV or a page."""

import os
import shutil

from charrnn.cli.display import terminal
from charrnn.files import spreadsheets
from charrnn.jobs.train.compare import Results
from charrnn.system.words import clock, counted, loss_keys
from charrnn.web import pages
from charrnn.web.grid_report import (
    DEFAULTS_DIFFER,
    as_html,
    defaults_table,
    differing_defaults,
    table,
)


def report(grid: Results) -> None:
    if not grid.trials:
        terminal.note(
            f"{counted(grid.planned, 'run')}, with seed {', '.join(map(str, grid.seeds))}"
        )
        return
    last = grid.trials[-1]
    result = last.figures["error"] or f"done in {clock(last.figures['seconds'])}"
    if last.figures["checkpoint"]:
        result += f", saved as {last.figures['checkpoint']}"
    terminal.note(f"{len(grid.trials)}/{grid.planned} {last.name}: {result}")


def as_text(grid: Results) -> str:
    """Samples are cut to fit the terminal."""
    rows = table(grid.trials, grid.baselines, grid.test_baselines)
    align = "<>>".ljust(len(rows[0]), "<")
    figures = terminal.columns([r[:-1] for r in rows], align[:-1])
    taken = max(map(terminal.width, figures.split("\n")))
    left = max(12, shutil.get_terminal_size((160, 24)).columns - taken - 2)
    text = terminal.columns([(*r[:-1], terminal.cut(r[-1], left)) for r in rows], align)
    if defaults := defaults_table(grid.trials):
        align = "<" + ">" * (len(defaults[0]) - 1)
        text += f"\n{DEFAULTS_DIFFER}\n{terminal.columns(defaults, align)}"
    return text


def as_json(grid: Results) -> str:
    runs = [trial.figures for trial in grid.trials]
    of_test = {"test_baselines": grid.test_baselines} if grid.test_baselines else {}
    return terminal.to_json({"runs": runs, "baselines": grid.baselines} | of_test)


def as_csv(grid: Results) -> bytes:
    rows, defaults = [], differing_defaults(grid.trials)
    has_models = any(trial.figures["checkpoint"] for trial in grid.trials)
    for trial in grid.trials:
        row = trial.varied | trial.figures
        del row["settings"]
        path, sample, error = row.pop("checkpoint"), row.pop("sample"), row.pop("error")
        loss = None if error else row["val_loss" if grid.baselines else "train_loss"]
        row |= {"perplexity": loss_keys(loss)["perplexity"], "sample": sample, "error": error}
        if has_models:
            row["checkpoint"] = path
        rows.append(
            row | {key: trial.figures["settings"].get(key) for key in defaults if key not in row}
        )
    return spreadsheets.as_csv(rows)


def as_page(grid: Results, files: list[str]) -> bytes:
    names = ", ".join(os.path.basename(file) for file in files[:3] if os.path.isfile(file))
    body = as_html(grid.trials, grid.baselines, grid.test_baselines)
    return pages.page(f"Models of {names}" if names else "Models", body)
