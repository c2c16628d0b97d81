"""Progress and results of `charrnn compare`: as a table, JSON, CSV or a page."""

import os
import shutil

from charrnn.api import tabulating
from charrnn.api.comparing import Comparison
from charrnn.api.words import clock, counted, loss_keys
from charrnn.cli.display import spreadsheets, terminal
from charrnn.web import pages


def report(grid: Comparison) -> None:
    if not grid.trials:
        terminal.note(
            f"{counted(grid.planned, 'run')}, with seed {', '.join(map(str, grid.seeds))}"
        )
        return
    last = grid.trials[-1]
    result = last.figures["error"] or f"done in {clock(last.figures['seconds'])}"
    terminal.note(f"{len(grid.trials)}/{grid.planned} {last.name}: {result}")


def as_text(grid: Comparison) -> str:
    """Samples are cut to fit the terminal."""
    rows = tabulating.table(grid)
    taken = max(map(terminal.width, terminal.columns([r[:-1] for r in rows], "<>><").split("\n")))
    left = max(12, shutil.get_terminal_size((160, 24)).columns - taken - 2)
    table = terminal.columns([(*r[:-1], terminal.cut(r[-1], left)) for r in rows], "<>><<")
    return table + "".join(f"\n{line}\n" for line in tabulating.caveats(grid))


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
    names = ", ".join(os.path.basename(os.path.normpath(file)) for file in files[:3])
    return pages.page(f"Models of {names}", tabulating.as_html(grid))
