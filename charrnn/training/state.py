"""Everything that changes in training. Saving it is all that resuming exactly takes.

There is no generator state or position in the data: both follow from the seed and the step.
"""

import copy
import dataclasses
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from charrnn.backends.backend import Backend
from charrnn.network.checkpoint import Checkpoint, damaged
from charrnn.network.parameters import Parameters
from charrnn.settings.options import read_settings
from charrnn.settings.recipe import BUDGETS, Recipe, Settings
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError
from charrnn.text.splitting import SPLIT
from charrnn.text.tokenizer import Tokenizer
from charrnn.training.adagrad import FIRST_SUM
from charrnn.training.history import History, stored_number
from charrnn.training.optimizers import MOMENTS


@dataclass
class RunLog:
    """What a run is and how far it has come. A checkpoint keeps it as JSON."""

    recipe: Recipe
    asked: Settings  # the part of the recipe that the user gave, before anything shrank to fit
    files: list[str]  # as typed
    folder: str  # where they were typed
    digest: str  # of the corpus's ids, so that resuming can tell if the text has changed
    train_characters: int
    steps_per_epoch: int
    split: int = SPLIT  # the version of the rules that divided its text
    step: int = 0
    seconds: float = 0.0
    seconds_stepping: float = 0.0  # of those, the ones not spent compiling, validating or saving
    extended_at: int = 0  # the step at which the budget last grew
    extended_from: float = 1.0  # the rate just before that, over the rate of the new schedule
    history: History = field(default_factory=History)

    @property
    def total_steps(self) -> int | None:
        return self.recipe.total_steps(self.steps_per_epoch)

    @property
    def second_warmup(self) -> int:
        """Steps. The recipe's own may be none, or may suit a much smaller budget."""
        left = (self.total_steps or math.inf) - self.extended_at
        return max(1, self.recipe.warmup, int(min(100, left / 4)))

    @property
    def is_out_of_patience(self) -> bool:
        return self.history.validations_since_best >= (self.recipe.patience or math.inf)

    def learning_rate(self, fraction: float) -> float:
        """The recipe's rate. After the budget has grown, it warms up to that again."""
        risen = min(1.0, (self.step - self.extended_at + 1) / self.second_warmup)
        factor = self.extended_from + (1 - self.extended_from) * risen
        return factor * self.recipe.learning_rate(self.step, fraction)

    def change_recipe(self, recipe: Recipe) -> bool:
        """Returns whether that raises the rate, as a larger budget does on a linear schedule."""
        before, old, self.recipe = self.learning_rate(self._spent()), self.recipe, recipe
        if all(getattr(old, budget) == getattr(recipe, budget) for budget in BUDGETS):
            return False
        after = recipe.learning_rate(self.step, self._spent())
        self.extended_at, self.extended_from = self.step, before / after if after > before else 1.0
        return after > before

    def _spent(self) -> float:
        time = self.recipe.time
        return min(1.0, self.seconds / time if time else self.step / (self.total_steps or 1))

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"recipe": self.recipe.settings(), "history": self.history.to_json()}

    @classmethod
    def from_json(cls, data: dict[str, Any], path: Path) -> Self:
        try:
            numbers = [f for f in dataclasses.fields(cls) if f.type in (int, float)]
            parts: dict[str, Any] = {f.name: stored_number(f.type, data[f.name]) for f in numbers}
            recipe = {"precision": "float32"} | data["recipe"]  # Formats 1 and 2 have no other.
            parts["recipe"] = Recipe(**read_settings(recipe, "its recipe"))
            parts["asked"] = read_settings(dict(data["asked"]), "its recipe")
            parts["history"] = History.from_json(data["history"])
            log = cls(**data | parts)
            if not (
                log.steps_per_epoch
                and isinstance(log.files, list)
                and all(isinstance(t, str) and "\0" not in t for t in (*log.files, log.folder))
                and isinstance(log.digest, str)
                and any(getattr(log.recipe, budget) for budget in BUDGETS)
                and "auto" not in (log.recipe.backend, log.recipe.precision)
            ):
                raise ValueError("its training log holds an impossible value")
        except (KeyError, TypeError, ValueError, OverflowError, UsageError) as error:
            raise damaged(path, error) from error
        return log

    def summary(self) -> dict[str, Any]:
        """The figures of `train --json`. One that does not exist yet is None."""
        history = self.history
        overall, recent, best = history.overall, history.recent(), history.best
        stepping = self.seconds_stepping
        return {
            "backend": self.recipe.backend,
            "precision": self.recipe.precision,
            "seed": self.recipe.seed,
            "steps": self.step,
            "seconds": self.seconds,
            "chars_per_second": overall.characters / stepping if stepping else None,
            "train_loss": recent and recent.loss,
            "val_loss": best and best.loss,
            "last_val_loss": history.validations[-1].loss if best else None,
            "clipped_fraction": overall.clipped / overall.steps if recent else None,
        }


