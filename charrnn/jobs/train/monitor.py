"""How a caller watches a run and stops it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event
from typing import Any

from charrnn.engine.backends.ranks import Ranks
from charrnn.system.errors import Note, ignore


@dataclass(frozen=True)
class Monitor:
    note: Note = ignore
    # These two are given the `Run`: before its first step, and after each step and validation.
    starting: Callable[[Any], None] = ignore
    progress: Callable[[Any], None] = ignore
    # Given the bytes to read, if known. Its result is then called with each number of bytes read.
    reading: Callable[[int | None], Callable[[int], None]] = lambda total: ignore
    mute: Callable[[], None] = lambda: None  # It is called in every MPI process but the first.
    stop: Event = field(default_factory=Event)
    signals: list[int] | None = None  # those caught, if the caller turns signals into `stop`
    began: float = field(default_factory=time.perf_counter)  # --time counts from here.

    def share_signals(self, ranks: Ranks) -> bool:
        """Give every rank the signals that any has caught. Returns whether there are some."""
        caught = [number for own in ranks.allgather(self.signals or []) for number in own]
        if self.signals == []:
            self.signals.extend(caught)
        return bool(caught)
