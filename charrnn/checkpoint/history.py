"""The history of a run is its losses, rates and gradient norms, step by step."""

import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeVar

MAX_INTERVALS = 400


class Interval(NamedTuple):
    """Consecutive steps, summed up."""

    steps: int
    characters: int
    nats: float
    rate_sum: float
    norm_sum: float
    norm_max: float
    clipped: int
    seconds: float = 0.0  # of the run, at its last step. Before format 5, it was not kept.

    @property
    def loss(self) -> float:
        return self.nats / self.characters


class Validation(NamedTuple):
    step: int
    loss: float


Row = TypeVar("Row", Interval, Validation)


@dataclass
class History:
    """It is kept to a few hundred points however long a run lasts."""

    intervals: list[Interval] = field(default_factory=list)  # Equal in length, but for the last.
    validations: list[Validation] = field(default_factory=list)
    last_is_best: bool = False  # It is so if the held-out text is no guide to the best weights.

    def __post_init__(self) -> None:
        self.overall = _joined(*self.intervals)
        self.best = min(self.validations, key=lambda validation: validation.loss, default=None)
        if self.last_is_best and self.validations:
            self.best = self.validations[-1]
        self.validations_since_best = self.validations[::-1].index(self.best) if self.best else 0

    def add(self, step: Interval) -> None:
        self.overall = _joined(self.overall, step)
        intervals = self.intervals
        if intervals and intervals[-1].steps < intervals[0].steps:
            intervals[-1] = _joined(intervals[-1], step)
            return
        if len(intervals) == MAX_INTERVALS:
            intervals[:] = map(_joined, intervals[::2], intervals[1::2])
        intervals.append(step)

    def add_validation(self, validation: Validation) -> None:
        """A full list is thinned to evenly spaced points, and the best."""
        if len(self.validations) >= 2 * MAX_INTERVALS:
            spacing = 1 << (validation.step // MAX_INTERVALS).bit_length()
            spaced = {v.step // spacing: v for v in self.validations}
            self.validations = sorted({*spaced.values(), self.best or validation})
        self.validations.append(validation)
        if self.best and validation.loss >= self.best.loss and not self.last_is_best:
            self.validations_since_best += 1
        else:
            self.best, self.validations_since_best = validation, 0

    def curves(self) -> dict[str, Any]:
        """Each list but the last two has a point for every entry of "step"."""
        intervals = self.intervals
        return {
            "step": list(itertools.accumulate(interval.steps for interval in intervals)),
            "train_loss": [interval.loss for interval in intervals],
            "rate": [interval.rate_sum / interval.steps for interval in intervals],
            "gradient_norm": [interval.norm_sum / interval.steps for interval in intervals],
            "gradient_norm_max": [interval.norm_max for interval in intervals],
            "clipped_fraction": [interval.clipped / interval.steps for interval in intervals],
            "val_step": [validation.step for validation in self.validations],
            "val_loss": [validation.loss for validation in self.validations],
        }

    def recent(self) -> Interval | None:
        """The last twentieth of the run."""
        count = 1 + len(self.intervals) // 20
        return _joined(*self.intervals[-count:]) if self.intervals else None

    def to_json(self) -> dict[str, Any]:
        return {
            "stretches": [interval._asdict() for interval in self.intervals],
            "validations": [validation._asdict() for validation in self.validations],
            "validations_since_best": self.validations_since_best,
            "last_is_best": self.last_is_best,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        intervals = [_row(Interval, values) for values in data["stretches"]]
        if not all(interval.steps and interval.characters for interval in intervals):
            raise ValueError("its history holds an interval with no steps")
        validations = [_row(Validation, values) for values in data["validations"]]
        history = cls(intervals, validations, bool(data.get("last_is_best")))
        if "validations_since_best" in data:  # Format 1 kept every one of them instead.
            history.validations_since_best = stored_number(int, data["validations_since_best"])
        return history


def stored_number(kind: Any, value: Any) -> Any:
    """An int or a float from a checkpoint. Raises a ValueError if no run could have written it."""
    if type(value) in (int, kind) and 0 <= value < (2**53 if kind is int else 1e100):
        return kind(value)
    raise ValueError("its training log holds an impossible number")


def _row(kind: type[Row], values: dict[str, Any]) -> Row:
    return kind._make(map(stored_number, kind.__annotations__.values(), kind(**values)))


def _joined(*intervals: Interval) -> Interval:
    columns = zip(Interval(0, 0, 0, 0, 0, 0, 0), *intervals, strict=True)
    steps, characters, nats, rate_sum, norm_sum, norm_max, clipped, seconds = columns
    sums = map(sum, (steps, characters, nats, rate_sum, norm_sum))
    return Interval._make([*sums, max(norm_max), sum(clipped), max(seconds)])
