"""How a caller watches training and stops it. The command line builds a monitor of its own."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from threading import Event
from typing import Any, NamedTuple

from charrnn.api.files import Note
from charrnn.network.config import ModelConfig
from charrnn.text.reading import ignore
from charrnn.training.progress import Progress
from charrnn.training.state import RunLog

BAR = "{desc} {percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}{postfix}"


class Plan(NamedTuple):
    """A run that is about to start."""

    config: ModelConfig
    log: RunLog
    held_out_characters: int
    processes: int
    threads: int  # in each process


@dataclass(frozen=True)
class Monitor:
    note: Note = ignore
    starting: Callable[[Plan], None] = ignore
    progress: Callable[[Progress], object] = ignore
    # Given the bytes to read, if known. Its result is then called with each number of bytes read.
    reading: Callable[[int | None], Callable[[int], None]] = lambda total: ignore
    mute: Callable[[], None] = lambda: None  # called in every MPI process but the first
    stop: Event = field(default_factory=Event)
    signals: list[int] | None = None  # those caught, if the caller turns signals into `stop`


@contextlib.contextmanager
def python_monitor(
    progress: bool, on_progress: Callable[[Progress], object] | None, on_note: Note | None
) -> Iterator[Monitor]:
    """With `progress`, each run gets a bar on stderr. It is plain text, so notebooks show it."""
    bars: list[Any] = []

    def starting(plan: Plan) -> None:
        from tqdm import tqdm

        close()
        done = plan.log.step / (plan.log.total_steps or math.inf)
        bars.append(tqdm(None, plan.config.cell, 1.0, initial=done, miniters=0, bar_format=BAR))

    def report(latest: Progress) -> None:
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
