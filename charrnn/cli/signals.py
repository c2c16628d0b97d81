"""Ctrl-C, SIGTERM and a closed terminal, turned into a request to stop."""

import contextlib
import signal
from collections.abc import Iterator
from threading import Event

import typer

from charrnn.backends.ranks import Ranks


@contextlib.contextmanager
def catching_signals() -> Iterator[tuple[Event, list[int]]]:
    """A signal only asks for a stop, so a second Ctrl-C cannot break into the save."""
    stop, caught = Event(), []

    def catch(number: int, _: object) -> None:
        caught.append(number)
        if len(caught) == 1:
            stop.set()

    numbers = [signal.SIGINT, signal.SIGTERM]
    hangup = getattr(signal, "SIGHUP", None)
    if hangup and signal.getsignal(hangup) is not signal.SIG_IGN:  # nohup ignores it on purpose.
        numbers.append(hangup)
    before = {number: signal.signal(number, catch) for number in numbers}
    try:
        yield stop, caught
    finally:
        if not caught:  # Otherwise the program is on its way out, with a last line to print.
            for number, handler in before.items():
                signal.signal(number, handler)


def stopped_status(caught: list[int], ranks: Ranks) -> typer.Exit:
    """The exit for the first signal that any rank caught. Its code is 0 if there was none."""
    numbers = [number for numbers in ranks.share(caught) for number in numbers]
    return typer.Exit(128 + numbers[0] if numbers else 0)
