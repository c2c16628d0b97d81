"""Progress on stderr: a live display on a terminal, and a few plain lines anywhere else."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from charrnn.api.training import Progress
from charrnn.cli import terminal
from charrnn.cli.figures import clock, loss_keys
from charrnn.cli.options import use
from charrnn.model.parameters import is_sound
from charrnn.text.reading import total_bytes
from charrnn.training.loop import Run

REFRESH_SECONDS = 0.25
QUIETEST_SECONDS = 60  # A log gets a line at least this often.
SAMPLE_LINES = 4
SAMPLE_WORK = 1e8  # The most multiply-adds in a sample, which a Ctrl-C has to wait for.


def _is_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


@contextlib.contextmanager
def _live() -> Iterator[Callable[[RenderableType], None]]:
    """Notes appear above the display, which vanishes at the end."""
    live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)

    def show(picture: RenderableType) -> None:
        with terminal.unwatched_is_fine():
            live.update(picture, refresh=True)

    with terminal.unwatched_is_fine():
        live.start()
    try:
        yield show
    finally:
        with terminal.unwatched_is_fine():
            live.stop()


@contextlib.contextmanager
def reading_progress(files: list[str]) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each number of bytes read. A quick read shows nothing."""
    total, done, due = total_bytes(files), 0, time.monotonic() + 2 * REFRESH_SECONDS
    with _live() if _is_terminal() else contextlib.nullcontext() as show:

        def advance(size: int) -> None:
            nonlocal done, due
            done += size
            if time.monotonic() >= due:
                due = time.monotonic() + (REFRESH_SECONDS if show else 5)
                of = f" of {total / 1e6:,.0f}" if total and done <= total else ""
                words = f"Reading: {done / 1e6:,.0f}{of} MB"
                if show:
                    show(_bar(done / total if total else None, words))
                else:
                    terminal.note(words)

        yield advance


@contextlib.contextmanager
def training_progress(run: Run, plain_lines: int = 10) -> Iterator[Callable[[Progress], None]]:
    watcher = _Watcher(run)
    if _is_terminal():
        with _live() as show:
            yield lambda progress: watcher.draw(progress, show)
    else:
        yield lambda progress: watcher.log(progress, plain_lines)


class _Watcher:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._first: Progress | None = None
        self._shown_at, self._shown_fraction = time.monotonic(), 0.0
        self._sample, self._sample_due = "", 0.0

    def log(self, p: Progress, lines: int) -> None:
        position = self._position(p)
        is_next = int(p.fraction * lines) > int(self._shown_fraction * lines)
        if is_next or time.monotonic() > self._shown_at + QUIETEST_SECONDS:
            self._shown_at, self._shown_fraction = time.monotonic(), p.fraction
            validation = "" if p.val_loss is None else f", validation {p.val_loss:.3f}"
            terminal.note(
                f"{position}: loss {p.train_loss:.3f}{validation}, gradient {p.gradient_norm:.2f} "
                f"({p.clipped_fraction:.0%} clipped), {p.chars_per_second:,.0f} chars/s"
            )

    def draw(self, p: Progress, show: Callable[[RenderableType], None]) -> None:
        if self._first and time.monotonic() < self._shown_at + REFRESH_SECONDS:
            return
        self._shown_at = time.monotonic()
        if self._shown_at >= self._sample_due:
            self._sample = self._write_sample(p.step)
            self._sample_due = self._shown_at + max(1.5, 50 * (time.monotonic() - self._shown_at))
        table = Table.grid(padding=(0, 2))
        table.add_column(style="dim")
        table.add_row("training loss", _loss(p.train_loss))
        if len(self._run.corpus.held_out):
            table.add_row("validation loss", "not yet" if p.val_loss is None else _loss(p.val_loss))
        clip = self._run.state.record.recipe.clip
        clipping = f"clipped to {clip:g} in {p.clipped_fraction:.0%} of steps"
        table.add_row(
            "gradient norm", f"{p.gradient_norm:.3f}, {clipping if clip else 'unclipped'}"
        )
        table.add_row("speed", f"{p.chars_per_second:,.0f} characters a second")
        sample = Panel(
            Text(self._sample), title="sample", border_style="dim", height=SAMPLE_LINES + 2
        )
        show(Group(Text(), _bar(p.fraction, self._position(p)), table, sample))

    def _position(self, p: Progress) -> str:
        """The time left goes by the pace since the first step, which may have had to compile."""
        words = f"{p.fraction:4.0%} step {p.step:,}"
        if not self._first or self._first.step == p.step:
            self._first, self._first_at = p, time.monotonic()
        elif p.fraction > self._first.fraction:
            pace = (time.monotonic() - self._first_at) / (p.fraction - self._first.fraction)
            words += f", {clock(pace * (1 - p.fraction))} left"
        return words

    def _write_sample(self, seed: int) -> str:
        model = self._run.state.model
        if not is_sound(model.weights.flat):
            return ""
        count, length = (SAMPLE_LINES, 60) if model.text.mode == "lines" else (1, 200)
        length = min(length, int(SAMPLE_WORK / model.config.count()))
        samples = use(model).samples(count, length=length, seed=seed, backend="numpy", threads=1)
        lines = "\n".join(samples).split("\n")
        return terminal.escaped("\n".join(line for line in lines if line.strip()))


def _loss(loss: float) -> str:
    return "{loss:.3f} nats, {bits_per_char:.2f} bits, perplexity {perplexity:.3g}".format(
        **loss_keys(loss)
    )


def _bar(share: float | None, words: str) -> Table:
    row = Table.grid(padding=(0, 1))
    row.add_row(ProgressBar(None if share is None else 1, share or 0, width=36), Text(words))
    return row
