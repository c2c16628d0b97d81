"""Watching training from a terminal: the plan, the progress, and signals that ask it to stop."""

import contextlib
import signal
import time
from collections.abc import Iterator
from threading import Event
from typing import Any

from charrnn.api.monitor import progress_of
from charrnn.cli.display import runs, terminal
from charrnn.cli.display.progress import ProgressDisplay
from charrnn.jobs.train.monitor import Monitor
from charrnn.jobs.train.run import Run


@contextlib.contextmanager
def terminal_monitor(one_run: bool) -> Iterator[Monitor]:
    """Once training starts, a signal only sets `stop`, so a second Ctrl-C cannot break a save."""
    stop, caught, handlers = Event(), list[int](), dict[int, Any]()

    def catch(number: int, _: object) -> None:
        caught.append(number)
        if len(caught) == 1:
            stop.set()

    def starting(run: Run) -> None:
        numbers = [signal.SIGINT, signal.SIGTERM]
        hangup = getattr(signal, "SIGHUP", None)
        if hangup and signal.getsignal(hangup) is not signal.SIG_IGN:  # nohup ignores it.
            numbers.append(hangup)
        if hasattr(signal, "SIGBREAK"):  # Ctrl-Break on Windows
            numbers.append(signal.SIGBREAK)
        for number in numbers:
            handlers.setdefault(number, signal.signal(number, catch))
        display.start_run(run)
        if one_run:
            terminal.note(runs.plan(run))

    display = ProgressDisplay(log_lines=10 if one_run else 0)
    try:
        yield Monitor(
            note=terminal.note,
            starting=starting,
            progress=lambda run: display.training(progress_of(run)),
            reading=display.reading,
            mute=terminal.mute,
            stop=stop,
            signals=caught,
            began=terminal.started or time.perf_counter(),
        )
    finally:
        display.close()
        if not caught:  # Otherwise the program is about to exit, with a last line to print.
            for number, handler in handlers.items():
                signal.signal(number, handler)
