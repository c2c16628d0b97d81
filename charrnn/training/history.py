"""What happened in a run, kept to a few hundred points however long it lasts."""

from dataclasses import dataclass, field
from typing import NamedTuple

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

    def add(self, step: Stretch) -> None:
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

    def overall(self) -> Stretch | None:
        return _joined(self.stretches)

    def recent(self) -> Stretch | None:
        """The last twentieth of the run."""
        return _joined(self.stretches[-1 - len(self.stretches) // 20 :])


def _joined(stretches: list[Stretch]) -> Stretch | None:
    if not stretches:
        return None
    sums = Stretch._make(map(sum, zip(*stretches, strict=True)))
    return sums._replace(norm_max=max(stretch.norm_max for stretch in stretches))
