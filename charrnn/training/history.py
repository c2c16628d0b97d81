"""What happened in a run, kept to a few hundred points however long it lasts."""

import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

MAX_STRETCHES = 400


class Stretch(NamedTuple):
    """Consecutive steps, summed up."""

    steps: int
    characters: int
    nats: float
    rate_sum: float
    norm_sum: float
    norm_max: float
    clipped: int

    def joined(self, later: "Stretch") -> "Stretch":
        sums = Stretch._make(a + b for a, b in zip(self, later, strict=True))
        return sums._replace(norm_max=max(self.norm_max, later.norm_max))

    @property
    def loss(self) -> float:
        return self.nats / self.characters


class Validation(NamedTuple):
    step: int
    loss: float


@dataclass
class History:
    stretches: list[Stretch] = field(default_factory=list)  # Equal in length, but for the last.
    validations: list[Validation] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.overall = _joined(self.stretches)

    def add(self, step: Stretch) -> None:
        self.overall = self.overall.joined(step)
        stretches = self.stretches
        if stretches and stretches[-1].steps < stretches[0].steps:
            stretches[-1] = stretches[-1].joined(step)
            return
        if len(stretches) == MAX_STRETCHES:
            stretches[:] = map(Stretch.joined, stretches[::2], stretches[1::2])
        stretches.append(step)

    def add_validation(self, validation: Validation) -> None:
        """When the list is full, every other point before the best is dropped."""
        if (best := self.best) and (before := self.validations.index(best)) > MAX_STRETCHES:
            del self.validations[1:before:2]
        self.validations.append(validation)

    @property
    def best(self) -> Validation | None:
        return min(self.validations, key=lambda validation: validation.loss, default=None)

    @property
    def validations_since_best(self) -> int:
        return len(self.validations) - 1 - self.validations.index(self.best) if self.best else 0

    def curves(self) -> dict[str, Any]:
        """Each list but the last two has a point for every entry of "step"."""
        stretches = self.stretches
        return {
            "step": list(itertools.accumulate(stretch.steps for stretch in stretches)),
            "train_loss": [stretch.loss for stretch in stretches],
            "rate": [stretch.rate_sum / stretch.steps for stretch in stretches],
            "gradient_norm": [stretch.norm_sum / stretch.steps for stretch in stretches],
            "gradient_norm_max": [stretch.norm_max for stretch in stretches],
            "clipped_fraction": [stretch.clipped / stretch.steps for stretch in stretches],
            "val_step": [validation.step for validation in self.validations],
            "val_loss": [validation.loss for validation in self.validations],
        }

    def recent(self) -> Stretch | None:
        """The last twentieth of the run."""
        return _joined(self.stretches[-1 - len(self.stretches) // 20 :]) if self.stretches else None


def _joined(stretches: list[Stretch]) -> Stretch:
    columns = list(zip(Stretch(0, 0, 0, 0, 0, 0, 0), *stretches, strict=True))
    sums = Stretch._make(map(sum, columns))
    return sums._replace(norm_max=max(columns[Stretch._fields.index("norm_max")]))
