"""A run's progress as a caller sees it, and the monitor of the Python API."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from charrnn.api.model import Model
from charrnn.jobs.train.loop import fraction_spent, require_sound
from charrnn.jobs.train.monitor import Monitor
from charrnn.jobs.train.run import Run
from charrnn.system.errors import Note, UsageError, ignore
from charrnn.system.limits import IN_BROWSER

BAR = "{desc} {percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}{postfix}"


@dataclass(frozen=True)
class Progress:
    """A run, just after a step or a validation."""

    step: int
    fraction: float
    """The share of the budget that is spent, from 0 to 1."""
    seconds: float
    train_loss: float
    """It is the mean over the last twentieth of the run. So is `gradient_norm`."""
    val_loss: float | None
    """The loss at the latest validation, if there has been one."""
    gradient_norm: float
    clipped_fraction: float
    chars_per_second: float
    stop: Callable[[], None]
    """Call it to end the run early. `train` then saves and returns as usual."""
    validated: bool
    """Whether `val_loss` was measured just now. It is true once for each validation."""
    _snapshot: Callable[[int], Model | None] = field(compare=False)

    def model(self) -> Model:
        """A copy of the model as it is at this step. Call it before the run takes another."""
        model = self._snapshot(self.step)
        if not model:
            raise UsageError(
                f"The weights of step {self.step:,} are gone. Call model() inside on_progress."
            )
        return model

    def __repr__(self) -> str:
        validation = "" if self.val_loss is None else f", val_loss {self.val_loss:.3f}"
        position = f"step {self.step:,} ({self.fraction:.0%})"
        return f"<charrnn.Progress: {position}, train_loss {self.train_loss:.3f}{validation}>"


def progress_of(run: Run) -> Progress:
    log, history = run.log, run.log.history

    def snapshot(step: int) -> Model | None:
        if step != log.step or run.stop_reason == "diverged":
            return None
        require_sound(run)
        return Model(run.snapshot(), run.note)

    def stop() -> None:
        run.stop_reason = run.stop_reason or "asked"

    recent = history.recent() or history.overall
    return Progress(
        step=log.step,
        fraction=fraction_spent(run),
        seconds=log.seconds,
        train_loss=recent.loss,
        val_loss=history.validations[-1].loss if history.validations else None,
        gradient_norm=recent.norm_sum / recent.steps,
        clipped_fraction=history.overall.clipped / history.overall.steps,
        chars_per_second=history.overall.characters / (log.seconds_stepping or 1),
        stop=stop,
        validated=run.has_just_validated,
        _snapshot=snapshot,
    )


@contextlib.contextmanager
def python_monitor(
    progress: bool, on_progress: Callable[[Progress], object] | None, on_note: Note | None
) -> Iterator[Monitor]:
    """With `progress`, each run gets a bar on stderr. It is plain text, so notebooks show it."""
    bars: list[Any] = []

    def starting(run: Run) -> None:
        from tqdm import tqdm

        if IN_BROWSER:  # Otherwise tqdm tries to start a thread, and warns.
            tqdm.monitor_interval = 0
        close()
        done = run.log.step / (run.log.total_steps or math.inf)
        bars.append(tqdm(None, run.config.cell, 1.0, initial=done, miniters=0, bar_format=BAR))

    def report(run: Run) -> None:
        latest = progress_of(run)
        for bar in bars:
            words = f"step {latest.step:,}, loss {latest.train_loss:.3f}"
            words += "" if latest.val_loss is None else f", validation {latest.val_loss:.3f}"
            bar.n, bar.postfix = latest.fraction, words
            bar.update(0)
        if on_progress:
            on_progress(latest)

    def close() -> None:
        while bars:
            bars.pop().close()

    try:
        yield Monitor(on_note or ignore, starting if progress else ignore, report)
    finally:
        close()
