"""Training from Python."""

import contextlib
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

from charrnn.api.arguments import PathLike, path_of, sources
from charrnn.api.model import Model
from charrnn.backends.choice import load_backend
from charrnn.backends.ranks import ALONE, Ranks
from charrnn.backends.workers import Workers
from charrnn.errors import DivergenceError, ResourceError, UsageError
from charrnn.outputs import Output, output_path
from charrnn.text.reading import Reader, ignore
from charrnn.training.configs import layered
from charrnn.training.loop import Ended, Run, SaveFailed
from charrnn.training.resume import resumed_run
from charrnn.training.start import Destination, new_run


@dataclass(frozen=True)
class Progress:
    """A run, just after a step or a validation."""

    step: int
    fraction: float
    """Of the budget, from 0 to 1."""
    seconds: float
    train_loss: float
    """Over the last twentieth of the run, as `gradient_norm` is."""
    val_loss: float | None
    """Of the latest validation, if there has been one."""
    gradient_norm: float
    clipped_fraction: float
    chars_per_second: float
    stop: Callable[[], None] = field(repr=False)
    """Call it to end the run early. `train` then saves and returns as usual."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `train`, which stopped between two steps and saved if it had an `out`."""

    def __init__(self, model: Model) -> None:
        super().__init__("Training was interrupted. This exception's .model holds what it learned.")
        self.model = model


def train(
    files: PathLike | Iterable[PathLike] = (),
    *,
    text: str | Iterable[str] | None = None,
    out: PathLike | None = None,
    force: bool = False,
    resume: PathLike | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    on_note: Callable[[str], None] | None = None,
    **settings: object,
) -> Model:
    """Train on files, or on strings given as `text`, and return the best model.

    `settings` are the options of `charrnn train`, such as `cell="lstm"` or `seq_len=32`. Nothing
    is written without `out` or `resume`.
    """
    out, resume, config = (None if p is None else path_of(p) for p in (out, resume, config))
    flags = settings | {"out": out, "force": force or None, "resume": resume}
    on_note = on_note or ignore
    with opened_run(sources(files, text), preset, config, flags, Reader(note=on_note)) as run:
        stop, failure = Event(), None
        # The steps run on another thread, so that a KeyboardInterrupt cannot land inside one.
        with (
            contextlib.closing(follow(run, stop, on_note)) as reports,
            ThreadPoolExecutor(1) as pool,
        ):
            try:
                while isinstance(report := pool.submit(next, reports).result(), Progress):
                    if on_progress:
                        on_progress(report)
            except DivergenceError:
                raise
            except BaseException as error:  # Ctrl-C, or a fault in the callback: save, then tell.
                failure = error
                stop.set()
        save_or_rescue(run)
        model = Model(run.state.checkpoint(), run.output.path if run.output else None, on_note)
    if isinstance(failure, KeyboardInterrupt):
        raise Interrupted(model) from None
    if failure:
        raise failure
    return model


@contextlib.contextmanager
def opened_run(
    files: list[str],
    preset: str | None,
    config: str | None,
    flags: Mapping[str, object],
    reader: Reader,
    numbered: bool = False,
    ranks: Ranks = ALONE,
) -> Iterator[Run]:
    """`flags` holds settings, and "out", "force" and "resume". A value of None is one left out."""
    given = {key: value for key, value in flags.items() if value is not None}
    asked, to, configs = layered(preset, config, given)
    if not files and "resume" not in to:
        raise UsageError("Name a text file to train on, as in `charrnn train corpus.txt`.")
    out = output_path(to["out"]) if "out" in to else None
    where = Destination(out, to.get("force", False), numbered, configs)
    where = where if ranks.leads else Destination()
    ranks.require_same("options", (asked, "resume" in to))
    if "resume" in to:
        opening = resumed_run(Path(to["resume"]), files, asked, reader, where, ranks)
    else:
        opening = new_run(files, asked, reader, where, ranks)
    with opening as run:
        yield run


def follow(
    run: Run, stop: Event, note: Callable[[str], None]
) -> Generator[Progress | Ended, None, None]:
    """Train, reporting as it goes and, last of all, why it ended."""
    record, warned = run.state.record, None
    backend = load_backend(record.recipe.backend, note)
    with Workers(backend, record.recipe.threads, stop, run.ranks) as workers:
        for event in run.train(workers):
            if isinstance(event, Ended):
                yield event
            elif isinstance(event, SaveFailed):
                if warned != (run.saved_step, event):
                    note(f"Warning: {event.message} Training goes on, and will try again.")
                warned = run.saved_step, event
            elif recent := record.history.recent():
                overall, validations = record.history.overall, record.history.validations
                yield Progress(
                    record.step,
                    run.schedule.progress(record.step, record.seconds),
                    record.seconds,
                    recent.loss,
                    validations[-1].loss if validations else None,
                    recent.norm_sum / recent.steps,
                    overall.clipped / overall.steps,
                    overall.characters / (record.seconds_stepping or 1),
                    stop.set,
                )


def save_or_rescue(run: Run) -> None:
    """The last save. If it fails, the work goes to a temporary folder rather than nowhere."""
    try:
        run.save()
    except ResourceError as error:
        assert run.output
        try:
            run.output = Output(Path(tempfile.mkdtemp(prefix="charrnn-")) / run.output.path.name)
            run.save()
        except (OSError, ResourceError):
            earlier = f"The save from step {run.saved_step:,} is whole." if run.saved_step else ""
            raise ResourceError(f"{error}\n{earlier}".strip()) from error
        raise ResourceError(
            f"{error}\nThe model was saved as {run.output.path} instead. Move it somewhere safe."
        ) from error
