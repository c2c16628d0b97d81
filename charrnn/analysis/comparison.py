"""A grid of runs on the same text and seeds."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from charrnn.errors import UsageError
from charrnn.training.history import History
from charrnn.training.recipe import OPTIONS, Recipe, Settings, flag, read_setting

MAX_RUNS = 10_000
HELD_OUT = ("val_fraction", "train_windows", "val_windows")


@dataclass(frozen=True)
class Outcome:
    point: Settings  # the values of the options that vary, the seed aside
    recipe: Recipe
    figures: dict[str, Any]  # as `train --json` has them
    history: History
    sample: str | None
    error: str | None  # why it diverged, if it did


def split_grid(texts: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """The options with one value, still as text, and the values of those with commas."""
    single, axes = {}, {}
    for key, text in texts.items():
        can_vary = key in OPTIONS and OPTIONS[key].metavar not in ("", "FILE", "MODEL")
        if can_vary and key != "encoding" and "," in text:
            if key in HELD_OUT:
                raise UsageError(
                    f"Runs must share their held-out text. Give {flag(key)} one value."
                )
            axes[key] = list(dict.fromkeys(read_setting(key, v.strip()) for v in text.split(",")))
        else:
            single[key] = text
    return single, axes


def grid_points(axes: dict[str, list[Any]], seeds: int) -> list[Settings]:
    count = seeds
    for values in axes.values():
        count *= len(values)
    if not 1 <= count <= MAX_RUNS:
        raise UsageError(f"The grid and --seeds make {count:,} runs. Ask for 1 to {MAX_RUNS:,}.")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def on_one_backend(asked: list[Settings], recipes: list[Recipe]) -> list[Settings]:
    """Times compare only if `auto` means the same for every run."""
    backend = "compiled" if any(r.backend == "compiled" for r in recipes) else "numpy"
    return [s | {"backend": backend} if s.get("backend", "auto") == "auto" else s for s in asked]
