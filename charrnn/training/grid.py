"""A grid of runs on the same text and seeds."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from charrnn.settings.options import LISTABLE, REPEATABLE, VARIABLE, read_option
from charrnn.settings.recipe import SETTINGS, TABLES, Settings, overridden
from charrnn.system.errors import UsageError
from charrnn.system.words import flag
from charrnn.training.job import Job
from charrnn.training.start import recipe_for

Axes = dict[str, list[Any]]  # the values of each setting that varies

MAX_RUNS = 10_000
HELD_OUT = ("val_fraction", "train_windows", "val_windows")


def axes_of(options: Mapping[str, Any], vary: str | None = None) -> Axes:
    """The settings that were given a list of values, and the switch to `vary`."""
    axes: Axes = {}
    if vary is not None:
        if options.get(vary := read_option("vary", vary)) is not None:
            raise UsageError(f"--vary {vary} runs with and without {flag(vary)}. Leave that out.")
        axes[vary] = [False, True]
    for key, values in options.items():
        is_list = isinstance(values, Iterable) and not isinstance(values, str)
        if is_list and key in SETTINGS and key not in REPEATABLE:
            if key in HELD_OUT or key not in (*LISTABLE, *VARIABLE):
                shared = "held-out text" if key in HELD_OUT else "text and first model"
                raise UsageError(f"Runs must share their {shared}. Give {flag(key)} one value.")
            axes[key] = list(dict.fromkeys(read_option(key, value) for value in values))
            if not axes[key]:
                raise UsageError(f"{flag(key)} was given an empty list. Give it some values.")
    return axes


def plan_grid(job: Job, axes: Axes, seeds: int) -> list[tuple[Settings, Settings]]:
    """Read the text. Returns each run's point on the axes, and all its settings, in order."""
    job.ranks.require_same("options", (axes, seeds))
    if "seq_len" in axes and "train_windows" in job.asked:
        raise UsageError("Runs must share their held-out windows. Give --seq-len one value.")
    if (count := seeds * math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise UsageError(f"The grid and --seeds make {count:,} runs. Ask for 1 to {MAX_RUNS:,}.")
    job.read_for_new_runs()
    job.ranks = job.ranks.apart()  # Each run has one rank.
    firsts = axes.pop("seed", [job.seed])
    all_seeds = sorted({(first + n) % 2**64 for first in firsts for n in range(seeds)})
    every = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    points = list({repr(own): own for own in map(_applying, every)}.values())
    # Making every recipe now finds mistakes early. Times compare only on one backend.
    backends = {recipe_for(job, overridden(job.asked, point))[0].backend for point in points}
    runs = []
    for point, seed in itertools.product(points, all_seeds):
        settings = overridden(job.asked, point) | {"seed": seed}
        if settings.get("backend", "auto") == "auto" and "compiled" in backends:
            settings["backend"] = "compiled"
        runs.append((point, settings))
    return runs


def _applying(point: Settings) -> Settings:
    """The options of n-gram tables do not apply to a point that has none."""
    has_none = point.get("ngrams") is False
    return {key: value for key, value in point.items() if not (has_none and key in TABLES)}
