"""Going on with a saved run."""

import math
import os
import stat
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from charrnn.backends.hardware import hardware_in
from charrnn.network import checkpoint
from charrnn.network.records import A_MODEL, A_PATTERN, record_of, with_record
from charrnn.settings.cell_files import require_same_cell
from charrnn.settings.recipe import BUDGETS, LABELLING, READING, Recipe, Settings, layered
from charrnn.system.errors import CheckpointError, Note, TextError, UsageError, working_folder
from charrnn.system.outputs import claim
from charrnn.system.words import first_few, flag
from charrnn.text.batches import make_batches
from charrnn.text.fingerprints import Fingerprint
from charrnn.text.sources import INLINE, STDIN, shown_name
from charrnn.training.job import Job
from charrnn.training.labelled import bag_for, scarce_labels
from charrnn.training.log import RunLog
from charrnn.training.run import Run

# These say how long, where and from which bytes a run goes on, not what it learns.
FREE_ON_RESUME = (
    *BUDGETS, "patience", "backend", "precision", "threads", "save_every", "val_file",
    *(key for key in (*READING, *LABELLING) if key != "record_separator"),
)  # fmt: skip


def resumed_run(job: Job, path: Path) -> Run:
    """It updates `path` in place, unless the job names another output."""
    out, output = job.out, None
    is_same = out and os.path.exists(out) and os.path.exists(path) and path.samefile(out)
    in_place = job.ranks.leads and bool(not out or is_same)
    if in_place and os.path.isfile(path):  # It is locked first, so that no other run updates it.
        output = job.locks.enter_context(claim(str(path), force=True))
    saved = checkpoint.load(path, with_state=True)
    if record := job.ranks.agreed(record_of(saved.training)):  # Another host would not have it.
        saved = saved._replace(training=with_record(saved.training or {}, record))
    if not saved.state or not (log := RunLog.of(saved)):
        raise CheckpointError(
            f"{path} holds weights but no training state. Train on from it with --init-from."
        )
    config, tokenizer = saved.weights.config, saved.tokenizer
    with checkpoint.checking(path):
        planned = log.recipe.model_config(tokenizer, config.equations)
        if replace(planned, ngram_rows=config.ngram_rows) != config:
            raise ValueError("its training state disagrees with its metadata")
    require_same_cell("--resume", job.asked, config)
    settings = _continued(log, job.asked, job.note)

    for texts, val_file in _places(log, job.files, job.asked):
        settings |= {"val_file": val_file} if val_file else {}
        inputs = job.inputs(texts, settings)
        corpus = job.read_corpus(texts, settings, tokenizer, log.split)
        # Reading the text again has counted its labels again, so only their names must agree.
        found = corpus.tokenizer
        is_alike = replace(found, labels=tokenizer.labels) == tokenizer
        is_alike &= found.labels.keys() == tokenizer.labels.keys()
        if is_alike and corpus.digest == log.digest:
            corpus = replace(corpus, tokenizer=tokenizer)
            break
    else:
        raise UsageError(
            f"{first_few(list(map(shown_name, texts)), 3)} is not the text that {path} was being "
            "trained on. Give the same files in the same order, or use --init-from for new text."
        )
    output = output or job.claim_out(inputs)
    log.files, log.folder = list(map(str, texts)), working_folder()
    log.fingerprints = log.fingerprints or [Fingerprint.of(corpus)]
    if log.split < 4:  # Those rules left copies on both sides.
        job.warn_if_learned(corpus, [Fingerprint.of(corpus)])
    rate_rises = log.change_recipe(recipe := Recipe(**settings))
    log.history.last_is_best &= not recipe.patience
    if log.is_out_of_patience:
        job.note(
            f"This run takes no more steps: it has used up --patience {recipe.patience}. "
            "To go on, give a larger one."
        )
    elif rate_rises:
        job.note(
            "The rate had fallen for the old budget. It warms up again until step "
            f"{log.step + log.second_warmup:,}, so the loss will rise before it falls."
        )
    batches = make_batches(corpus, settings)
    job.require_memory(config, batches, recipe.threads)
    # A model from before format 5 has no bag. One fitted now would not know a scarce label.
    if tokenizer.labels and not saved.bag and not scarce_labels(corpus, settings, saved):
        job.note("The model gets a bag of n-grams, so `classify` will give new answers.")
        saved = saved._replace(bag=bag_for(corpus, settings, job.note), calibration=None)
    run = Run(job, corpus, batches, log, saved)
    del saved  # The run has copied its state, and `save_to` makes two more copies.
    if output:
        run.save_to(output, holds_this_run=in_place)
    return run


