"""Starting a new run. All that can be checked is checked here, before step one."""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from charrnn.checkpoint.bag import Bag
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.log import RunLog
from charrnn.corpus.batches import Batches
from charrnn.engine.backends.workers import Workers
from charrnn.engine.network.config import ModelConfig
from charrnn.engine.network.parameters import Parameters, grown, initial_parameters
from charrnn.engine.ngrams.tables import new_ngram_tables
from charrnn.jobs.train.devices import load_backend, require_memory_to_train, trainer_kind
from charrnn.jobs.train.fine_tuning import (
    inherited_settings,
    start_boundary_as_line_break,
    start_labels_apart,
)
from charrnn.jobs.train.material import Material, read_material
from charrnn.jobs.train.provenance import note_what_is_learned
from charrnn.jobs.train.request import Request
from charrnn.jobs.train.run import Run
from charrnn.settings import defaults
from charrnn.settings.recipe import MODES, Recipe, Settings
from charrnn.system.errors import Note, UsageError, working_folder

MEASURING_SECONDS = 0.1


class Plan(NamedTuple):
    asked: Settings
    recipe: Recipe  # those settings, completed with the defaults
    batches: Batches


def new_run(request: Request, always_save: bool) -> Run:
    """`always_save` takes a new name in checkpoints/, if the request names no output."""
    # A path that was asked for is tried first, since reading a large corpus takes a while.
    inputs = request.inputs(request.files, request.asked)
    output = request.claim_out(inputs)
    if "keep_every" in request.asked and not (output or always_save):
        raise UsageError("--keep-every keeps its files beside the checkpoint. Name that with out=.")
    material = read_material(request)
    plan = plan_run(request, material, request.asked, request.time_used)
    bag = request.others.learn_bag(material.corpus, request.asked, request.note)  # if labelled
    run = start_run(request, material, plan, bag)

    output = output or request.claim_unnamed(run.config.cell, always_save)
    if output:
        run.save_to(output, holds_this_run=False, force=request.force, inputs=inputs)
    run.log.seconds = request.time_used() * (plan.recipe.time or 0)
    return run


def plan_run(
    request: Request,
    material: Material,
    asked: Settings,
    time_used: Callable[[], float] = lambda: 0.0,
) -> Plan:
    """Complete these settings with the defaults for the text, and check that the run will fit."""

    def measure(config: ModelConfig, batches: Batches, settings: Settings) -> float:
        return _measure_speed(request, config, batches, settings) * (1 - time_used())

    corpus, equations, note = material.corpus, material.equations_for(asked), request.note
    settings = {"seed": material.seed} | asked | inherited_settings(material.base, asked)
    settings |= {mode: corpus.tokenizer.options.mode == mode for mode in MODES}
    base_tables = material.base.weights.ngram_tables if material.base else None
    row_size = float(base_tables.rows.std()) if base_tables else 0.0
    recipe, batches = defaults.complete(
        settings, corpus, note, measure, equations, material.strength, row_size
    )

    config = recipe.model_config(corpus.tokenizer, equations)
    cell = config.definition
    if cell.unused:
        note(f"Warning: in {config.cell}, {', '.join(cell.unused)} cannot affect h.")
    if material.base and (recipe.keep_bias or recipe.init_std is not None):
        note("--keep-bias and --init-std have no effect on weights from --init-from.")
    elif recipe.keep_bias and not cell.keep_bias:
        lack = "whose keep gate has no bias" if cell.keep else "which has no keep gate"
        note(f"--keep-bias has no effect on {config.cell}, {lack}.")
    require_memory_to_train(config, batches, recipe.threads, request.ranks)
    return Plan(asked, recipe, batches)


def start_run(request: Request, material: Material, plan: Plan, bag: Bag | None) -> Run:
    """Build a run with its first weights and an empty log."""
    corpus, base, recipe = material.corpus, material.base, plan.recipe
    log = RunLog(
        recipe,
        plan.asked,
        files=list(map(str, request.files)),
        digest=corpus.digest,
        train_characters=len(corpus.train),
        steps_per_epoch=plan.batches.steps_per_epoch,
        folder=working_folder(),
    )
    held_out_is_new = note_what_is_learned(log, corpus, base, request.note)
    if not (recipe.val_file or recipe.patience):  # Either asks for validation to choose.
        log.history.last_is_best = corpus.held_out_is_unlike

    weights = _first_weights(material, plan, request.note)
    run = Run(request, corpus, plan.batches, Checkpoint(weights, corpus.tokenizer, log, bag=bag))
    if base and base.weights.ngram_tables and run.trainer.adagrad:
        run.trainer.adagrad.assume_trained()
    # The base is kept unless the run beats it, if it has every label and can be judged fairly.
    if base and base.config.label_count == run.config.label_count and len(corpus.held_out):
        run.first_weights_may_be_best = held_out_is_new and not log.history.last_is_best
    return run


def _first_weights(material: Material, plan: Plan, note: Note) -> Parameters:
    """They are random, or else those of the base, with more for any new characters and labels."""
    corpus, recipe = material.corpus, plan.recipe
    base = material.base.weights if material.base else None
    config = recipe.model_config(corpus.tokenizer, material.equations_for(plan.asked))
    ngram_tables = None
    if recipe.ngrams:
        ngram_tables = new_ngram_tables(
            corpus.train,
            most=config.ngram_rows,
            order=recipe.ngram_order or 1,
            width=config.ngram_width,
            boundary=corpus.tokenizer.boundary_id,
            base=base.ngram_tables if base else None,
            seconds=recipe.time or 0,
        )
        config = replace(config, ngram_rows=len(ngram_tables.rows))
        if len(ngram_tables.rows) == 1:
            note("The n-gram tables are empty. Use more text, or more --ngram-rows.")
    if base:
        weights = grown(base, config, recipe.seed)
        start_boundary_as_line_break(weights, base.config, corpus.tokenizer)
        start_labels_apart(weights, base.config, recipe.seed)
    else:
        weights = initial_parameters(config, recipe.seed, recipe.init_std, recipe.keep_bias)
    weights.ngram_tables = ngram_tables
    return weights


def _measure_speed(
    request: Request, config: ModelConfig, batches: Batches, settings: Settings
) -> float:
    """Returns the characters a second in the first few steps of a throwaway model."""
    ranks = request.ranks
    require_memory_to_train(config, batches, settings["threads"], ranks)
    backend, speeds, spent = load_backend(config, settings, request), list[float](), 0.0
    weights = initial_parameters(config, seed=0).copy(backend)
    with Workers(backend, ranks.threads(settings["threads"])) as workers:
        kind = trainer_kind(settings["backend"], batches)
        trainer = kind(weights, workers, settings["optimizer"], ranks=ranks)
        carry = trainer.network.zero_state(batches.rows)
        while spent < MEASURING_SECONDS:
            start = time.perf_counter()
            # JAX would compile again for a batch of another length.
            batch = batches.at(0 if settings["backend"] == "jax" else len(speeds))
            trainer.step(batch, carry, rate=0.0, step=0)
            seconds = ranks.agreed(time.perf_counter() - start)
            if speeds:  # The first step also allocates the tapes, and does not count.
                spent += seconds
            speeds.append(batch.characters / seconds)
    request.pauses.append(trainer.seconds_compiling)
    return statistics.median(speeds[1:])
