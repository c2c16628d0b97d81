"""The story of a run, as the checkpoint's metadata keeps it."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from charrnn.errors import UsageError
from charrnn.model.checkpoint import damaged
from charrnn.training.history import History, Stretch, Validation
from charrnn.training.recipe import BUDGETS, Recipe, Settings, read_settings

Row = TypeVar("Row", Stretch, Validation)


@dataclass
class Record:
    recipe: Recipe
    asked: Settings  # the part of the recipe that the user gave, before anything shrank to fit
    files: list[str]  # as typed
    folder: str  # where they were typed
    digest: str  # of the corpus's ids, so that resuming can tell if the text has changed
    train_characters: int
    steps_per_epoch: int
    step: int = 0
    seconds: float = 0.0
    seconds_stepping: float = 0.0  # of those, the ones not spent compiling, validating or saving
    history: History = field(default_factory=History)

    def to_json(self) -> dict[str, Any]:
        plain = {f.name: getattr(self, f.name) for f in dataclasses.fields(self)}
        return plain | {
            "recipe": self.recipe.settings(),
            "history": {
                "stretches": [stretch._asdict() for stretch in self.history.stretches],
                "validations": [validation._asdict() for validation in self.history.validations],
            },
        }

    @classmethod
    def from_json(cls, data: dict[str, Any], path: Path) -> Self:
        try:
            recipe = Recipe(**read_settings(dict(data["recipe"]), "its recipe"))
            history = History(
                [_row(Stretch, row) for row in data["history"]["stretches"]],
                [_row(Validation, row) for row in data["history"]["validations"]],
            )
            asked = read_settings(dict(data["asked"]), "its recipe")
            parts: dict[str, Any] = {"recipe": recipe, "asked": asked, "history": history}
            record = cls(**data | parts)
            record._check()
        except (KeyError, TypeError, ValueError, OverflowError, UsageError) as error:
            raise damaged(path, error) from error
        return record

    def _check(self) -> None:
        counts = (self.train_characters, self.steps_per_epoch, self.step)
        if not (
            _are_counts(*counts)
            and self.steps_per_epoch
            and _are_amounts(self.seconds, self.seconds_stepping)
            and isinstance(self.files, list)
            and all(isinstance(t, str) and "\0" not in t for t in (*self.files, self.folder))
            and isinstance(self.digest, str)
            and any(getattr(self.recipe, budget) for budget in BUDGETS)
            and self.recipe.backend != "auto"
            and all(stretch.steps and stretch.characters for stretch in self.history.stretches)
        ):
            raise ValueError("its training record holds an impossible value")

    def summary(self) -> dict[str, Any]:
        """The figures of `train --json`. One that does not exist yet is None."""
        history = self.history
        overall, recent, best = history.overall, history.recent(), history.best
        stepping = self.seconds_stepping
        return {
            "backend": self.recipe.backend,
            "seed": self.recipe.seed,
            "steps": self.step,
            "seconds": self.seconds,
            "chars_per_second": overall.characters / stepping if stepping else None,
            "train_loss": recent and recent.loss,
            "val_loss": best and best.loss,
            "last_val_loss": history.validations[-1].loss if best else None,
            "clipped_fraction": overall.clipped / overall.steps if recent else None,
        }


def _row(kind: type[Row], values: dict[str, Any]) -> Row:
    row = kind(**values)
    types = kind.__annotations__.values()
    counts = (value for t, value in zip(types, row, strict=True) if t is int)
    if not (_are_amounts(*row) and _are_counts(*counts)):
        raise ValueError("its history holds an impossible value")
    return kind._make(t(value) for t, value in zip(types, row, strict=True))


def _are_counts(*values: object) -> bool:
    return all(type(value) is int and 0 <= value < 2**53 for value in values)


def _are_amounts(*values: object) -> bool:
    return all(isinstance(v, int | float) and 0 <= v < 1e100 for v in values)
