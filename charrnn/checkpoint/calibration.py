"""The losses of a model's held-out lines. `jobs/score/` ranks other lines among them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

MAX_LINES = 10_000


class Calibration(NamedTuple):
    lengths: Sequence[int] = ()  # of each held-out line, as `Score.characters` counts it
    losses: Sequence[float] = ()  # with no label given
    labels: Sequence[int] = ()  # the id of each line's label, if the model has them
    label_losses: Sequence[float] = ()  # given that label
    different: int = MAX_LINES  # of the lines. Before format 5, copies were not counted.
    temperature: float = 1.0  # in Bayes' rule. Only a model from before format 5 has another.
    # The same two losses, with each line in its usual case. They are empty if that changed no line,
    # and before format 6.
    usual_losses: Sequence[float] = ()
    usual_label_losses: Sequence[float] = ()

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        self = cls(**data)
        columns = [self.lengths, self.losses, self.labels, self.label_losses]
        columns += [self.usual_losses, self.usual_label_losses]
        numbers = np.array([column for column in columns if len(column)], float)
        if not (np.isfinite(numbers).all() and 0.1 < self.temperature < 100):
            raise ValueError("its calibration holds an impossible number")
        if type(self.different) is not int:
            raise ValueError("its calibration holds an impossible count")
        if len(self.lengths) != len(self.losses) or len(self.labels) != len(self.label_losses):
            raise ValueError("its calibration is incomplete")
        return self
