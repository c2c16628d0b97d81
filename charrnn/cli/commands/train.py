"""charrnn train"""

import contextlib
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Annotated, Any

import typer

from charrnn.api.training import request_for
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.description import accuracy_keys
from charrnn.cli.display import runs, terminal
from charrnn.cli.flags import argument, with_flags
from charrnn.jobs.train.baselines import baselines
from charrnn.jobs.train.loop import fraction_spent
from charrnn.jobs.train.ready_baseline import ReadyBaseline, better_ready_model
from charrnn.jobs.train.run import Run
from charrnn.jobs.train.train import train
from charrnn.jobs.train.without_network import train_without_network
from charrnn.settings.recipe import SETTINGS
from charrnn.system.errors import ResourceError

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

    with terminal_monitor(one_run=True) as monitor:
        watching = Baselines(monitor.progress)
        with request_for(
            files or [], options, replace(monitor, progress=watching.watch), mpi
        ) as request:
            if request.asked.get("classify_only"):
                _report_classifier(train_without_network(request, always_save=True), json)
                return
            run = train(request, always_save=True)
    path = run.figures()["checkpoint"]
    if not path:  # Under MPI, only one process has a path.
        return
    if run.stop_reason == "stopped":
        _report_stop(run, path, json)
    else:
        try:
            ready = better_ready_model(run)
            _report_end(run, watching.start(run).result(), ready, json)
        except KeyboardInterrupt:
            terminal.note(f"Stopped after training. The model is saved in {path}")
            raise
    if monitor.signals:
        raise typer.Exit(128 + monitor.signals[0])


class Baselines:
    """The losses of simple counting models, which the summary sets beside the network's.

    They are computed after the last step, on the core that the last save leaves free.
    """

    def __init__(self, show_progress: Callable[[Run], None]) -> None:
        self._show_progress = show_progress
        self._future: Future[dict[str, float]] | None = None

    def watch(self, run: Run) -> None:
        self._show_progress(run)
        if run.autosave and fraction_spent(run) == 1:
            self.start(run)

    def start(self, run: Run) -> Future[dict[str, float]]:
        self._future = self._future or ThreadPoolExecutor(1).submit(baselines, run.corpus)
        return self._future


def _report_classifier(saved: Checkpoint, json: bool) -> None:
    assert saved.log
    figures = {"checkpoint": str(saved.path)} | saved.log.summary() | accuracy_keys(saved)
    terminal.write(terminal.to_json(figures) if json else runs.classifier_summary(saved))


def _report_end(
    run: Run, losses: dict[str, float], ready: ReadyBaseline | None, json: bool
) -> None:
    if not json:
        terminal.write(runs.summary(run, losses, ready))
        return
    named = {"name": ready.name, "loss": ready.loss} if ready else None
    figures = run.figures() | accuracy_keys(run.checkpoint())
    terminal.write(terminal.to_json(figures | {"baselines": losses | {"ready": named}}))


def _report_stop(run: Run, path: str, json: bool) -> None:
    if not run.log.step:
        terminal.note("Stopped before the first step, so there is nothing to save.")
        return
    resume = terminal.command("train", "--resume", path)
    if run.ranks.size > 1:
        launcher = "srun" if "SLURM_STEP_NUM_TASKS" in os.environ else "mpiexec"
        resume = f"{launcher} -n {run.ranks.size} {resume} --mpi"
    if run.log.history.best and run.log.history.best.step == 0:
        terminal.note("No later weights have beaten the first yet, so samples will use the first.")
    terminal.note(f"Stopped after step {run.log.step:,} and saved. To go on:\n  {resume}")
    if json:
        with contextlib.suppress(typer.Exit, ResourceError):
            terminal.write(terminal.to_json(run.figures() | {"baselines": {"ready": None}}))
