"""The log of a run: its recipe, its losses and its time. A checkpoint keeps it as JSON."""

import dataclasses
import math
import re
import secrets
from dataclasses import dataclass, field
from typing import Any, Self

from charrnn.checkpoint.history import History, stored_number
from charrnn.corpus.fingerprints import Fingerprint
from charrnn.files.reading import Rules
from charrnn.settings.options import read_settings
from charrnn.settings.recipe import BUDGETS, Recipe, Settings

BEFORE_COPIES = Rules(separates_copies=False, refuses_stray_quotes=False)
# A file numbers the rules of its run from 1, in the order in which they came.
SPLITS = (
    BEFORE_COPIES._replace(skips_non_text=False, trims_examples=False),
    BEFORE_COPIES._replace(skips_non_text=False),
    BEFORE_COPIES,
    Rules(),
)


def new_id() -> str:
    return secrets.token_hex(16)


def are_paths(names: object) -> bool:
    return isinstance(names, list) and all(isinstance(x, str) and "\0" not in x for x in names)


@dataclass
class RunLog:
    """What a run is and how far it has come."""

    recipe: Recipe
    asked: Settings  # the part of the recipe that the user gave, before anything shrank to fit
    files: list[str]  # as typed. Without the run's record, only their names are known.
    digest: str  # of the corpus's ids, so that resuming can tell if the text has changed
    train_characters: int
    steps_per_epoch: int
    file_marks: list[int] = field(default_factory=list)  # of the files that it has learned from
    id: str = field(default_factory=new_id)  # It names the run's private record.
    # That record has these two.
    folder: str | None = None  # where the files were typed
    fingerprints: list[Fingerprint] = field(default_factory=list)  # of each text that it learned
    rules: Rules = Rules()  # noqa: RUF009
    step: int = 0
    seconds: float = 0.0
    seconds_stepping: float = 0.0  # of those, the ones not spent validating or saving
    extended_at: int = 0  # the step at which the budget last grew
    extended_from: float = 1.0  # the rate just before that, over the rate of the new schedule
    history: History = field(default_factory=History)

    @property
    def total_steps(self) -> int | None:
        return self.recipe.total_steps(self.steps_per_epoch)

    @property
    def second_warmup(self) -> int:
        """The steps of warm-up after the budget has grown. The first warm-up may be too short."""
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
        before, old, self.recipe = self.learning_rate(self.fraction_spent()), self.recipe, recipe
        if all(getattr(old, budget) == getattr(recipe, budget) for budget in BUDGETS):
            return False
        after = recipe.learning_rate(self.step, self.fraction_spent())
        self.extended_at, self.extended_from = self.step, before / after if after > before else 1.0
        return after > before

    def fraction_spent(self) -> float:
        time = self.recipe.time
        return min(1.0, self.seconds / time if time else self.step / (self.total_steps or 1))

    def to_json(self) -> dict[str, Any]:
        """It leaves out the folder and the fingerprints."""
        data = vars(self) | {"recipe": self.recipe.settings(), "history": self.history.to_json()}
        del data["folder"], data["fingerprints"]
        data["split"] = 1 + SPLITS.index(data.pop("rules"))
        return data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Raises a ValueError, a TypeError or the like, unless `to_json` could have given this."""
        numbers = [one for one in dataclasses.fields(cls) if one.type in (int, float)]
        log = cls(
            recipe=Recipe.of(read_settings(data["recipe"], "its recipe")),
            asked=read_settings(data["asked"], "its recipe", ["preset"]),
            files=data["files"],
            digest=data["digest"],
            file_marks=[stored_number(int, mark) for mark in data["file_marks"]],
            id=data["id"],
            rules=dict(enumerate(SPLITS, 1))[data["split"]],
            history=History.from_json(data["history"]),
            **{one.name: stored_number(one.type, data[one.name]) for one in numbers},
        )
        takes_steps = (
            log.steps_per_epoch
            and any(getattr(log.recipe, budget) for budget in BUDGETS)
            and "auto" not in (log.recipe.backend, log.recipe.precision)
        )
        if not (
            (takes_steps or log.recipe.classify_only)
            and are_paths(log.files)
            and isinstance(log.digest, str)
            and re.fullmatch("[0-9a-f]{32}", log.id)
        ):
            raise ValueError("its training log holds an impossible value")
        return log

    def summary(self) -> dict[str, Any]:
        """The figures of `train --json`. One that does not exist yet is None."""
        if self.recipe.classify_only:
            return {"seconds": self.seconds, "val_loss": None}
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
