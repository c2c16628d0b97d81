"""What the page's buttons do. This runs in Pyodide, and sends its results to the page as JSON."""

import json
import math
import re
import time
from collections.abc import Callable
from typing import Any

import charrnn
from charrnn.jobs.inspect.gradient_check import TOLERANCE

REPORT_SECONDS = 0.2
SAMPLE_SECONDS = 3.0
SAMPLE_LENGTH = 240
# The package's messages speak of files and flags. Each pattern here has the page's words for one.
REWORDED = {
    r"<text>": "Box 1",
    r"equations\.cell": "the cell",
    r"Name a cell's file": "Make it shorter",
    r", or --val-fraction 0| Or use a --val-file.*": "",
    r"Lower --hidden.*": "Lower Units, or use less text.",
    r"Try a lower rate than --lr.*": (
        "Try a cell whose values are bounded, and which never divides by 0 or takes the sqrt of 0."
    ),
}


class Lesson:
    def __init__(self, post: Callable[[str], None], is_stopped: Callable[[], bool]) -> None:
        self.post, self.is_stopped = post, is_stopped
        self.models: dict[str, charrnn.Model] = {}  # by the id of their run
        # The package is imported on first use. This does it while the student is still reading.
        charrnn.check_cell  # noqa: B018

    def answer(self, message: str) -> None:
        """Do what the page asks. Its `action` is "check", "train" or "write"."""
        request = json.loads(message)
        try:
            getattr(self, request.pop("action"))(**request)
        except charrnn.CharRNNError as error:
            if mistake := re.fullmatch(r"The cell, line (\d+): (.*)", str(error)):
                self.send("problem", words=f"Line {mistake[1]}: {mistake[2]}", line=int(mistake[1]))
            else:
                has_diverged = isinstance(error, charrnn.DivergenceError)
                self.send("problem", words=for_the_page(str(error)), hasDiverged=has_diverged)
        except MemoryError:
            self.send(
                "problem", words="The browser ran out of memory. Lower Units, or use less text."
            )

    def send(self, kind: str, **fields: Any) -> None:
        self.post(json.dumps({"kind": kind, **fields}))

    def note(self, words: str) -> None:
        self.send("note", words=for_the_page(words))

    def check(self, cell: str) -> None:
        report = charrnn.check_cell(written_out(cell), on_note=self.note)
        errors = [
            (name, "not a number" if math.isnan(error) else f"{error:.0e}", error < TOLERANCE)
            for name, error in report["gradient_errors"].items()
        ]
        self.send("checked", derivatives=report["derivatives"], errors=errors)

    def train(
        self, run: str, text: str, cell: str, writing: dict[str, Any], **settings: Any
    ) -> None:
        """`settings` are `hidden`, `steps` and `seed`."""
        reported = sampled = -math.inf
        parameters = 0

        def watch(progress: charrnn.Progress) -> None:
            nonlocal reported, sampled, parameters
            is_last = progress.step == settings["steps"]
            if not (progress.validated or is_last or time.monotonic() > reported + REPORT_SECONDS):
                return
            parameters = parameters or progress.model().parameters
            self.send(
                "loss",
                step=progress.step,
                parameters=parameters,
                training=round(progress.train_loss, 4),
                validation=progress.val_loss if progress.validated else None,
            )
            if time.monotonic() > sampled + SAMPLE_SECONDS:
                self.send_sample(run, progress.model(), progress.step, **writing)
                sampled = time.monotonic()
            if not is_last and self.is_stopped():
                progress.stop()
            reported = time.monotonic()

        self.models[run] = charrnn.train(
            text=readable(text),
            cell=written_out(cell),
            on_progress=watch,
            on_note=self.note,
            **settings,
        )
        self.send("trained")
        self.write([run], writing)

    def write(self, runs: list[str], writing: dict[str, Any]) -> None:
        for run in runs:
            self.send_sample(run, self.models[run], None, **writing)

    def send_sample(
        self, run: str, model: charrnn.Model, step: int | None, prefix: str, temperature: float
    ) -> None:
        text = model.sample(readable(prefix), length=SAMPLE_LENGTH, temperature=temperature)
        self.send("sample", run=run, text=text, step=step)


def for_the_page(words: str) -> str:
    for pattern, replacement in REWORDED.items():
        words = re.sub(pattern, replacement, words)
    return words


def readable(text: str) -> str:
    """A paste can bring a NUL or half an emoji, which charrnn would blame on a file's encoding."""
    return re.sub("[\0\ud800-\udfff]", "", text)


def written_out(cell: str) -> str:
    """Without an "=", or with ".cell" at its end, charrnn would take `cell` for a name."""
    if "=" not in re.sub("#.*", "", cell):
        raise charrnn.UsageError("The cell needs an equation, such as h = tanh(Wh @ x + bh).")
    return readable(cell) + "\n"
