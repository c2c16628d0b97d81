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

from charrnn.backends.backend import NumpyBackend
from charrnn.backends.workers import Workers
from charrnn.cli import terminal
from charrnn.cli.figures import clock, loss_keys
from charrnn.inference.choosing import Chooser
from charrnn.inference.sampling import Request, Sampler, whole
from charrnn.model.parameters import is_sound
from charrnn.text.reading import total_bytes
from charrnn.training.loop import Event, Run, Stepped

REFRESH_SECONDS = 0.25
PLAIN_LINES = 10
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
def training_progress(run: Run) -> Iterator[Callable[[Event], None]]:
    watcher = _Watcher(run)
    if _is_terminal():
        with _live() as show:
            yield lambda event: watcher.draw(event, show)
    else:
        yield watcher.log


class _Watcher:
    def __init__(self, run: Run) -> None:
        self._run, self._record = run, run.state.record
        self._origin: tuple[float, float] | None = None  # The time and progress after step one.
        self._progress = self._shown_progress = 0.0
        self._shown_at = self._sample_due = 0.0
        self._sample = ""

    def _follow(self, event: Event) -> bool:
        if isinstance(event, Stepped):
            self._progress = event.progress
            self._origin = self._origin or (time.monotonic(), event.progress)
        return isinstance(event, Stepped)

    def log(self, event: Event) -> None:
        if not self._follow(event):
            return
        next_tenth = int(self._progress * PLAIN_LINES) > int(self._shown_progress * PLAIN_LINES)
        if next_tenth or time.monotonic() > self._shown_at + QUIETEST_SECONDS:
            self._shown_at, self._shown_progress = time.monotonic(), self._progress
            f = self._figures()
            validation = f", validation {f['val']:.3f}" if f["val"] is not None else ""
            terminal.note(
                f"{self._position()}: loss {f['loss']:.3f}{validation}, gradient {f['norm']:.2f}"
                f" ({f['clipped']:.0%} clipped), {f['speed']:,.0f} chars/s"
            )

    def draw(self, event: Event, show: Callable[[RenderableType], None]) -> None:
        if not self._follow(event) or time.monotonic() < self._shown_at + REFRESH_SECONDS:
            return
        self._shown_at = time.monotonic()
        if self._shown_at >= self._sample_due:
            self._sample = self._write_sample()
            self._sample_due = self._shown_at + max(1.5, 50 * (time.monotonic() - self._shown_at))
        f, clip = self._figures(), self._record.recipe.clip
        table = Table.grid(padding=(0, 2))
        table.add_column(style="dim")
        table.add_row("training loss", _loss(f["loss"]))
        if len(self._run.corpus.held_out):
            table.add_row("validation loss", "not yet" if f["val"] is None else _loss(f["val"]))
        clipping = f"clipped to {clip:g} in {f['clipped']:.0%} of steps" if clip else "not clipped"
        table.add_row("gradient norm", f"{f['norm']:.3f}, {clipping}")
        table.add_row("speed", f"{f['speed']:,.0f} characters a second")
        sample = Panel(
            Text(self._sample), title="sample", border_style="dim", height=SAMPLE_LINES + 2
        )
        show(Group(Text(), _bar(self._progress, self._position()), table, sample))

    def _position(self) -> str:
        words = f"{self._progress:4.0%} step {self._record.step:,}"
        if self._origin and self._progress > self._origin[1]:
            pace = (time.monotonic() - self._origin[0]) / (self._progress - self._origin[1])
            words += f", {clock(pace * (1 - self._progress))} left"
        return words

    def _figures(self) -> dict[str, float]:
        summary, recent = self._record.summary(), self._record.history.recent()
        assert recent  # There has been a step.
        return {
            "loss": recent.loss,
            "val": summary["last_val_loss"],
            "norm": recent.norm_sum / recent.steps,
            "clipped": summary["clipped_fraction"],
            "speed": summary["chars_per_second"] or 0,
        }

    def _write_sample(self) -> str:
        model = self._run.state.model
        if not is_sound(model.weights.flat):
            return ""
        is_list = model.text.mode == "lines"
        length = min(60 if is_list else 200, int(SAMPLE_WORK / model.config.count()))
        with Workers(NumpyBackend(), 1) as workers:
            sampler = Sampler(
                model, Request("", length, (), Chooser(0.8)), workers, self._record.step
            )
            samples = whole(sampler.pieces(SAMPLE_LINES if is_list else 1))
            lines = "\n".join(sample.text for sample in samples).split("\n")
        return terminal.escaped("\n".join(line for line in lines if line.strip()))


def _loss(loss: float) -> str:
    return "{loss:.3f} nats, {bits_per_char:.2f} bits, perplexity {perplexity:.3g}".format(
        **loss_keys(loss)
    )


def _bar(share: float | None, words: str) -> Table:
    row = Table.grid(padding=(0, 1))
    row.add_row(ProgressBar(None if share is None else 1, share or 0, width=36), Text(words))
    return row
