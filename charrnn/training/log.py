"""The record of a run: its recipe, its losses and its time. A checkpoint keeps it as JSON."""

import dataclasses
import math
import time
from dataclasses import dataclass, field
from typing import Any, Self

from charrnn.network.checkpoint import Checkpoint, checking
from charrnn.network.records import new_id
from charrnn.settings.options import read_settings
from charrnn.settings.recipe import BUDGETS, Recipe, Settings
from charrnn.system.errors import Note
from charrnn.text.reading import SPLIT
from charrnn.training.history import History, stored_number

MIN_PAUSE = 1.0  # seconds


@dataclass
class RunLog:
    """What a run is and how far it has come."""

    recipe: Recipe
    asked: Settings  # the part of the recipe that the user gave, before anything shrank to fit
    files: list[str]  # as typed. Without the run's record, only their names are known.
    digest: str  # of the corpus's ids, so that resuming can tell if the text has changed
    train_characters: int
    steps_per_epoch: int
    id: str = field(default_factory=new_id)  # It names the run's private record.
    folder: str | None = None  # where the files were typed, if the record is there to say
    fingerprints: list[Any] = field(default_factory=list)  # of every text that it has learned
    file_sizes: dict[str, int] = field(default_factory=dict)  # of its files, by name
    split: int = SPLIT  # the version of the rules that divided its text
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
        return vars(self) | {"recipe": self.recipe.settings(), "history": self.history.to_json()}

    @classmethod
    def of(cls, saved: Checkpoint) -> Self | None:
        """Returns None for a model that was not trained here."""
        if (data := saved.training) is None:
            return None
        with checking(saved.path):
            numbers = [f for f in dataclasses.fields(cls) if f.type in (int, float)]
            parts: dict[str, Any] = {f.name: stored_number(f.type, data[f.name]) for f in numbers}
            recipe = {"precision": "float32"} | data["recipe"]  # Formats 1 and 2 have no other.
            parts["recipe"] = Recipe(**read_settings(recipe, "its recipe"))
            parts["asked"] = read_settings(dict(data["asked"]), "its recipe", ["preset"])
            parts["history"] = History.from_json(data["history"])
            log = cls(**data | parts)
            if not (
                log.steps_per_epoch
                and isinstance(log.files, list)
                and all(
                    isinstance(t, str) and "\0" not in t for t in (*log.files, log.folder or "")
                )
                and isinstance(log.digest, str)
                and any(getattr(log.recipe, budget) for budget in BUDGETS)
                and "auto" not in (log.recipe.backend, log.recipe.precision)
            ):
                raise ValueError("its training log holds an impossible value")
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


class Clock:
    """It keeps a log's seconds, and leaves out pauses, such as Ctrl-Z or a laptop's sleep."""

    def __init__(self, log: RunLog, note: Note) -> None:
        self._log, self._note = log, note
        self._last = time.perf_counter(), time.process_time(), log.seconds_stepping
        self._usual = 0.0  # the time between the last two ticks

    def leave_out(self, seconds: float) -> None:
        self._last = self._last[0] + seconds, *self._last[1:]

    def tick(self, waiting_is_work: bool = False) -> None:
        """Bring the log's seconds up to date.

        A pause is a gap much longer than the last one, in which the process hardly ran.
        """
        log = self._log
        now = time.perf_counter(), time.process_time(), log.seconds_stepping
        gap, running, stepping = (new - old for new, old in zip(now, self._last, strict=True))
        usual, self._usual = self._usual, gap
        if not waiting_is_work and gap > MIN_PAUSE + 3 * usual and running < gap / 4:
            pause = gap - max(usual, running)
            gap -= pause
            log.seconds_stepping -= pause if stepping > pause else 0
            if log.recipe.time:
                self._note(f"Paused for {pause:,.0f} s, which does not count towards --time.")
        log.seconds += gap
        self._last = now[0], now[1], log.seconds_stepping
