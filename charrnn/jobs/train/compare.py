"""Training a grid of models, and collecting the results."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from charrnn.checkpoint.bag import Bag
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.corpus.corpus import Corpus
from charrnn.jobs.train.autosave import Autosave
from charrnn.jobs.train.baselines import baselines
from charrnn.jobs.train.grid import Axes, require_possible, runs_of_grid
from charrnn.jobs.train.material import Material, read_material
from charrnn.jobs.train.model_folder import model_paths, require_folder
from charrnn.jobs.train.request import Request
from charrnn.jobs.train.start import plan_run, start_run
from charrnn.jobs.train.testing import loss_on, read_test
from charrnn.jobs.train.train import finish
from charrnn.jobs.train.verdict import warn_if_unlike
from charrnn.settings.recipe import Settings
from charrnn.system.errors import DivergenceError, Stopped, UsageError
from charrnn.system.outputs import Output, Outputs, claim
from charrnn.system.words import flag
from charrnn.web.grid_report import Trial


@dataclass
class Results:
    """What a grid has given so far."""

    baselines: dict[str, float]
    test_baselines: dict[str, float]  # It is empty if there is no test file.
    planned: int  # runs
    seeds: list[int]
    trials: list[Trial] = field(default_factory=list)


class Comparing(NamedTuple):
    """The options of `compare`, besides those of a run."""

    axes: Axes
    seeds: int
    prefix: str
    test_file: str | None
    sample: Callable[[Checkpoint, str, int], str]  # from a model, a prefix and a seed
    keeps_models: bool
    outputs: Outputs  # They are written again after each run.
    report: Callable[[Results], None]  # It is called before the first run, and after each.


class Shared(NamedTuple):
    """What the runs of a grid have in common."""

    material: Material
    bag: Bag | None
    test: Corpus | None  # Its held-out part is the test file.


def compare(request: Request, options: Comparing) -> Results:
    """Train every run of the grid, or those before a signal."""
    _check_saving(request, options)
    ranks, cells = request.ranks, options.axes.get("cell", [])
    texts = [*request.files, *filter(None, [options.test_file])]
    inputs = [*request.inputs(texts, request.asked), *cells]
    with (options.outputs if ranks.leads else Outputs()).claimed(inputs) as save:
        # 1. Read the texts, and plan the runs. Each has one rank.
        require_possible(request, options.axes, options.seeds)
        material = read_material(request, cells)
        test = read_test(request, material, options.test_file) if options.test_file else None
        ranks.require_same("test text", test and test.digest)
        corpus, request = material.corpus, replace(request, ranks=ranks.apart())
        runs = runs_of_grid(request, material, options.axes, options.seeds)
        with ranks.together():  # No rank saves a model until all have found the names free.
            paths = model_paths(request, material, runs, inputs)
        warn_if_unlike(corpus, request.note)
        corpus.tokenizer.prefix(options.prefix, request.note)  # It warns of an unknown character.
        seeds = sorted({own["seed"] for _, own in runs})
        results = Results(baselines(corpus), baselines(test) if test else {}, len(runs), seeds)
        options.report(results)
        bag = None
        if options.keeps_models or request.out:
            bag = request.others.learn_bag(corpus, request.asked, request.note)
        shared = Shared(material, bag, test)

        # 2. Train them, in rounds of one run for each rank.
        for start in range(0, len(runs), ranks.size):
            trial, mine = None, start + ranks.rank
            if mine < len(runs):
                point, asked = runs[mine]
                with claim(paths[mine], request.force) if paths else nullcontext() as output:
                    trial = _trial(request, shared, options, point, asked, output)
            for finished in filter(None, ranks.allgather(trial)):
                results.trials.append(finished)
                save(results)
                options.report(results)
            if request.monitor.share_signals(ranks):
                break
    return results


def _check_saving(request: Request, options: Comparing) -> None:
    """A grid saves each model once, when its run has ended."""
    for key in ("resume", "keep_every", "classify_only"):
        if (request.asked | {"resume": request.resume}).get(key):
            raise UsageError(f"{flag(key)} is for `train`, and not for `compare`. Leave it out.")
    if "save_every" in request.asked:
        request.note("--save-every has no effect, since compare saves no unfinished run.")
    if request.force and not (request.out or options.outputs.files):
        request.note("--force has no effect, since no file is written.")
    request.ranks.require_same("--out", request.out)
    if request.out:
        require_folder(request.out, options.outputs)


def _trial(
    request: Request,
    shared: Shared,
    options: Comparing,
    point: Settings,
    asked: Settings,
    output: Output | None,
) -> Trial | None:
    """Train one run of the grid, and save it in any `output`. None if a signal stopped it."""
    try:
        plan = plan_run(request, shared.material, asked)
        recipe = replace(plan.recipe, threads=request.ranks.threads(plan.recipe.threads))
        run = start_run(request, shared.material, plan._replace(recipe=recipe), shared.bag)
    except Stopped:
        return None
    # The run itself is given no output, so one that is stopped or diverges leaves no file.
    saver = output and Autosave(run.checkpoint(), run.log, output, request.note, False)
    kept, path, test_loss, sample, error = None, None, None, None, None
    try:
        finish(run, request.monitor)
        if run.stop_reason == "stopped":
            return None
        if saver:
            saver.save_last(run.checkpoint())
            path = saver.output.path
        saved = run.checkpoint()._replace(state=None, path=path)
        sample = options.sample(saved, options.prefix, recipe.seed)
        kept = saved if options.keeps_models else None
        test_loss = loss_on(shared.test, run) if shared.test else None
    except DivergenceError as diverged:
        error = str(diverged)
    settings = run.log.recipe.settings()
    figures = {"settings": settings} | run.figures() | {"checkpoint": path and str(path)}
    if shared.test:
        figures["test_loss"] = test_loss
    figures |= {"sample": sample, "error": error}
    varied = {key: settings[key] for key in ("cell", *point)} | {"cell": run.config.cell}
    return Trial(varied, point, figures, run.log.history.curves(), kept)
