"""Saving a run while it trains, and at its end."""

import functools
import tempfile
import time
from pathlib import Path

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.log import RunLog
from charrnn.checkpoint.saving import save_checkpoint, size_of
from charrnn.system.errors import Note, ResourceError
from charrnn.system.outputs import Output

HISTORY_BYTES = 400_000  # What the metadata of a checkpoint may grow by.
TYPICAL_SPEED = 1e8  # bytes saved in a second, until a save has been timed
# A new best is saved at once, unless the last save is fewer seconds old than this, or saving would
# take more than this fraction of the time.
BEST_SAVED_AFTER, SAVING_FRACTION = 2.0, 0.01
NO_RECORDS = (
    "Warning: charrnn cannot keep its records in your own folders. So name this model with -m, "
    "and name its text to --resume."
)


class Autosave:
    """It is handed each checkpoint. If it referred to its run, that cycle would hold memory."""

    def __init__(
        self, first: Checkpoint, log: RunLog, output: Output, note: Note, holds_this_run: bool
    ) -> None:
        size = size_of(first)
        output.require_space(size + HISTORY_BYTES)
        self.seconds = size / TYPICAL_SPEED  # that a save takes
        self.output, self._log, self._note = output, log, note
        self.saved_step = log.step if holds_this_run else None
        self._last_try, self._last_warning = time.perf_counter(), ""
        self._note_once = functools.cache(note)

    def is_due(self, every: float, is_best: bool) -> bool:
        if is_best:
            every = min(every, max(BEST_SAVED_AFTER, self.seconds / SAVING_FRACTION))
        return time.perf_counter() - self._last_try >= every

    def try_to_save(self, checkpoint: Checkpoint) -> None:
        """A failure is only a warning, since a later save may work."""
        try:
            self._save(checkpoint)
        except ResourceError as error:
            if str(error) != self._last_warning:
                self._note(f"Warning: {error} Training goes on, and will try again.")
            self._last_warning = str(error)
        self._last_try = time.perf_counter()

    def save_last(self, checkpoint: Checkpoint) -> None:
        """If this fails, the checkpoint goes to a temporary folder, and the error says where."""
        try:
            self._save(checkpoint)
        except ResourceError as error:
            try:
                folder = Path(tempfile.mkdtemp(prefix="charrnn-"))
                self.output = Output(folder / self.output.path.name)
                self._save(checkpoint)
            except (OSError, ResourceError):
                step = self.saved_step
                earlier = f"\nThe save from step {step:,} is whole." if step else ""
                raise ResourceError(f"{error}{earlier}") from error
            raise ResourceError(
                f"{error}\nThe model was saved as {self.output.path} instead. "
                "Move it somewhere safe."
            ) from error

    def describe(self) -> str:
        if self.saved_step is None:
            return "Nothing was saved."
        return f"The last good save, from step {self.saved_step:,}, stays in {self.output.path}."

    def _save(self, checkpoint: Checkpoint) -> None:
        if self._log.step:  # Untrained weights must never replace a model.
            began = time.perf_counter()
            if not save_checkpoint(checkpoint, self.output):
                self._note_once(NO_RECORDS)
            # One slow save, as after Ctrl-Z, should not shorten a timed run.
            self.seconds = min(time.perf_counter() - began, 2 * self.seconds)
            self.saved_step, self._last_warning = self._log.step, ""
