"""Training a grid of models, and collecting the results."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from charrnn.checkpoint.bag import Bag
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.jobs.train.baselines import baselines
from charrnn.jobs.train.grid import Axes, require_possible, runs_of_grid
from charrnn.jobs.train.material import Material, read_material
from charrnn.jobs.train.request import Request
from charrnn.jobs.train.start import plan_run, start_run
from charrnn.jobs.train.train import finish
from charrnn.jobs.train.verdict import warn_if_unlike
from charrnn.settings.recipe import Settings
from charrnn.system.errors import DivergenceError, Stopped, UsageError
from charrnn.system.outputs import Outputs
from charrnn.system.words import flag
from charrnn.web.grid_report import Trial


@dataclass
class Results:
    """What a grid has given so far."""

    baselines: dict[str, float]
    planned: int  # runs
    seeds: list[int]
    trials: list[Trial] = field(default_factory=list)


class Comparing(NamedTuple):
    """The options of `compare`, besides those of a run."""

    axes: Axes
    seeds: int
    prefix: str
    sample: Callable[[Checkpoint, str, int], str]  # from a model, a prefix and a seed
    keeps_models: bool
    outputs: Outputs  # They are written again after each run.
    report: Callable[[Results], None]  # It is called before the first run, and after each.


def compare(request: Request, options: Comparing) -> Results:
    """Train every run of the grid, or those before a signal."""
    if given := [key for key in ("force", "out", "resume") if getattr(request, key)]:
        raise UsageError(f"compare saves no model. Leave out {flag(given[0])}.")
    request.note_if_asked_to_save()
    ranks, cells = request.ranks, options.axes.get("cell", [])
    inputs = [*request.inputs(request.files, request.asked), *cells]
    with (options.outputs if ranks.leads else Outputs()).claimed(inputs) as save:
        # 1. Read the text, and plan the runs. Each has one rank.
        require_possible(request, options.axes, options.seeds)
        material = read_material(request, cells)
        corpus, request = material.corpus, replace(request, ranks=ranks.apart())
        runs = runs_of_grid(request, material, options.axes, options.seeds)
        warn_if_unlike(corpus, request.note)
        corpus.tokenizer.prefix(options.prefix, request.note)  # It warns of an unknown character.
        results = Results(baselines(corpus), len(runs), sorted({own["seed"] for _, own in runs}))
        options.report(results)
        bag = None
        if options.keeps_models:
            bag = request.others.learn_bag(corpus, request.asked, request.note)

        # 2. Train them, in rounds of one run for each rank.
        for start in range(0, len(runs), ranks.size):
            trial = None
            if start + ranks.rank < len(runs):
                point, asked = runs[start + ranks.rank]
                trial = _trial(request, material, options, point, asked, bag)
            for finished in filter(None, ranks.allgather(trial)):
                results.trials.append(finished)
                save(results)
                options.report(results)
            if request.monitor.share_signals(ranks):
                break
    return results


def _trial(
    request: Request,
    material: Material,
    options: Comparing,
    point: Settings,
    asked: Settings,
    bag: Bag | None,
) -> Trial | None:
    """Train one run of the grid. Returns None if a signal stopped it."""
    try:
        plan = plan_run(request, material, asked)
        recipe = replace(plan.recipe, threads=request.ranks.threads(plan.recipe.threads))
        run = start_run(request, material, plan._replace(recipe=recipe), bag)
    except Stopped:
        return None
    kept, sample, error = None, None, None
    try:
        finish(run, request.monitor)
        if run.stop_reason == "stopped":
            return None
        saved = run.checkpoint()._replace(state=None)
        sample = options.sample(saved, options.prefix, recipe.seed)
        kept = saved if options.keeps_models else None
    except DivergenceError as diverged:
        error = str(diverged)
    settings = run.log.recipe.settings()
    figures = {"settings": settings} | run.figures() | {"sample": sample, "error": error}
    varied = {key: settings[key] for key in ("cell", *point)} | {"cell": run.config.cell}
    return Trial(varied, point, figures, run.log.history.curves(), kept)
