"""A training run as its user meets it: the plan, the progress, signals, and how it ended."""

import contextlib
from typing import Any

import typer

from charrnn.analysis.baselines import ORDER, baselines
from charrnn.analysis.verdict import verdict
from charrnn.api.training import Progress, follow, opened_run, save_or_rescue
from charrnn.backends.ranks import Ranks
from charrnn.cli import terminal
from charrnn.cli.figures import clock, counted, loss_in_words, method, sizes
from charrnn.cli.progress import reading_progress, training_progress
from charrnn.cli.signals import catching_signals, stopped_status
from charrnn.errors import ResourceError
from charrnn.text.reading import Reader
from charrnn.training.loop import Ended, Run


def run_session(
    files: list[str],
    preset: str | None,
    config: str | None,
    flags: dict[str, Any],
    as_json: bool,
    ranks: Ranks,
) -> None:
    with contextlib.ExitStack() as stack:
        with reading_progress(files) as advance:
            reader = Reader(note=terminal.note, advance=advance)
            run = stack.enter_context(opened_run(files, preset, config, flags, reader, True, ranks))
        stop, caught = stack.enter_context(catching_signals())
        terminal.note(_plan(run))
        with training_progress(run) as show:
            for report in follow(run, stop, terminal.note):
                if isinstance(report, Progress):
                    show(report)
                else:
                    ending = report
        stopped = stopped_status(caught, ranks)
        if run.state.record.step == 0:
            terminal.note("Stopped before the first step, so there is nothing to save.")
            raise stopped
        save_or_rescue(run)

    if not run.output:  # Rank 0 has it, and the last word.
        return
    path = str(run.output.path)
    if ending is Ended.STOPPED:
        terminal.note(
            f"Stopped after step {run.state.record.step:,} and saved. To go on:\n"
            f"  {terminal.command('train', '--resume', path)}"
        )
        if as_json:
            with contextlib.suppress(typer.Exit, ResourceError):
                terminal.write(_json(run, path, {}))
        raise stopped
    simpler = baselines(run.corpus)
    terminal.write(_json(run, path, simpler) if as_json else _summary(run, path, simpler, ending))


def _plan(run: Run) -> str:
    record, config = run.state.record, run.state.model.config
    held_out = run.corpus.held_out_characters
    rows = [
        ("Text", f"{record.train_characters:,} characters to train on, {held_out:,} held out"),
        ("Model", f"{config.cell}, {sizes(config)}: {config.count():,} parameters"),
        *zip(("Plan", "", ""), method(record, run.schedule.total_steps), strict=True),
    ]
    if (ranks := run.ranks).size > 1:
        each = counted(ranks.threads(record.recipe.threads), "thread")
        rows.append(("MPI", f"{ranks.size} ranks, {each} each"))
    if record.step:
        rows.append(("From", f"step {record.step:,}"))
    return terminal.columns(rows, "<<").rstrip()


def _json(run: Run, path: str, simpler: dict[str, float]) -> str:
    return terminal.to_json({"checkpoint": path} | run.state.figures() | {"baselines": simpler})


def _summary(run: Run, path: str, simpler: dict[str, float], ending: Ended) -> str:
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
    rows.append(("Saved", path))
    rows.append(("Try", terminal.command("sample", "-m", path, *more)))
    return terminal.columns(rows, "<<")
