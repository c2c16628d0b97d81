"""Starting a new run. All that can be checked is checked here, before step one."""

import os
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from charrnn.backends.workers import Workers
from charrnn.bag.bag import Bag
from charrnn.network import newest
from charrnn.network.checkpoint import Checkpoint
from charrnn.network.config import ModelConfig
from charrnn.network.parameters import grown, initial_parameters
from charrnn.ngrams.tables import new_tables
from charrnn.settings import defaults
from charrnn.settings.recipe import MODES, Recipe, Settings
from charrnn.system.errors import working_folder
from charrnn.system.outputs import claim_numbered
from charrnn.text.batches import Batches
from charrnn.text.sources import STDIN
from charrnn.training.devices import trainer_kind
from charrnn.training.job import Job
from charrnn.training.labelled import bag_for
from charrnn.training.likeness import held_out_is_unlike
from charrnn.training.log import RunLog
from charrnn.training.run import Run

MEASURING_SECONDS = 0.1


def new_run(job: Job, always_save: bool) -> Run:
    """`always_save` takes a new name in checkpoints/, if the job names no output."""
    # A path that was asked for is tried first, since reading a large corpus takes a while.
    output = job.claim_out(job.inputs(job.files, job.asked))
    job.read_for_new_runs()
    recipe, batches = recipe_for(job, job.asked, job.time_used)
    bag = bag_for(job.corpus, job.asked, job.note)
    run = first_step_of(job, job.asked, recipe, batches, bag)
    if not output and always_save and job.ranks.leads:
        stem = "stdin" if job.files[0] == STDIN else _stem(job.files[0])
        path = newest.FOLDER / f"{stem or 'text'}-{_stem(run.config.cell)}{newest.SUFFIX}"
        output = job.locks.enter_context(claim_numbered(path))
    if output:
        run.save_to(output, holds_this_run=False)
    elif job.ranks.leads:
        job.note_if_asked_to_save()
    run.log.seconds = job.time_used() * (recipe.time or 0)
    return run


def recipe_for(
    job: Job, asked: Settings, time_used: Callable[[], float] = lambda: 0.0
) -> tuple[Recipe, Batches]:
    """These settings, completed with the defaults for the job's text."""

    def measure(config: ModelConfig, batches: Batches, settings: Settings) -> float:
        return _measure_speed(job, config, batches, settings) * (1 - time_used())

    tokenizer, equations = job.corpus.tokenizer, job.equations(asked)
    settings = {"seed": job.seed} | asked | job.inherited(asked)
    settings |= {mode: tokenizer.options.mode == mode for mode in MODES}
    recipe, batches = defaults.complete(settings, job.corpus, job.note, measure, equations)
    config = recipe.model_config(tokenizer, equations)
    cell = config.definition
    if cell.unused:
        job.note(f"Warning: in {config.cell}, {', '.join(cell.unused)} cannot affect h.")
    if job.base and (recipe.keep_bias or recipe.init_std is not None):
        job.note("--keep-bias and --init-std have no effect on weights from --init-from.")
    elif recipe.keep_bias and not cell.keep_bias:
        lack = "whose keep gate has no bias" if cell.keep else "which has no keep gate"
        job.note(f"--keep-bias has no effect on {config.cell}, {lack}.")
    job.require_memory(config, batches, recipe.threads)
    return recipe, batches


def first_step_of(
    job: Job, asked: Settings, recipe: Recipe, batches: Batches, bag: Bag | None
) -> Run:
    """A run with its first weights."""
    corpus, base, tables = job.corpus, job.base.weights if job.base else None, None
    config = recipe.model_config(corpus.tokenizer, job.equations(asked))
    if recipe.ngrams:
        sizes = config.ngram_rows, recipe.ngram_order or 1, config.ngram_width
        tables = new_tables(corpus, *sizes, base.tables if base else None)
        config = replace(config, ngram_rows=len(tables.rows))
        if len(tables.rows) == 1:
            job.note("The n-gram tables are empty. Use more text, or more --ngram-rows.")
    if base:
        weights = grown(base, config, recipe.seed)
    else:
        weights = initial_parameters(config, recipe.seed, recipe.init_std, recipe.keep_bias)
    weights.tables = tables
    log = RunLog(
        recipe,
        asked,
        files=list(map(str, job.files)),
        digest=corpus.digest,
        train_characters=len(corpus.train),
        steps_per_epoch=batches.steps_per_epoch,
        folder=working_folder(),
        fingerprints=job.fingerprints,
        file_sizes=job.file_sizes(job.files, asked),
    )
    if not (recipe.val_file or recipe.patience):  # Either asks for validation to choose.
        log.history.last_is_best = held_out_is_unlike(corpus)
    run = Run(job, corpus, batches, log, Checkpoint(weights, corpus.tokenizer, bag=bag))
    if base and base.tables and run.trainer.adagrad:
        run.trainer.adagrad.assume_trained()
    return run


def _measure_speed(job: Job, config: ModelConfig, batches: Batches, settings: Settings) -> float:
    """Characters a second, from the first few steps of a throwaway model."""
    job.require_memory(config, batches, settings["threads"])
    backend, speeds, spent = job.load_backend(config, settings), list[float](), 0.0
    weights = initial_parameters(config, seed=0).copy(backend)
    with Workers(backend, job.ranks.threads(settings["threads"])) as workers:
        kind = trainer_kind(settings["backend"], batches)
        trainer = kind(weights, workers, settings["optimizer"], ranks=job.ranks)
        carry = trainer.network.zero_state(batches.rows)
        while spent < MEASURING_SECONDS:
            # JAX would compile again for a batch of another length.
            start, number = time.perf_counter(), len(speeds) * (settings["backend"] != "jax")
            batch = batches.at(number)
            trainer.step(batch, carry, rate=0.0, step=0)
            seconds = job.ranks.agreed(time.perf_counter() - start)
            spent += seconds if speeds else 0  # The first step also allocates the tapes.
            speeds.append(batch.characters / seconds)
    return statistics.median(speeds[1:])


def _stem(file: str) -> str:
    name = re.sub(r"\.(gz|bz2|xz)$", "", os.path.basename(os.path.normpath(file)))
    return Path(name).stem.lstrip(".-")[:50]