def _continued(log: RunLog, asked: Settings, note: Note) -> Settings:
    stored = log.recipe.settings()
    if asked.get("init_from") == A_MODEL:
        raise UsageError("A run goes on from its own weights. Leave out --init-from or --resume.")
    for key, value in asked.items():
        unchanged = (
            stored.get(key, 0 if key in ("ngrams", "lookback") else None),
            log.asked.get(key),
        )
        is_unnamed = key == "init_from" and stored.get(key) == A_MODEL
        if key not in (*FREE_ON_RESUME, "cell") and value not in unchanged and not is_unnamed:
            raise UsageError(
                f"--resume cannot change {flag(key)} from {stored.get(key, 'its default')} to "
                f"{value}. Leave it out, or use --init-from to start a new run from these weights."
            )
    changes = {key: asked[key] for key in FREE_ON_RESUME if key in asked}
    for key in ("backend", "precision"):
        if changes.get(key) == "auto":
            del changes[key]
    if (stored["backend"], asked.get("backend")) == ("jax", "auto"):
        changes["backend"] = "auto"
    settings = layered(stored, changes)
    settings["backend"] = hardware_in(settings).backend_for(math.inf, 0)  # It refuses a conflict.
    if settings["precision"] != stored["precision"] and "precision" not in changes:
        note(f"The run goes on in float32: {settings['backend']} has no mixed precision.")
    total = Recipe(**settings).total_steps(log.steps_per_epoch)
    if (total or math.inf) < log.step or asked.get("time", math.inf) < log.seconds:
        raise UsageError(
            f"A new budget is a total, and this run has done {log.step:,} steps in "
            f"{log.seconds:,.0f} s already. Give a larger one, or none to finish its own."
        )
    return settings


def _places(
    log: RunLog, files: Sequence[str], asked: Settings
) -> list[tuple[tuple[str, ...], str | None]]:
    """The texts and validation file to try: where they were typed, then in this folder.

    The whole folder may have been moved or copied.
    """
    if not files and INLINE in log.files:
        raise UsageError("This run was given its text as a string. Give the same text again.")
    if not files and STDIN in log.files and stat.S_ISCHR(os.fstat(0).st_mode):
        raise UsageError("This run read standard input. Pipe in the same text, or name its file.")

    if log.folder is None:
        return [_named_again(log, files, asked)]

    typed_in, stored = "" if log.folder == working_folder() else log.folder, log.recipe.val_file

    def find(name: str, folders: Sequence[str]) -> str:
        paths = [os.path.join(folder, name) for folder in folders if name != STDIN]
        return next(filter(os.path.exists, paths), name)

    places = []
    for folders in ([typed_in], ["", typed_in]):
        texts = tuple(files or (find(name, folders) for name in log.files))
        places.append((texts, asked.get("val_file", stored and find(stored, folders))))
    texts, val_file = places[-1]
    for name in (*(() if files else texts), *(() if "val_file" in asked else [val_file])):
        if name and name != STDIN and not os.path.exists(name):
            how = "as in `charrnn train FILE --resume MODEL`"
            how = "with --val-file" if name == val_file else how
            raise TextError(f"This run's text, {name}, has moved. Name it, {how}.")
    return list(dict.fromkeys(places))


def _named_again(
    log: RunLog, files: Sequence[str], asked: Settings
) -> tuple[tuple[str, ...], str | None]:
    """Without its record, a run knows no path. So the user must give each one."""
    recipe, missing = log.recipe, []
    if not files and log.files != [STDIN]:
        missing += log.files[:5]
    if recipe.val_file not in (None, STDIN) and "val_file" not in asked:
        missing.append(f"--val-file {recipe.val_file}")
    if A_PATTERN in (recipe.include or ()) and "include" not in asked:
        missing.append(f"--include {A_PATTERN}")
    if missing:
        raise TextError(
            "This machine has no record of where this run's text is. Name it, as in "
            f"`charrnn train {' '.join(missing)} --resume MODEL`."
        )
    return tuple(files or log.files), asked.get("val_file", recipe.val_file)
