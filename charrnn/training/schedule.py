"""How far a run has come, and the learning rate there."""

import math
from dataclasses import dataclass

from charrnn.training.recipe import Recipe


@dataclass(frozen=True)
class Schedule:
    recipe: Recipe
    steps_per_epoch: int
    closing_seconds: float = 0.0  # What the last validation and the like will take.

    @property
    def total_steps(self) -> int | None:
        """None when the budget is a time."""
        if self.recipe.epochs is not None:
            return math.ceil(round(self.recipe.epochs * self.steps_per_epoch, 6)) or 1
        return self.recipe.steps

    def progress(self, step: int, seconds: float) -> float:
        """The share of the budget that is spent."""
        if time := self.recipe.time:
            return min(1.0, seconds / max(time - self.closing_seconds, 0.75 * time))
        return min(1.0, step / (self.total_steps or 1))

    def rate(self, step: int, progress: float) -> float:
        """The rate for the step that follows `step` finished ones."""
        rise = min(1.0, (step + 1) / max(1, self.recipe.warmup))
        fall = 1 - progress if self.recipe.schedule == "linear" else 1.0
        return self.recipe.lr * rise * fall
