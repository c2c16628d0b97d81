"""A run in words: its plan before it starts, and its summary when it has ended."""

import os

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.description import accuracy_in_words, bag_title, title
from charrnn.checkpoint.log import RunLog
from charrnn.cli.display import terminal
from charrnn.files.reading import LABELLING
from charrnn.jobs.train.ready_baseline import ReadyBaseline
from charrnn.jobs.train.run import Run
from charrnn.jobs.train.verdict import verdict
from charrnn.settings.arguments import several
from charrnn.settings.recipe import DEFAULTS, MODES, READING
from charrnn.system.words import BASELINES, clock, counted, flag, loss_in_words


def plan(run: Run) -> str:
    log, held_out = run.log, run.corpus.held_out_characters
    rows = [
        ("Text", f"{log.train_characters:,} characters to train on, {held_out:,} held out"),
        ("Model", f"{title(run.config)}: {run.config.parameters:,} parameters"),
        *zip(("Plan", "", ""), method(log, log.total_steps), strict=True),
    ]
    if run.ranks.size > 1:
        rows.append(("MPI", f"{run.ranks.size} ranks, {counted(run.workers.count, 'thread')} each"))
    if log.recipe.backend == "jax":
        rows.append(("Device", run.trainer.device))
    if log.step:
        rows.append(("From", f"step {log.step:,}"))
    return terminal.labelled(rows).rstrip()


def method(log: RunLog, steps: int | None) -> list[str]:
    """Three lines on how a run trains. `steps` is None while only its time is known."""
    recipe = log.recipe
    length = clock(recipe.time or 0)
    if steps is not None:
        length = f"{counted(steps, 'step')} ({steps / log.steps_per_epoch:,.1f} epochs)"
    penalties = f"decay {recipe.weight_decay:g}, dropout {recipe.dropout:g}"
    penalties += f", weight dropout {recipe.weight_dropout:g}" if recipe.weight_dropout else ""
    penalties += f", {recipe.imitation:.0%} imitation" if recipe.imitation else ""
    negatives = f", {counted(recipe.negatives, 'negative label')}" if recipe.negatives else ""
    mixed = "mixed precision, " if recipe.precision == "mixed" else ""
    threads = "" if recipe.backend == "jax" else f"{counted(recipe.threads, 'thread')}, "
    return [
        f"{length}, batch {recipe.batch} × {recipe.seq_len}{negatives}",
        f"{recipe.optimizer}, rate {recipe.lr:g}, {penalties}, clip {recipe.clip:g}",
        f"{recipe.backend} backend, {mixed}{threads}seed {recipe.seed}",
    ]


def summary(run: Run, baselines: dict[str, float], ready: ReadyBaseline | None) -> str:
    log, figures = run.log, run.figures()
    took = f"{counted(log.step, 'step')} in {clock(log.seconds)}"
    took += f", {figures['chars_per_second'] or 0:,.0f} characters a second"
    took += ", until it stopped improving" if run.stop_reason == "patience" else ""
    rows = [("Trained", took), ("Training", loss_in_words(figures["train_loss"]))]
    if best := log.history.best:
        when = "" if best.step == log.step else f" at step {best.step:,}"
        rows.append(("Validation", loss_in_words(best.loss) + when))
        if when:
            rows.append(("At the end", loss_in_words(figures["last_val_loss"])))
        losses = ", ".join(f"{BASELINES[key]} {loss:.4f}" for key, loss in baselines.items())
        rows += [("Baselines", losses), ("Verdict", verdict(log, run.corpus, baselines, ready))]
    if run.bag and run.bag.accuracy:
        rows.append(("Accuracy", accuracy_in_words(run.bag.accuracy)))
    counts = {"text": [], "lines": ["--count", 10], "records": ["--count", 3]}
    path, mode = figures["checkpoint"], run.corpus.tokenizer.options.mode
    commands = [("Try", terminal.command("sample", "-m", path, *counts[mode]))]
    if ready:
        commands.append(("Better", _command_to_fine_tune(log, ready.name)))
    if run.snapshots:
        rows.append(("Kept", run.snapshots.describe()))
    return terminal.labelled(rows, [("Saved", path), *commands])


def classifier_summary(saved: Checkpoint) -> str:
    assert saved.log and saved.bag and saved.bag.accuracy
    rows = [
        ("Trained", f"{bag_title(saved.bag)}, in {clock(saved.log.seconds)}"),
        ("Accuracy", accuracy_in_words(saved.bag.accuracy)),
    ]
    command = terminal.command("classify", "FILE", "-m", saved.path)
    return terminal.labelled(rows, [("Saved", str(saved.path)), ("Try", command)])


def _command_to_fine_tune(log: RunLog, name: str) -> str:
    """It reads the same text in the same way, and leaves all else to the defaults."""
    words = [path if os.path.isfile(path) or os.path.isdir(path) else "FILE" for path in log.files]
    for key in (*MODES, *READING, *LABELLING, "val_file", "val_fraction"):
        value = getattr(log.recipe, key)
        if value is True:
            words.append(flag(key))
        elif value and value != DEFAULTS.get(key):
            words += [f"{flag(key)}={one}" for one in several(value)]
    return terminal.command("train", *words, "--init-from", name)
