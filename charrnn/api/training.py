"""The one driver of training. `charrnn.train`, `charrnn.compare` and their commands all use it."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from charrnn.analysis.verdict import warn_if_unlike
from charrnn.api.model import Model, checkpoint_of
from charrnn.api.monitor import Monitor, Progress, progress_of, python_monitor
from charrnn.backends.ranks import mpi_job
from charrnn.network.records import A_MODEL
from charrnn.settings.arguments import PathLike, Paths, Texts, labelled_sources, path_of
from charrnn.settings.yaml_files import DESTINATIONS, read_asked
from charrnn.system.errors import DivergenceError, Note, ResourceError, UsageError
from charrnn.system.limits import IN_BROWSER
from charrnn.text.reading import Reader
from charrnn.text.sources import expand, total_bytes
from charrnn.training.job import Job
from charrnn.training.loop import require_sound, training_loop
from charrnn.training.resume import resumed_run
from charrnn.training.run import Run
from charrnn.training.start import new_run


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `train`, which stopped between two steps and saved if it had an `out`."""

    runs: Sequence[dict[str, Any]] = ()
    """If `compare` raised it, these are the runs that had finished."""

    def __init__(self, model: Model) -> None:
        super().__init__("Training was interrupted. This exception's .model holds what it learned.")
        self.model = model

    def __reduce__(self) -> tuple[Any, ...]:
        return Interrupted, (self.model,), vars(self)


def train(
    files: Paths = (),
    *,
    text: Texts | None = None,
    labels: Iterable[object] | None = None,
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

    With `labels`, each string is one example, and has the label in the same place.

    `settings` are the options of `charrnn train`, such as `cell="lstm"` or `seq_len=32`. No
    checkpoint is written without `out` or `resume`. `progress` shows a bar.
    """
    options = settings | {"out": out, "force": force or None, "resume": resume}
    options |= {"preset": preset, "config": config}
    texts, options = labelled_sources(files, text, labels, options)
    with (
        python_monitor(progress, on_progress, on_note) as monitor,
        open_job(texts, options, monitor) as job,
    ):
        drive(run := run_for(job), monitor)
    return Model(run.checkpoint(), monitor.note)


@contextlib.contextmanager
def open_job(
    files: Sequence[str], options: Mapping[str, Any], monitor: Monitor, mpi: bool | None = False
) -> Iterator[Job]:
    options, base = dict(options), None
    if isinstance(model := options.get("init_from"), Model):
        base = checkpoint_of(model)
        options["init_from"] = base.path or A_MODEL
    for key in ("out", "resume", "config"):
        options[key] = None if options.get(key) is None else path_of(options[key])
    with mpi_job(mpi, monitor.note) as ranks, contextlib.ExitStack() as locks:
        if not ranks.leads:
            monitor.mute()
        asked, configs = read_asked(**options)
        destination = {key: asked.pop(key) for key in DESTINATIONS if key in asked}
        if not files and "resume" not in destination:
            raise UsageError("Name a text file to train on, as in `charrnn train corpus.txt`.")
        ranks.require_same("options", (asked, "resume" in destination))
        size = total_bytes(expand(files, asked.get("include", ())))
        reader = Reader(note=monitor.note, advance=monitor.reading(size))
        yield Job(files, asked, configs, reader, monitor.stop, ranks, locks, base, **destination)


def run_for(job: Job, always_save: bool = False) -> Run:
    """`always_save` gives a new run that has no `out` a name in checkpoints/."""
    run = resumed_run(job, Path(job.resume)) if job.resume else new_run(job, always_save)
    warn_if_unlike(run.corpus, job.note)
    return run


def drive(run: Run, monitor: Monitor) -> None:
    """Take a run to its end and save it, whatever ends it, unless it has diverged."""
    monitor.starting(run)
    steps, failure = training_loop(run), None
    with contextlib.closing(steps), ThreadPoolExecutor(1) as pool:
        try:
            # On another thread, a KeyboardInterrupt cannot land in the middle of an update.
            is_safe = monitor.is_command or IN_BROWSER  # which has no other thread
            while next(steps, None) if is_safe else pool.submit(next, steps, None).result():
                monitor.progress(progress_of(run, monitor.note))
        except DivergenceError:
            raise
        except BaseException as error:
            failure = error
            monitor.stop.set()

    try:
        require_sound(run)
    except ResourceError as error:  # A device that failed has taken the weights with it.
        if run.autosave:
            monitor.note(run.autosave.describe())
        raise failure or error from None
    if run.autosave:
        run.autosave.save_last(run.checkpoint())
    if isinstance(failure, KeyboardInterrupt):
        raise Interrupted(Model(run.checkpoint(), monitor.note)) from None
    if failure:
        if run.autosave and (step := run.log.step):
            path = run.autosave.output.path
            monitor.note(f"The run failed after step {step:,}, and was saved in {path}.")
        raise failure
