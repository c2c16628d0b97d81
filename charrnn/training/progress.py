"""What the training loop reports after each step and each validation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from charrnn.system.errors import UsageError

if TYPE_CHECKING:
    import charrnn


@dataclass(frozen=True)
class Progress:
    """A run, just after a step or a validation."""

    step: int
    fraction: float
    """Of the budget, from 0 to 1."""
    seconds: float
    train_loss: float
    """Over the last twentieth of the run, as `gradient_norm` is."""
    val_loss: float | None
    """Of the latest validation, if there has been one."""
    gradient_norm: float
    clipped_fraction: float
    chars_per_second: float
    stop: Callable[[], None]
    """Call it to end the run early. `train` then saves and returns as usual."""
    _snapshot: Callable[[int], "charrnn.Model | None"] = field(
        default=lambda _: None, compare=False
    )

    def model(self) -> "charrnn.Model":
        """A copy of the model as it is at this step. Call it before the run takes another."""
        if not (model := self._snapshot(self.step)):
            raise UsageError(
                f"The weights of step {self.step:,} are gone. Call model() inside on_progress."
            )
        return model

    def __repr__(self) -> str:
        validation = "" if self.val_loss is None else f", val_loss {self.val_loss:.3f}"
        position = f"step {self.step:,} ({self.fraction:.0%})"
        return f"<charrnn.Progress: {position}, train_loss {self.train_loss:.3f}{validation}>"
