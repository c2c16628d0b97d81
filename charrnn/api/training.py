"""The one driver of training. `charrnn.train`, `charrnn.compare` and their commands all use it."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from charrnn.analysis.baselines import baselines
from charrnn.analysis.verdict import verdict, warn_if_unlike
from charrnn.api.files import Note, PathLike, path_of, sources
from charrnn.api.model import Model
from charrnn.api.monitor import Monitor, Plan, python_monitor
from charrnn.backends.ranks import mpi_job
from charrnn.settings.yaml_files import read_asked
from charrnn.system.errors import DivergenceError, UsageError
from charrnn.text.reading import Reader
from charrnn.text.sources import expand, total_bytes
from charrnn.training.job import UNSAVED, Job
from charrnn.training.loop import Ending, Run, require_sound, training_loop
from charrnn.training.progress import Progress
from charrnn.training.resume import resumed_run
from charrnn.training.setup import new_run


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `train`, which stopped between two steps and saved if it had an `out`."""

    runs: Sequence[dict[str, Any]] = ()
    """From `compare`, the runs that had finished."""

    def __init__(self, model: Model) -> None:
        super().__init__("Training was interrupted. This exception's .model holds what it learned.")
        self.model = model

    def __reduce__(self) -> tuple[Any, ...]:
        return Interrupted, (self.model,), vars(self)


def train(
    files: PathLike | Iterable[PathLike] = (),
    *,
    text: str | Iterable[str] | None = None,
    out: PathLike | None = None,
    force: bool = False,
    resume: PathLike | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    progress: bool = False,
    on_progress: Callable[[Progress], object] | None = None,
    on_note: Note | None = None,
    **settings: object,
) -> Model:
    """Train on files, or on strings given as `text`, and return the best model.

    `settings` are the options of `charrnn train`, such as `cell="lstm"` or `seq_len=32`. No
    checkpoint is written without `out` or `resume`. `progress` shows a bar.
    """
    options = settings | {"out": out, "force": force or None, "resume": resume}
    options |= {"preset": preset, "config": config}
    with python_monitor(progress, on_progress, on_note) as monitor:
        return run_training(sources(files, text), options, monitor).model


@dataclass(frozen=True)
class Result:
    """A run that has ended."""

    _run: Run
    model: Model
    plan: Plan
    ending: Ending | None
    path: str | None  # where it was saved
    signal: int  # the number of the signal that stopped it, or 0

    def figures(self) -> dict[str, Any]:
        """The keys of `train --json`, but for the baselines."""
        return {"checkpoint": self.path} | self._run.state.figures()

    @functools.cached_property
    def baselines(self) -> dict[str, float]:
        return {} if self.ending == "stopped" else baselines(self._run.corpus)

    def verdict(self) -> str:
        return verdict(self.plan.log, self._run.corpus, self.baselines["ngram"])


def run_training(
    files: Sequence[str], options: Mapping[str, Any], monitor: Monitor,
    mpi: bool | None = False, always_save: bool = False,
) -> Result:  # fmt: skip
    """`always_save` gives a run that has no `out` a new name in checkpoints/."""
    with open_job(files, options, monitor, mpi) as job:
        resume = job.asked.resume
        with resumed_run(job, Path(resume)) if resume else new_run(job, always_save) as run:
            warn_if_unlike(run.corpus, monitor.note)
            return drive(job, run, monitor)


@contextlib.contextmanager
def open_job(
    files: Sequence[str], options: Mapping[str, Any], monitor: Monitor, mpi: bool | None
) -> Iterator[Job]:
    options, base = dict(options), None
    if isinstance(model := options.get("init_from"), Model):
        base, options["init_from"] = model._saved, model._path or UNSAVED
    for key in ("out", "resume", "config"):
        options[key] = None if options.get(key) is None else path_of(options[key])
    with mpi_job(mpi, monitor.note) as ranks:
        if not ranks.leads:
            monitor.mute()
        asked = read_asked(**options)
        if not files and not asked.resume:
            raise UsageError("Name a text file to train on, as in `charrnn train corpus.txt`.")
        ranks.require_same("options", (asked.settings, bool(asked.resume)))
        reader = Reader(
            note=monitor.note,
            advance=monitor.reading(total_bytes(expand(files, asked.settings.get("include", ())))),
        )
        yield Job(files, asked, base, reader, monitor.stop, ranks)


def drive(job: Job, run: Run, monitor: Monitor) -> Result:
    """Take a run to its end and save it, whatever ends it, unless it has diverged."""
    state, workers, failure = run.state, run.parallel.workers, None
    held_out = run.corpus.held_out_characters
    plan = Plan(state.weights.config, state.log, held_out, job.ranks.size, workers.count)
    monitor.starting(plan)
    reports = training_loop(run, lambda saved: Model(saved, None, monitor.note), monitor.note)
    with contextlib.closing(reports), ThreadPoolExecutor(1) as pool:

        def next_report() -> Progress | None:
            if monitor.signals is not None:
                return next(reports, None)
            # On another thread, a KeyboardInterrupt cannot land in the middle of an update.
            return pool.submit(next, reports, None).result()

        try:
            while report := next_report():
                monitor.progress(report)
        except DivergenceError:
            raise
        except BaseException as error:
            failure = error
            monitor.stop.set()

    require_sound(run)
    if run.autosave:
        run.autosave.save_last()
    path = run.autosave.output.path if run.autosave else None
    model = Model(state.checkpoint(), path, monitor.note)
    if isinstance(failure, KeyboardInterrupt):
        raise Interrupted(model) from None
    if failure:
        if path and state.log.step:
            monitor.note(f"The run failed after step {state.log.step:,}, and was saved in {path}.")
        raise failure
    return Result(
        run, model, plan, run.ending, str(path) if path else None, first_signal(job, monitor)
    )


def first_signal(job: Job, monitor: Monitor) -> int:
    """The number of the first signal that any rank has caught, or 0."""
    return next((numbers[0] for numbers in job.ranks.allgather(monitor.signals) if numbers), 0)