class TrainingState:
    def __init__(
        self, log: RunLog, weights: Parameters, tokenizer: Tokenizer, backend: Backend
    ) -> None:
        self.log, self.tokenizer, config = log, tokenizer, weights.config
        self.weights = weights.copy(backend)  # the latest
        self.best: Parameters | None = None  # None until a validation
        self.calibration: dict[str, Any] | None = None  # of `best`, once a run has ended with it
        self.moments = backend.zeros(MOMENTS[log.recipe.optimizer], config.count())
        self.sums = backend.zeros(config.ngram_rows) + FIRST_SUM  # of n-grams' squared gradients
        # The recurrent state after the last batch.
        self.carry = backend.zeros(*config.state_shape(log.recipe.batch * log.recipe.copies))

    @classmethod
    def resumed(cls, log: RunLog, saved: Checkpoint, path: Path, backend: Backend) -> Self:
        recipe, config, arrays = log.recipe, saved.weights.config, saved.state or {}
        shapes = {
            "latest": (config.count(),),
            "moments": (MOMENTS[recipe.optimizer], config.count()),
            "carry": config.state_shape(recipe.batch * recipe.copies),
        }
        if config.ngram_rows:
            shapes |= {"ngram_rows": (config.ngram_rows, config.ngram_width)}
            shapes |= {"ngram_sums": (config.ngram_rows,)}
        sizes = recipe.model_config(saved.tokenizer, config.equations)
        sizes = replace(sizes, ngram_rows=config.ngram_rows, ngram_width=config.ngram_width)
        found = {name: values.shape for name, values in arrays.items()}
        if found != shapes or sizes != config or bool(recipe.ngrams) != bool(config.ngram_rows):
            raise damaged(path, ValueError("its training state disagrees with its metadata"))

        state = cls(log, saved.weights, saved.tokenizer, backend)
        for name, values in state._arrays().items():
            values[...] = arrays[name]
        if not state.is_sound():
            raise damaged(path, ValueError("its training state is not finite"))
        state.best = saved.weights if log.history.best else None
        state.calibration = saved.calibration
        return state

    def figures(self) -> dict[str, Any]:
        """The keys of `train --json`, but for the checkpoint's path and the baselines."""
        config = self.weights.config
        return {"cell": config.cell, "parameters": config.parameters} | self.log.summary()

    def is_sound(self) -> bool:
        finite = all(np.isfinite(values).all() for values in (self.moments, self.carry))
        if rows := len(self.sums):
            contexts = self.carry[0, -1, :, 0]
            finite &= bool(self.sums.min() > 0 and 0 <= contexts.min() <= contexts.max() < rows)
        return finite and self.weights.are_sound()

    def _arrays(self) -> dict[str, Array]:
        arrays = {"latest": self.weights.flat, "moments": self.moments, "carry": self.carry}
        if tables := self.weights.tables:
            arrays |= {"ngram_rows": tables.rows, "ngram_sums": self.sums}
        return arrays

    def checkpoint(self) -> Checkpoint:
        """With the best weights. It shares its arrays with this state."""
        weights = self.best or self.weights
        return Checkpoint(
            weights, self.tokenizer, self.log.to_json(), self._arrays(), self.calibration
        )

    def snapshot(self) -> Checkpoint:
        """A copy with the latest weights. It leaves out the validations of earlier ones."""
        history = self.log.history
        if history.best and history.best.step != self.log.step:
            now = [v for v in history.validations if v.step == self.log.step]
            history = History(history.intervals, now)
        state = copy.copy(self)
        state.log, state.weights = replace(self.log, history=history), self.weights.copy()
        state.moments, state.carry, state.sums = map(np.copy, (self.moments, self.carry, self.sums))
        state.best = state.calibration = None
        return state.checkpoint()
