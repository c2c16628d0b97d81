"""A training run as its user meets it: the plan, the progress, signals, and how it ended."""

import contextlib
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path
from threading import Event

import typer

from charrnn.analysis.baselines import ORDER, baselines
from charrnn.analysis.verdict import verdict
from charrnn.backends.choice import load_backend
from charrnn.backends.workers import Workers
from charrnn.cli import terminal
from charrnn.cli.figures import clock, counted, loss_in_words, method, sizes
from charrnn.cli.progress import reading_progress, training_progress
from charrnn.errors import ResourceError
from charrnn.outputs import Output
from charrnn.text.reading import Reader
from charrnn.training.loop import Ended, Run, SaveFailed
from charrnn.training.recipe import Settings
from charrnn.training.start import new_run, resumed_run


def run_session(
    files: list[str],
    asked: Settings,
    out: Path | None,
    force: bool,
    resume: Path | None,
    configs: list[str],
    as_json: bool,
) -> None:
    with contextlib.ExitStack() as stack:
        with reading_progress(files) as advance:
            arguments = (
                files,
                asked,
                Reader(note=terminal.note, advance=advance),
                out,
                force,
                configs,
            )
            run = stack.enter_context(
                resumed_run(resume, *arguments) if resume else new_run(*arguments)
            )
        stop, caught = stack.enter_context(_catching_signals())
        terminal.note(_plan(run))

        recipe, ending = run.state.record.recipe, Ended.STOPPED
        warned = None
        backend = load_backend(recipe.backend, terminal.note)
        with Workers(backend, recipe.threads, stop) as workers, training_progress(run) as show:
            for event in run.train(workers):
                show(event)
                if isinstance(event, SaveFailed) and warned != (run.saved_step, event):
                    warned = run.saved_step, event
                    terminal.note(f"Warning: {event.message} Training goes on, and will try again.")
                elif isinstance(event, Ended):
                    ending = event

        if run.state.record.step == 0:
            terminal.note("Stopped before the first step, so there is nothing to save.")
            raise typer.Exit(128 + caught[0])
        _save_or_rescue(run)

    if ending is Ended.STOPPED:
        terminal.note(
            f"Stopped after step {run.state.record.step:,} and saved. To go on:\n"
            f"  {terminal.command('train', '--resume', run.output.path)}"
        )
        if as_json:
            with contextlib.suppress(typer.Exit, ResourceError):
                terminal.write(_json(run, {}))
        raise typer.Exit(128 + caught[0])
    simpler = baselines(run.corpus)
    terminal.write(_json(run, simpler) if as_json else _summary(run, ending, simpler))


@contextlib.contextmanager
def _catching_signals() -> Iterator[tuple[Event, list[int]]]:
    """A signal only asks for a stop, so a second Ctrl-C cannot break into the save."""
    stop, caught = Event(), []

    def catch(number: int, _: object) -> None:
        caught.append(number)
        if len(caught) == 1:
            stop.set()

    numbers = [signal.SIGINT, signal.SIGTERM]
    hangup = getattr(signal, "SIGHUP", None)
    if hangup and signal.getsignal(hangup) is not signal.SIG_IGN:  # nohup ignores it on purpose.
        numbers.append(hangup)
    before = {number: signal.signal(number, catch) for number in numbers}
    try:
        yield stop, caught
    finally:
        if not caught:  # Otherwise the program is on its way out, with a last line to print.
            for number, handler in before.items():
                signal.signal(number, handler)


def _save_or_rescue(run: Run) -> None:
    try:
        run.save()
    except ResourceError as error:
        try:
            folder = Path(tempfile.mkdtemp(prefix="charrnn-"))
            run.output = Output(folder / run.output.path.name)
            run.save()
        except (OSError, ResourceError):
            earlier = f"The save from step {run.saved_step:,} is whole." if run.saved_step else ""
            raise ResourceError(f"{error}\n{earlier}".strip()) from error
        raise ResourceError(
            f"{error}\nThe model was saved as {run.output.path} instead. Move it somewhere safe."
        ) from error


def _plan(run: Run) -> str:
    record, config = run.state.record, run.state.model.config
    held_out = run.corpus.held_out_characters
    rows = [
        ("Text", f"{record.train_characters:,} characters to train on, {held_out:,} held out"),
        ("Model", f"{config.cell}, {sizes(config)}: {config.count():,} parameters"),
        *zip(("Plan", "", ""), method(record, run.schedule.total_steps), strict=True),
    ]
    if record.step:
        rows.append(("From", f"step {record.step:,}"))
    return terminal.columns(rows, "<<").rstrip()


def _json(run: Run, simpler: dict[str, float]) -> str:
    config = run.state.model.config
    model = {"checkpoint": str(run.output.path), "cell": config.cell, "parameters": config.count()}
    return terminal.to_json(model | run.state.record.summary() | {"baselines": simpler})


def _summary(run: Run, ending: Ended, simpler: dict[str, float]) -> str:
    record, mode = run.state.record, run.corpus.options.mode
    figures, best = record.summary(), record.history.best
    took = f"{counted(record.step, 'step')} in {clock(record.seconds)}"
    took += f", {figures['chars_per_second'] or 0:,.0f} characters a second"
    rows = [
        ("Trained", took + (", until it stopped improving" if ending is Ended.PATIENCE else ""))
    ]
    rows.append(("Training", loss_in_words(figures["train_loss"])))
    if best:
        when = "" if best.step == record.step else f" at step {best.step:,}"
        rows.append(("Validation", loss_in_words(best.loss) + when))
        if when:
            rows.append(("At the end", loss_in_words(figures["last_val_loss"])))
        counting = "character frequencies {unigram:.4f}, {0}-gram model {ngram:.4f}"
        rows.append(("Baselines", counting.format(ORDER, **simpler)))
        rows.append(("Verdict", verdict(record, simpler["ngram"])))
    more = {"text": [], "lines": ["--count", 10], "records": ["--count", 3]}[mode]
    rows.append(("Saved", str(run.output.path)))
    rows.append(("Try", terminal.command("sample", "-m", run.output.path, *more)))
    return terminal.columns(rows, "<<")
