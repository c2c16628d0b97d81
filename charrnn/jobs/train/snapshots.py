"""--keep-every: a *snapshot* is a file with the weights of one step, beside the run's checkpoint.

The checkpoint is saved before each snapshot. So however a run ends, none of its snapshots is ahead
of its checkpoint, and resuming never has to replace one.
"""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.layout import SUFFIX
from charrnn.checkpoint.newest import SNAPSHOT_NAME
from charrnn.checkpoint.saving import serialize, size_of
from charrnn.jobs.train.autosave import HISTORY_BYTES, Autosave
from charrnn.system.errors import Note, ResourceError, UsageError
from charrnn.system.outputs import claim, require_free
from charrnn.system.words import counted, first_few

MAX_SNAPSHOTS = 10_000


class Snapshots:
    """All that can be checked is checked before step one. A later failure is only a warning."""

    def __init__(
        self, first: Checkpoint, autosave: Autosave, force: bool, inputs: Sequence[str], note: Note
    ) -> None:
        log = first.log
        assert log and log.recipe.keep_every
        self._autosave, self._note, self._every = autosave, note, log.recipe.keep_every
        self._folder = autosave.output.path.parent
        self._name = autosave.output.path.name.removesuffix(SUFFIX)
        self._checkpoint_bytes = size_of(first) + HISTORY_BYTES
        self._kept = 0
        self._missed: list[int] = []  # the steps whose snapshots could not be written

        # 1. Which steps are still to be kept? A timed run does not know its last.
        found = self._steps_on_disk()
        start = max(1, log.step)
        if autosave.saved_step in found and not force:  # It was kept before resuming.
            start += 1
        start = self._every * math.ceil(start / self._every)
        self._steps = range(start, (log.total_steps or 2**62) + 1, self._every)

        # 2. Are their names free?
        self._replaced = {step for step in found if step in self._steps}
        require_free(map(self._path, sorted(self._replaced)), force, inputs)
        if others := [step for step in found if step > log.step and step not in self._steps]:
            names = first_few([str(self._path(step)) for step in others], 2)
            self._note(f"Warning: the snapshots of another run stay beside this one's: {names}.")

        # 3. Are there some, and not too many?
        if not self._steps:
            self._note(f"--keep-every {self._every} keeps nothing in this run's remaining steps.")
        elif log.total_steps:
            self._require_room(size_of(first._replace(state=None)))

    def _path(self, step: int) -> Path:
        return self._folder / f"{self._name}-step-{step}{SUFFIX}"

    def _steps_on_disk(self) -> list[int]:
        matches = (SNAPSHOT_NAME.fullmatch(path.name) for path in self._folder.glob("*-step-*"))
        return sorted(int(match[2]) for match in matches if match and match[1] == self._name)

    def _require_room(self, bytes_each: int) -> None:
        count = len(self._steps)
        subject = f"--keep-every {self._every} would keep {counted(count, 'snapshot')}"
        if count > MAX_SNAPSHOTS:
            raise UsageError(f"{subject}, and the limit is {MAX_SNAPSHOTS:,}. Give a larger one.")
        needed = (count - len(self._replaced)) * bytes_each + 2 * self._checkpoint_bytes
        free = shutil.disk_usage(self._folder).free
        if needed > free:
            raise ResourceError(
                f"{subject}. The run needs {needed / 1e6:,.0f} MB, and the disk has "
                f"{free / 1e6:,.0f} MB free. Give a larger one, or make room."
            )

    def describe(self) -> str:
        words = f"{counted(self._kept, 'snapshot')}, as {self._name}-step-N{SUFFIX}"
        return words + (f"; {len(self._missed):,} could not be written" if self._missed else "")

    def is_due(self, step: int) -> bool:
        return step in self._steps

    def try_to_keep(self, checkpoint: Checkpoint, latest: Checkpoint) -> None:
        """Save the run's checkpoint, and then its `latest` weights."""
        assert latest.log
        step, output = latest.log.step, self._autosave.output
        if self._kept == MAX_SNAPSHOTS:
            self._note(f"Warning: the limit is {MAX_SNAPSHOTS:,} snapshots, so no more are kept.")
            self._steps = range(0)
            return
        self._autosave.try_to_save(checkpoint)
        try:
            if self._autosave.saved_step != step:
                raise ResourceError("The checkpoint must be saved first.")
            content = serialize(latest._replace(state=None))
            # A snapshot must not take the room that the checkpoint's next save needs.
            output.require_space(len(content) + self._checkpoint_bytes)
            with claim(str(self._path(step)), force=step in self._replaced) as snapshot:
                snapshot.write(content)
            self._kept += 1
        except (ResourceError, UsageError) as error:
            if not self._missed or self._missed[-1] != step - self._every:
                self._note(f"Warning: the snapshot of step {step:,} is left out. {error}")
            self._missed.append(step)
