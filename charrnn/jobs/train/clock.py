"""The clock of a run, which a --time budget goes by."""

import time
from collections.abc import Callable

from charrnn.checkpoint.log import RunLog
from charrnn.system.errors import Note

MIN_PAUSE = 1.0  # seconds


class Clock:
    """It keeps a log's seconds, and leaves out pauses, such as Ctrl-Z or a laptop's sleep."""

    def __init__(self, log: RunLog, note: Note, seconds_compiling: Callable[[], float]) -> None:
        self._log, self._note, self._seconds_compiling = log, note, seconds_compiling
        self._last = self.now(), time.process_time(), log.seconds_stepping
        self._usual = 0.0  # the usual time between two ticks

    def now(self) -> float:
        """In seconds. It stands still while JAX compiles."""
        return time.perf_counter() - self._seconds_compiling()

    def tick(self, waiting_is_work: bool = False) -> None:
        """Bring the log's seconds up to date.

        A pause is a gap much longer than the last one, in which the process hardly ran.
        """
        log = self._log
        now = self.now(), time.process_time(), log.seconds_stepping
        gap, running, stepping = (new - old for new, old in zip(now, self._last, strict=True))
        usual, longest = self._usual, MIN_PAUSE + 3 * self._usual
        self._usual = min(gap, longest)  # It grows slowly, so that one pause cannot hide the next.
        if not waiting_is_work and gap > longest and running < gap / 4:
            pause = gap - max(usual, running)
            gap -= pause
            log.seconds_stepping -= pause if stepping > pause else 0
            if log.recipe.time:
                self._note(f"Paused for {pause:,.0f} s, which does not count towards --time.")
        log.seconds += gap
        self._last = now[0], now[1], log.seconds_stepping
