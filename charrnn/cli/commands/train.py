"""charrnn train"""

import contextlib
import os
from typing import Annotated, Any

import typer

from charrnn.api.training import Result, run_training
from charrnn.api.words import BASELINES, clock, counted, loss_in_words
from charrnn.cli.display import terminal
from charrnn.cli.flags import argument, with_flags
from charrnn.settings.options import SETTINGS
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

    result = None
    try:
        with terminal_monitor(one_run=True) as monitor:
            result = run_training(files or [], options, monitor, mpi, always_save=True)
        if result.path and result.ending != "stopped":  # Under MPI, only one process has a path.
            terminal.write(_document(result) if json else _summary(result))
    except KeyboardInterrupt:
        if result and result.path:
            terminal.note(f"Stopped after training. The model is saved in {result.path}")
        raise
    if result.path and result.ending == "stopped":
        _report_stop(result, json)
    if result.path and result.signal:
        raise typer.Exit(128 + result.signal)


def _report_stop(result: Result, json: bool) -> None:
    if not (steps := result.plan.log.step):
        terminal.note("Stopped before the first step, so there is nothing to save.")
        return
    resume = terminal.command("train", "--resume", result.path)
    if result.plan.processes > 1:
        launcher = "srun" if "SLURM_STEP_NUM_TASKS" in os.environ else "mpiexec"
        resume = f"{launcher} -n {result.plan.processes} {resume} --mpi"
    terminal.note(f"Stopped after step {steps:,} and saved. To go on:\n  {resume}")
    if json:
        with contextlib.suppress(typer.Exit, ResourceError):
            terminal.write(_document(result))


def _document(result: Result) -> str:
    return terminal.to_json(result.figures() | {"baselines": result.baselines})


def _summary(result: Result) -> str:
    log, figures = result.plan.log, result.figures()
    took = f"{counted(log.step, 'step')} in {clock(log.seconds)}"
    took += f", {figures['chars_per_second'] or 0:,.0f} characters a second"
    took += ", until it stopped improving" if result.ending == "patience" else ""
    rows = [("Trained", took), ("Training", loss_in_words(figures["train_loss"]))]
    if best := log.history.best:
        when = "" if best.step == log.step else f" at step {best.step:,}"
        rows.append(("Validation", loss_in_words(best.loss) + when))
        if when:
            rows.append(("At the end", loss_in_words(figures["last_val_loss"])))
        losses = (f"{BASELINES[key]} {loss:.4f}" for key, loss in result.baselines.items())
        rows += [("Baselines", ", ".join(losses)), ("Verdict", result.verdict())]
    more = {"text": [], "lines": ["--count", 10], "records": ["--count", 3]}[result.model.mode]
    command = terminal.command("sample", "-m", result.path, *more)
    return terminal.labelled(rows, [("Saved", str(result.path)), ("Try", command)])
