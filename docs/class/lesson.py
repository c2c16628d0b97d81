"""What the page's buttons do. This runs in Pyodide, and sends its results to the page as JSON."""

import json
import math
import time
from collections.abc import Callable
from typing import Any

import charrnn
from charrnn.jobs.inspect.gradient_check import TOLERANCE

REPORT_SECONDS = 0.2
SAMPLE_SECONDS = 3.0
SAMPLE_LENGTH = 240
# The package's own advice names options that the page does not have.
DIVERGED = (
    "Try a cell whose values are bounded, and which never divides by 0 or takes the sqrt of 0."
)


class Lesson:
    def __init__(self, post: Callable[[str], None], is_stopped: Callable[[], bool]) -> None:
        self.post, self.is_stopped = post, is_stopped
        self.model: charrnn.Model | None = None
        # The package is imported on first use. This does it while the student is still reading.
        charrnn.check_cell  # noqa: B018

    def answer(self, message: str) -> None:
        """Do what the page asks. Its `action` is "check", "train" or "write"."""
        request = json.loads(message)
        try:
            getattr(self, request.pop("action"))(**request)
        except charrnn.DivergenceError as error:
            self.send("problem", words=f"{str(error).partition(' Try ')[0]} {DIVERGED}")
        except charrnn.CharRNNError as error:
            self.send("problem", words=for_the_page(str(error)))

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

    def train(self, text: str, cell: str, hidden: int, steps: int, writing: dict[str, Any]) -> None:
        reported = sampled = -math.inf

        def watch(progress: charrnn.Progress) -> None:
            nonlocal reported, sampled
            if progress.validated or time.monotonic() > reported + REPORT_SECONDS:
                validation = progress.val_loss if progress.validated else None
                self.send("loss", step=progress.step, training=progress.train_loss,
                          validation=validation)  # fmt: skip
                if time.monotonic() > sampled + SAMPLE_SECONDS:
                    self.send_sample(progress.model(), progress.step, **writing)
                    sampled = time.monotonic()
                if self.is_stopped():
                    progress.stop()
                reported = time.monotonic()

        self.model = None
        self.model = charrnn.train(
            text=text, cell=written_out(cell), hidden=hidden, steps=steps, seed=1,
            on_progress=watch, on_note=self.note,
        )  # fmt: skip
        self.send("trained", parameters=self.model.parameters)
        self.write(writing)

    def write(self, writing: dict[str, Any]) -> None:
        assert self.model
        self.send_sample(self.model, None, **writing)

    def send_sample(
        self, model: charrnn.Model, step: int | None, prefix: str, temperature: float
    ) -> None:
        text = model.sample(prefix, length=SAMPLE_LENGTH, temperature=temperature)
        self.send("sample", text=text, step=step)


def for_the_page(words: str) -> str:
    """The page has no files to name, and no --val-fraction."""
    words = words.replace("<text>", "The box").replace("equations.cell", "the cell")
    return words.replace(", or --val-fraction 0", "")


def written_out(cell: str) -> str:
    """Without an "=", or with ".cell" at its end, charrnn would take `cell` for a name."""
    if "=" not in cell:
        raise charrnn.UsageError("The cell needs an equation, such as h = tanh(Wh @ x + bh).")
    return cell + "\n"
