"""A grid of runs on the same text and seeds."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from charrnn.jobs.train.material import Material
from charrnn.jobs.train.request import Request
from charrnn.jobs.train.start import plan_run
from charrnn.settings.options import LISTABLE, REPEATABLE, VARIABLE, read_option
from charrnn.settings.recipe import NGRAM_OPTIONS, SETTINGS, Settings, overridden
from charrnn.system.errors import UsageError
from charrnn.system.words import flag

Axes = dict[str, list[Any]]  # the values of each setting that varies

MAX_RUNS = 10_000
HELD_OUT = ("val_fraction", "train_windows", "val_windows")


def axes_of(options: Mapping[str, Any], vary: str | None) -> Axes:
    """The settings that were given a list of values, and the switch to `vary`."""
    axes: Axes = {}
    if vary is not None:
        vary = read_option("vary", vary)
        if options.get(vary) is not None:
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


def require_possible(request: Request, axes: Axes, seeds: int) -> None:
    request.ranks.require_same("options", (axes, seeds))
    if "seq_len" in axes and "train_windows" in request.asked:
        raise UsageError("Runs must share their held-out windows. Give --seq-len one value.")
    count = seeds * math.prod(map(len, axes.values()))
    if count > MAX_RUNS:
        raise UsageError(f"The grid and --seeds make {count:,} runs. Ask for 1 to {MAX_RUNS:,}.")


def runs_of_grid(
    request: Request, material: Material, axes: Axes, seeds: int
) -> list[tuple[Settings, Settings]]:
    """Returns each run's point on the axes, and all its settings, in order."""
    axes = dict(axes)
    firsts = axes.pop("seed", [material.seed])
    all_seeds = sorted({(first + n) % 2**64 for first in firsts for n in range(seeds)})
    every = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    points = list({repr(own): own for own in map(_applying, every)}.values())
    # Making every plan now finds mistakes early. Times compare only on one backend.
    plans = (plan_run(request, material, overridden(request.asked, point)) for point in points)
    is_compiled = "compiled" in {plan.recipe.backend for plan in plans}
    runs = []
    for point, seed in itertools.product(points, all_seeds):
        settings = overridden(request.asked, point) | {"seed": seed}
        if settings.get("backend", "auto") == "auto" and is_compiled:
            settings["backend"] = "compiled"
        runs.append((point, settings))
    return runs


def first_point(options: Mapping[str, Any], axes: Axes) -> Settings:
    """Returns the options with one value of each axis, so that they can be checked as a run's."""
    first = dict(options) | {key: values[0] for key, values in axes.items()}
    if "ngrams" in axes:  # If any run has n-gram tables, a config's options for them must be kept.
        first["ngrams"] = any(axes["ngrams"])
    return first


def _applying(point: Settings) -> Settings:
    """The options of n-gram tables do not apply to a point that has none."""
    has_none = point.get("ngrams") is False
    return {key: value for key, value in point.items() if not (has_none and key in NGRAM_OPTIONS)}
