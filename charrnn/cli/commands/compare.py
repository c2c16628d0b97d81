"""charrnn compare"""

import functools
from typing import Annotated, Any

import typer

from charrnn.api.comparing import run_grid
from charrnn.cli.display import comparison, terminal
from charrnn.cli.flags import argument, outputs, with_flags
from charrnn.settings.options import LISTABLE
from charrnn.settings.recipe import SETTINGS

KEYS = ["prefix", "vary", "test_file", "preset", "config", "out", "csv", "html", "force"]
KEYS += [key for key in SETTINGS if key not in ("save_every", "keep_every", "classify_only")]
HELPS = {
    "csv": "Save a row for each run.",
    "out": "A folder to save each run's model in.",
}


@with_flags(*KEYS, lists=LISTABLE, helps=HELPS)
def command(
    files: Annotated[list[str], argument("FILE", "Text to learn from.")],
    *,
    seeds: int = 1,
    mpi: bool | None = None,
    json: bool = False,
    **options: Any,
) -> None:
    """Train a grid of models on the same text and seeds, and tabulate them.

    Commas make the grid, as in --cell rnn,gru,lstm --hidden 32,64. Models are saved only with
    --out. Ctrl-C prints the rows that have finished.
    """
    from charrnn.cli.monitor import terminal_monitor  # Rich is slow to import.

    page = functools.partial(comparison.as_page, files=files)
    saved = outputs(options, csv=comparison.as_csv, html=page)
    options["force"] = saved.force or None  # It is for the models too.
    with terminal_monitor(one_run=False) as monitor:
        result = run_grid(files, options, monitor, seeds, comparison.report, outputs=saved, mpi=mpi)
    terminal.write((comparison.as_json if json else comparison.as_text)(result))
    if monitor.signals:
        terminal.note(f"Stopped after {len(result.trials)} of {result.planned} runs.")
        raise typer.Exit(128 + monitor.signals[0])
