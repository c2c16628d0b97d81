"""Watching training from a terminal: the plan, the progress, and signals that ask it to stop."""

import contextlib
import signal
from collections.abc import Iterator
from threading import Event
from typing import Any

from charrnn.api.monitor import Monitor, Plan
from charrnn.api.words import counted, method, sizes
from charrnn.cli.display import terminal
from charrnn.cli.display.progress import ProgressDisplay


@contextlib.contextmanager
def terminal_monitor(one_run: bool) -> Iterator[Monitor]:
    """Once training starts, a signal only sets `stop`, so a second Ctrl-C cannot break a save."""
    stop, caught, handlers = Event(), list[int](), dict[int, Any]()

    def catch(number: int, _: object) -> None:
        caught.append(number)
        if len(caught) == 1:
            stop.set()

    def starting(plan: Plan) -> None:
        numbers = [signal.SIGINT, signal.SIGTERM]
        hangup = getattr(signal, "SIGHUP", None)
        if hangup and signal.getsignal(hangup) is not signal.SIG_IGN:  # nohup ignores it.
            numbers.append(hangup)
        if hasattr(signal, "SIGBREAK"):  # Ctrl-Break on Windows
            numbers.append(signal.SIGBREAK)
        for number in numbers:
            handlers.setdefault(number, signal.signal(number, catch))
        display.start_run(plan)
        if one_run:
            terminal.note(_plan(plan))

    display = ProgressDisplay(log_lines=10 if one_run else 0)
    try:
        yield Monitor(
            terminal.note, starting, display.training, display.reading, terminal.mute, stop, caught
        )
    finally:
        display.close()
        if not caught:  # Otherwise the program is about to exit, with a last line to print.
            for number, handler in handlers.items():
                signal.signal(number, handler)


def _plan(plan: Plan) -> str:
    config, log, held_out, processes, threads = plan
    rows = [
        ("Text", f"{log.train_characters:,} characters to train on, {held_out:,} held out"),
        ("Model", f"{config.cell}, {sizes(config)}: {config.parameters:,} parameters"),
        *zip(("Plan", "", ""), method(log, log.total_steps), strict=True),
    ]
    if processes > 1:
        rows.append(("MPI", f"{processes} ranks, {counted(threads, 'thread')} each"))
    if log.step:
        rows.append(("From", f"step {log.step:,}"))
    return terminal.labelled(rows).rstrip()
