"""A grid of runs on the same text and seeds."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from charrnn.settings.options import LISTABLE, REPEATABLE, flag, read_option
from charrnn.settings.recipe import SETTINGS, Settings, overridden
from charrnn.system.errors import UsageError
from charrnn.text.reading import ignore
from charrnn.training.job import Job
from charrnn.training.loop import Run
from charrnn.training.setup import Setup

Result = TypeVar("Result")
Axes = dict[str, list[Any]]  # the values of each setting that varies

MAX_RUNS = 10_000
HELD_OUT = ("val_fraction", "train_windows", "val_windows")


def axes_of(options: Mapping[str, Any]) -> Axes:
    """The settings that were given a list of values."""
    axes = {}
    for key, values in options.items():
        is_list = isinstance(values, Iterable) and not isinstance(values, str)
        if is_list and key in SETTINGS and key not in REPEATABLE:
            if key in HELD_OUT or key not in (*LISTABLE, "ngrams"):
                shared = "held-out text" if key in HELD_OUT else "text and first model"
                raise UsageError(f"Runs must share their {shared}. Give {flag(key)} one value.")
            axes[key] = list(dict.fromkeys(read_option(key, value) for value in values))
            if not axes[key]:
                raise UsageError(f"{flag(key)} was given an empty list. Give it some values.")
    return axes


class Grid:
    """Every combination of the axes' values, each with the same seeds."""

    def __init__(self, job: Job, axes: Axes, seeds: int) -> None:
        shared, self._ranks = job.asked.settings, job.ranks
        job.ranks.require_same("options", (axes, seeds))
        if "seq_len" in axes and "train_windows" in shared:
            raise UsageError("Runs must share their held-out windows. Give --seq-len one value.")
        if (count := seeds * math.prod(map(len, axes.values()))) > MAX_RUNS:
            raise UsageError(
                f"The grid and --seeds make {count:,} runs. Ask for 1 to {MAX_RUNS:,}."
            )
        self.setup = Setup(job)
        self.setup.job = replace(job, ranks=job.ranks.apart())  # Each run has one rank.
        first_seeds = axes.get("seed", [shared.get("seed", self.setup.seed)])
        self.seeds = sorted({(seed + n) % 2**64 for seed in first_seeds for n in range(seeds)})
        axes = {key: values for key, values in axes.items() if key != "seed"}
        points = [dict(zip(axes, p, strict=True)) for p in itertools.product(*axes.values())]

        # Making every recipe now finds mistakes early. Times compare only on one backend.
        recipes = [self.setup.recipe(overridden(shared, p), job.reader.note)[0] for p in points]
        backend = "compiled" if any(r.backend == "compiled" for r in recipes) else "numpy"
        self._runs: list[tuple[Settings, Settings]] = []
        for point, seed in itertools.product(points, self.seeds):
            asked = overridden(shared, point) | {"seed": seed}
            if asked.get("backend", "auto") == "auto":
                asked["backend"] = backend
            self._runs.append((point, asked))

    def __len__(self) -> int:
        return len(self._runs)

    def map(self, train: Callable[[Settings, Run], Result]) -> Iterator[list[Result]]:
        """train(point, run) for every run, in order and in rounds of one run for each rank."""
        for start in range(0, len(self), self._ranks.size):
            mine = self._runs[start : start + self._ranks.size][self._ranks.rank :][:1]
            results = [train(point, self._start(asked)) for point, asked in mine]
            yield list(itertools.chain(*self._ranks.allgather(results)))

    def _start(self, asked: Settings) -> Run:
        recipe, batches = self.setup.recipe(asked, ignore)  # Its notes were given above.
        recipe = replace(recipe, threads=self._ranks.threads(recipe.threads))
        return self.setup.start(asked, recipe, batches)
