"""Going on with a saved run."""

import math
import os
from dataclasses import replace
from pathlib import Path

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.loading import checking, load_checkpoint
from charrnn.checkpoint.log import RunLog, new_id
from charrnn.checkpoint.records import A_MODEL, record_of, with_record
from charrnn.corpus.batches import make_batches
from charrnn.corpus.corpus import Corpus
from charrnn.files.reading import LABELLING
from charrnn.files.sources import shown_name
from charrnn.jobs.train.devices import require_memory_to_train
from charrnn.jobs.train.fine_tuning import scarce_labels
from charrnn.jobs.train.material import read_corpus
from charrnn.jobs.train.places import places_to_try
from charrnn.jobs.train.provenance import note_what_is_learned
from charrnn.jobs.train.request import Request
from charrnn.jobs.train.run import Run
from charrnn.settings.cell_files import require_same_cell
from charrnn.settings.hardware import hardware_in
from charrnn.settings.recipe import BUDGETS, READING, Recipe, Settings, layered
from charrnn.system.errors import CheckpointError, Note, UsageError, working_folder
from charrnn.system.outputs import claim
from charrnn.system.words import first_few, flag

# These say how long, where and from which bytes a run goes on, not what it learns.
FREE_ON_RESUME = (
    *BUDGETS,
    "patience",
    "backend",
    "precision",
    "threads",
    "save_every",
    "keep_every",
    "val_file",
    *(key for key in (*READING, *LABELLING) if key != "record_separator"),
)


def resumed_run(request: Request, path: Path) -> Run:
    """Build the run that `path` holds. It saves there, unless the request names another output."""
    # 1. Lock the file, so that no other run updates it, and open it.
    out, output = request.out, None
    is_same = out and os.path.exists(out) and os.path.exists(path) and path.samefile(out)
    in_place = request.ranks.leads and bool(not out or is_same)
    if in_place and os.path.isfile(path):
        output = request.locks.enter_context(claim(str(path), force=True))
    saved = load_checkpoint(path, with_state=True)
    log = _log_of(saved, request)

    # 2. Read its text again.
    require_same_cell("--resume", request.asked, saved.config)
    settings = _continued(log, request.asked, request.note)
    corpus, files, settings = _same_text(request, saved, log, settings)
    inputs = [*request.inputs(request.files or files, settings), str(path)]
    output = output or request.claim_out(inputs)
    if (files, working_folder()) != (log.files, log.folder):
        # A copy of this checkpoint may still need the record as it is.
        log.files, log.folder, log.id = files, working_folder(), new_id()

    # 3. Take up the new settings.
    recipe = Recipe(**settings)
    rate_rises = log.change_recipe(recipe)
    if recipe.patience:
        log.history.last_is_best = False
    if log.is_out_of_patience:
        request.note(
            f"This run takes no more steps: it has used up --patience {recipe.patience}. "
            "To go on, give a larger one."
        )
    elif rate_rises:
        request.note(
            "The rate had fallen for the old budget. It warms up again until step "
            f"{log.step + log.second_warmup:,}, so the loss will rise before it falls."
        )
    if not log.fingerprints:
        note_what_is_learned(log, corpus, None, request.note)
    batches = make_batches(corpus, settings)
    require_memory_to_train(saved.config, batches, recipe.threads, request.ranks)

    # 4. An old model gets the bag that it lacks, unless that would not know some label.
    if saved.tokenizer.labels and not saved.bag and not scarce_labels(corpus, settings, saved):
        request.note("The model gets a bag of n-grams, so `classify` will give new answers.")
        bag = request.others.learn_bag(corpus, settings, request.note)
        saved = saved._replace(bag=bag, calibration=None)
    run = Run(request, corpus, batches, saved._replace(log=log))
    del saved  # The run has copied its state, and `save_to` makes two more copies.
    if output:
        run.save_to(output, holds_this_run=in_place, force=request.force, inputs=inputs)
    return run


def _log_of(saved: Checkpoint, request: Request) -> RunLog:
    """Refuse a checkpoint that cannot resume."""
    saved.require_network()
    if not saved.state or not saved.log:
        raise CheckpointError(
            f"{saved.path} holds weights but no training state. Train on from it with --init-from."
        )
    with checking(saved.path):
        planned = saved.log.recipe.model_config(saved.tokenizer, saved.config.equations)
        if replace(planned, ngram_rows=saved.config.ngram_rows) != saved.config:
            raise ValueError("its training state disagrees with its metadata")
    # A rank on another host would not have the record.
    return with_record(saved.log, request.ranks.agreed(record_of(saved.log)))


def _same_text(
    request: Request, saved: Checkpoint, log: RunLog, settings: Settings
) -> tuple[Corpus, list[str], Settings]:
    """Returns the run's corpus, the files that had it, and the settings that read it."""
    tokenizer, reader = saved.tokenizer, replace(request.reader, rules=log.rules)
    for files, val_file in places_to_try(log, request.files, request.asked):
        if val_file:
            settings = settings | {"val_file": val_file}
        request.inputs(files, settings)  # It refuses a file that is missing.
        corpus = read_corpus(files, settings, reader, tokenizer)
        # Reading the text again has counted its labels again, so only their names must agree.
        found = corpus.tokenizer
        is_alike = replace(found, labels=tokenizer.labels) == tokenizer
        is_alike &= found.labels.keys() == tokenizer.labels.keys()
        if is_alike and corpus.digest == log.digest:
            return replace(corpus, tokenizer=tokenizer), list(map(str, files)), settings
    raise UsageError(
        f"{first_few(list(map(shown_name, files)), 3)} is not the text that {saved.path} was being "
        "trained on. Give the same files in the same order, or use --init-from for new text."
    )


def _continued(log: RunLog, asked: Settings, note: Note) -> Settings:
    """Returns the run's settings, with the changes that were asked for and are allowed."""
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
