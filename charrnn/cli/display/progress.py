"""Progress on stderr: a live display on a terminal, and a few plain lines anywhere else."""

import os
import sys
import time
from collections.abc import Callable

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from charrnn import Progress
from charrnn.cli.display import terminal
from charrnn.jobs.train.loop import validation_is_due
from charrnn.jobs.train.run import Run
from charrnn.system.words import clock, loss_keys

REFRESH_SECONDS = 0.25
QUIETEST_SECONDS = 60  # A log gets a line at least this often.
SAMPLE_LINES = 4
SAMPLE_WORK = 1e8  # The most multiply-adds in a sample, which a Ctrl-C has to wait for.


class ProgressDisplay:
    """Notes appear above the live display, which vanishes at the end."""

    def __init__(self, log_lines: int) -> None:
        self._log_lines = log_lines  # for each run, when stderr is not a terminal
        self._is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._live: Live | None = None

    def close(self) -> None:
        if self._live:
            with terminal.ignoring_closed_stderr():
                self._live.stop()
        self._live = None

    def reading(
        self, total: int | None, verb: str = "Reading", delay: float = 2 * REFRESH_SECONDS
    ) -> Callable[[float], None]:
        """A function to call with each number of bytes read. A quick read shows nothing."""
        done, due = 0.0, time.monotonic() + delay

        def advance(size: float) -> None:
            nonlocal done, due
            done += size
            if time.monotonic() >= due:
                due = time.monotonic() + (REFRESH_SECONDS if self._is_live else 5)
                scale, unit = (1e3, "kB") if total and total < 1e7 else (1e6, "MB")
                of = f" of {total / scale:,.0f}" if total and done <= total else ""
                words = f"{verb}: {done / scale:,.0f}{of} {unit}"
                if self._is_live:
                    self._show(_bar(done / total if total else None, words))
                else:
                    terminal.note(words)

        return advance

    def start_run(self, run: Run) -> None:
        self.close()
        self._run = run
        self._first: Progress | None = None
        self._shown_at, self._shown_fraction = time.monotonic(), 0.0
        self._sample, self._sample_due = "", 0.0

    def training(self, p: Progress) -> None:
        (self._draw if self._is_live else self._log)(p)

    def _show(self, picture: RenderableType) -> None:
        with terminal.ignoring_closed_stderr():
            if not self._live:
                self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)
                self._live.start()
            self._live.update(picture, refresh=True)

    def _log(self, p: Progress) -> None:
        position, lines = self._position(p), self._log_lines
        if validation_is_due(self._run, p.fraction == 1):
            return  # The next report will have the new validation loss.
        is_next = int(p.fraction * lines) > int(self._shown_fraction * lines)
        if is_next or time.monotonic() > self._shown_at + QUIETEST_SECONDS:
            self._shown_at, self._shown_fraction = time.monotonic(), p.fraction
            validation = "" if p.val_loss is None else f", validation {p.val_loss:.3f}"
            terminal.note(
                f"{position}: loss {p.train_loss:.3f}{validation}, gradient {p.gradient_norm:.2f} "
                f"({p.clipped_fraction:.0%} clipped), {p.chars_per_second:,.0f} chars/s"
            )

    def _draw(self, p: Progress) -> None:
        if self._first and time.monotonic() < self._shown_at + REFRESH_SECONDS:
            return
        self._shown_at = time.monotonic()
        if self._shown_at >= self._sample_due:
            self._sample = _sample(p, self._run.config.count())
            self._sample_due = self._shown_at + max(1.5, 50 * (time.monotonic() - self._shown_at))
        table = Table.grid(padding=(0, 2))
        table.add_column(style="dim")
        table.add_row("training loss", _loss(p.train_loss))
        if self._run.corpus.held_out_characters:
            table.add_row("validation loss", "not yet" if p.val_loss is None else _loss(p.val_loss))
        clip = self._run.log.recipe.clip
        clipping = f"clipped to {clip:g} in {p.clipped_fraction:.0%} of steps"
        table.add_row(
            "gradient norm", f"{p.gradient_norm:.3f}, {clipping if clip else 'unclipped'}"
        )
        table.add_row("speed", f"{p.chars_per_second:,.0f} characters a second")
        sample = Panel(
            Text(self._sample), title="sample", border_style="dim", height=SAMPLE_LINES + 2
        )
        self._show(Group(Text(), _bar(p.fraction, self._position(p)), table, sample))

    def _position(self, p: Progress) -> str:
        """The time left goes by the speed since the first step, which may have had to compile."""
        words = f"{p.fraction:4.0%} step {p.step:,}"
        if not self._first or self._first.step == p.step:
            self._first, self._first_at = p, time.monotonic()
        elif p.fraction > self._first.fraction:
            whole = (time.monotonic() - self._first_at) / (p.fraction - self._first.fraction)
            words += f", {clock(whole * (1 - p.fraction))} left"
        return words


def _sample(p: Progress, multiply_adds: int) -> str:
    model = p.model()
    count, length = (SAMPLE_LINES, 60) if model.mode == "lines" else (1, 200)
    length = min(length, int(SAMPLE_WORK / multiply_adds))
    samples = model.samples(count, length=length, seed=p.step, backend="numpy", threads=1)
    lines = "\n".join(samples).split("\n")
    return terminal.escaped("\n".join(line for line in lines if line.strip()))


def _loss(loss: float) -> str:
    return "{loss:.3f} nats, {bits_per_char:.2f} bits, perplexity {perplexity:.3g}".format(
        **loss_keys(loss)
    )


def _bar(fraction: float | None, words: str) -> Table:
    row = Table.grid(padding=(0, 1))
    row.add_row(ProgressBar(None if fraction is None else 1, fraction or 0, width=36), Text(words))
    return row
