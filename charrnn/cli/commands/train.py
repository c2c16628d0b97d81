"""charrnn train"""

import contextlib
import functools
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Annotated, Any

import typer

from charrnn.analysis.baselines import baselines
from charrnn.api.monitor import Progress
from charrnn.api.training import drive, open_job, run_for
from charrnn.cli.display import runs, terminal
from charrnn.cli.flags import argument, with_flags
from charrnn.settings.recipe import SETTINGS
from charrnn.system.errors import ResourceError
from charrnn.training.run import Run

OUT_HELP = "Where to save. Otherwise a new file in checkpoints/."


@with_flags("preset", "config", "resume", "out", "force", *SETTINGS, helps={"out": OUT_HELP})
def command(
    files: Annotated[
        list[str] | None, argument("FILE", "Text to learn from, or a folder; - is stdin.")
    ] = None,
    *,
    mpi: bool | None = None,
    json: bool = False,
    **options: Any,
) -> None:
    """Train a model on text files.

    Flags override --config, which overrides --preset. Sizes, rates and the budget that are left
    out are chosen from the length and alphabet of the text. Ctrl-C saves and stops.
    """
    from charrnn.cli.monitor import terminal_monitor  # Rich is slow to import.

    with (
        terminal_monitor(one_run=True) as monitor,
        open_job(files or [], options, monitor, mpi) as job,
    ):
        job.began = terminal.started or job.began
        run = run_for(job, always_save=True)
        # The baselines start after the last step, and use the core that the last save leaves.
        counting = functools.cache(lambda: ThreadPoolExecutor(1).submit(baselines, run.corpus))

        def watch(progress: Progress) -> None:
            monitor.progress(progress)
            if progress.fraction == 1 and run.autosave:
                counting()

        drive(run, replace(monitor, progress=watch))
        signal = monitor.first_signal(job.ranks)
    if not (path := run.figures()["checkpoint"]):  # Under MPI, only one process has a path.
        return
    if run.ending == "stopped":
        _report_stop(run, path, json)
    else:
        try:
            losses = counting().result()
            document = run.figures() | {"baselines": losses}
            terminal.write(terminal.to_json(document) if json else runs.summary(run, losses))
        except KeyboardInterrupt:
            terminal.note(f"Stopped after training. The model is saved in {path}")
            raise
    if signal:
        raise typer.Exit(128 + signal)


def _report_stop(run: Run, path: str, json: bool) -> None:
    if not run.log.step:
        terminal.note("Stopped before the first step, so there is nothing to save.")
        return
    resume = terminal.command("train", "--resume", path)
    if run.ranks.size > 1:
        launcher = "srun" if "SLURM_STEP_NUM_TASKS" in os.environ else "mpiexec"
        resume = f"{launcher} -n {run.ranks.size} {resume} --mpi"
    terminal.note(f"Stopped after step {run.log.step:,} and saved. To go on:\n  {resume}")
    if json:
        with contextlib.suppress(typer.Exit, ResourceError):
            terminal.write(terminal.to_json(run.figures() | {"baselines": {}}))
