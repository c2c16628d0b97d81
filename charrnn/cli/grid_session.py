"""A grid of runs as its user meets it. A rank runs one at a time, so that none slows another."""

import itertools
from dataclasses import replace
from threading import Event
from typing import Any, NamedTuple

from charrnn.analysis.baselines import baselines
from charrnn.analysis.comparison import Outcome, grid_points, on_one_backend, split_grid
from charrnn.api.training import Progress, follow
from charrnn.backends.ranks import Ranks
from charrnn.cli import terminal
from charrnn.cli.figures import clock, counted
from charrnn.cli.options import use
from charrnn.cli.progress import reading_progress, training_progress
from charrnn.cli.signals import catching_signals, stopped_status
from charrnn.cli.views import grid
from charrnn.cli.views.saving import saving
from charrnn.errors import DivergenceError, UsageError
from charrnn.text.reading import Reader, clean
from charrnn.training.configs import layered
from charrnn.training.defaults import draw_seed
from charrnn.training.loop import Ended
from charrnn.training.recipe import Settings, flag, overridden
from charrnn.training.start import Materials, input_paths

SAMPLE_LENGTH = 60


class Outputs(NamedTuple):
    csv: str | None
    html: str | None
    force: bool
    as_json: bool


def run_grid(
    files: list[str],
    preset: str | None,
    config: str | None,
    flags: dict[str, Any],
    seeds: int,
    prefix: str,
    to: Outputs,
    ranks: Ranks,
) -> None:
    single, axes = split_grid({key: text for key, text in flags.items() if text is not None})
    first = {key: values[0] for key, values in axes.items()}
    shared, destination, configs = layered(preset, config, single | first)
    ranks.require_same("options", (shared, axes, seeds, prefix))
    if destination:
        raise UsageError(
            f"compare saves no model. Take {flag(min(destination))} out of the config."
        )
    if "seq_len" in axes and "train_windows" in shared:
        raise UsageError("Runs must share their held-out windows. Give --seq-len one value.")
    chosen_seeds = axes.pop("seed", None) or [shared.get("seed", ranks.share(draw_seed())[0])]
    points = grid_points(axes, seeds * len(chosen_seeds))
    every_seed = sorted({(seed + more) % 2**64 for seed in chosen_seeds for more in range(seeds)})
    clean(prefix, "--prefix")

    inputs = [*input_paths(files, shared, ranks), *configs]
    to = to if ranks.leads else to._replace(csv=None, html=None)
    with saving([to.csv, to.html], to.force, inputs) as save:
        with reading_progress(files) as advance:
            reader = Reader(note=terminal.note, advance=advance)
            materials = replace(Materials.gather(files, shared, reader, ranks), ranks=ranks.apart())
        asked = [overridden(shared, point) for point in points]
        asked = on_one_backend(asked, [materials.plan(s, terminal.note)[0] for s in asked])
        simpler, outcomes = baselines(materials.corpus), list[Outcome]()
        jobs = [
            (p, s | {"seed": n}) for p, s in zip(points, asked, strict=True) for n in every_seed
        ]
        terminal.note(f"{counted(len(jobs), 'run')}, with seed {', '.join(map(str, every_seed))}")

        with catching_signals() as (stop, caught):
            for start in range(0, len(jobs), ranks.size):
                mine = jobs[start : start + ranks.size][ranks.rank :][:1]
                hands = ranks.share([_run(materials, *job, prefix, stop) for job in mine])
                for outcome in filter(None, itertools.chain(*hands)):
                    outcomes.append(outcome)
                    result = outcome.error or f"done in {clock(outcome.figures['seconds'])}"
                    terminal.note(f"{len(outcomes)}/{len(jobs)} {grid.label(outcome)}: {result}")
                    save(to.csv, lambda: grid.as_csv(outcomes))
                    save(to.html, lambda: grid.as_page(outcomes, simpler, files))
                if (stopped := stopped_status(caught, ranks)).exit_code:
                    break
    terminal.write((grid.as_json if to.as_json else grid.as_text)(outcomes, simpler))
    if stopped.exit_code:
        terminal.note(f"Stopped after {len(outcomes)} of {len(jobs)} runs.")
        raise stopped


def _run(
    materials: Materials, point: Settings, asked: Settings, prefix: str, stop: Event
) -> Outcome | None:
    """None if it was stopped."""
    recipe, batches = materials.plan(asked, lambda note: None)  # Its notes have been heard.
    recipe = replace(recipe, threads=materials.ranks.threads(recipe.threads))
    run = materials.begin(asked, recipe, batches)
    record, sample, error = run.state.record, None, None
    try:
        with training_progress(run, plain_lines=0) as show:
            for report in follow(run, stop, terminal.note):
                if report is Ended.STOPPED:
                    return None
                if isinstance(report, Progress):
                    show(report)
        run.save()  # It has nowhere to save to, so this only checks the weights.
        model = use(run.state.best_model(), quiet=True)
        sample = model.sample(prefix, length=SAMPLE_LENGTH, seed=recipe.seed, backend="numpy")
    except DivergenceError as diverged:
        error = str(diverged)
    figures: dict[str, Any] = {"checkpoint": None} | run.state.figures()
    figures["seconds"] -= run.seconds_compiling  # The first run of each cell would pay for all.
    return Outcome(point, recipe, figures, record.history, sample, error)
