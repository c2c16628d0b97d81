"""Training a grid of models, and collecting the results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from charrnn.analysis.baselines import baselines
from charrnn.analysis.verdict import warn_if_unlike
from charrnn.api.files import Note, Outputs, PathLike, sources
from charrnn.api.model import Model
from charrnn.api.monitor import Monitor, python_monitor
from charrnn.api.training import Interrupted, drive, first_signal, open_job
from charrnn.settings.options import flag, read_option
from charrnn.settings.recipe import Settings
from charrnn.system.errors import DivergenceError, UsageError
from charrnn.text.decoding import clean
from charrnn.text.reading import ignore
from charrnn.training.compare import Grid, axes_of
from charrnn.training.job import Job
from charrnn.training.loop import Run
from charrnn.training.progress import Progress

SAMPLE_LENGTH = 60


@dataclass(frozen=True)
class Trial:
    """One run of a grid."""

    varied: Settings  # the cell and the settings that vary, as they ran: a batch may have shrunk
    point: Settings  # the settings that vary, as they were asked for
    figures: dict[str, Any]  # an entry of `compare --json`
    history: dict[str, Any]
    model: Model | None

    @property
    def name(self) -> str:
        words = {k: f"{v:g}" if isinstance(v, float) else str(v) for k, v in self.varied.items()}
        plain = ("cell", "optimizer")
        return ", ".join(w if key in plain else f"{flag(key)[2:]} {w}" for key, w in words.items())


@dataclass(repr=False)
class Comparison(Sequence[Any]):
    """The runs in order. Each is a dict with the keys of `compare --json`, and "model"."""

    baselines: dict[str, float]
    planned: int
    seeds: list[int]
    trials: list[Trial] = field(default_factory=list)
    signal: int = 0  # the number of the signal that stopped it, or 0

    def __len__(self) -> int:
        return len(self.trials)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        return self.trials[index].figures | {"model": self.trials[index].model}

    def __repr__(self) -> str:
        scored = [trial for trial in self.trials if trial.model and trial.figures["val_loss"]]
        best = min(scored, key=lambda trial: trial.figures["val_loss"], default=None)
        words = f"; best {best.name}, val_loss {best.figures['val_loss']:.3f}" if best else ""
        return f"<charrnn.compare: {len(self)} runs{words}>"

    def _repr_html_(self) -> str:
        """For a notebook."""
        from charrnn.api.tabulating import as_html

        return as_html(self)


def compare(
    files: PathLike | Iterable[PathLike] = (),
    *,
    text: str | Iterable[str] | None = None,
    seeds: int = 1,
    prefix: str = "",
    preset: str | None = None,
    config: PathLike | None = None,
    progress: bool = False,
    on_progress: Callable[[Progress], object] | None = None,
    on_note: Note | None = None,
    **settings: object,
) -> Comparison:
    """Train every combination of the settings that are lists, such as `cell=["rnn", "gru"]`.

    All runs have the same text and seeds. No file is written.
    """
    if "save_every" in settings:
        raise UsageError("compare saves no model. Leave out --save-every.")
    options: dict[str, Any] = settings | {"preset": preset, "config": config, "prefix": prefix}
    with python_monitor(progress, on_progress, on_note) as monitor:
        return run_grid(sources(files, text), monitor, Outputs(), ignore, False, seeds, **options)


def run_grid(
    files: Sequence[str], monitor: Monitor, outputs: Outputs[Comparison],
    report: Callable[[Comparison], None], mpi: bool | None, /,
    seeds: int = 1, prefix: str = "", **options: Any,
) -> Comparison:  # fmt: skip
    """`report` is called before the first run, and after each, when `outputs` have been written."""
    axes, prefix = axes_of(options), clean(prefix, "--prefix")
    first = options | {key: values[0] for key, values in axes.items()}
    with open_job(files, first, monitor, mpi) as job:
        if given := [key for key in ("force", "out", "resume") if getattr(job.asked, key)]:
            raise UsageError(f"compare saves no model. Leave out {flag(given[0])}.")
        job.note_if_asked_to_save()
        inputs = job.inputs(files, job.asked.settings)
        with (outputs if job.saves else Outputs()).claimed(inputs) as save:
            grid = Grid(job, axes, read_option("seeds", seeds))
            warn_if_unlike(grid.setup.corpus, monitor.note)
            grid.setup.corpus.tokenizer.prefix(prefix, monitor.note)  # for its warning, once
            result = Comparison(baselines(grid.setup.corpus), len(grid), grid.seeds)
            report(result)
            try:
                for trials in grid.map(partial(_trial, grid.setup.job, monitor, prefix)):
                    for trial in filter(None, trials):
                        result.trials.append(trial)
                        report(save(result))
                    if signal := first_signal(job, monitor):
                        return replace(result, signal=signal)
            except KeyboardInterrupt as error:
                # Between two runs, the model is that of the last one.
                models = [getattr(error, "model", None), *(t.model for t in result.trials[::-1])]
                if not (model := next(filter(None, models), None)):
                    raise
                interrupted = Interrupted(model)
                interrupted.runs = result
                raise interrupted from None
    return result


def _trial(job: Job, monitor: Monitor, prefix: str, point: Settings, run: Run) -> Trial | None:
    """None if a signal stopped it."""
    log, model, sample, error = run.state.log, None, None, None
    try:
        saved = drive(job, run, monitor).model._saved._replace(state=None)
        if run.ending == "stopped":
            return None
        quiet = Model(saved, None, ignore)
        sample = quiet.sample(prefix, length=SAMPLE_LENGTH, seed=log.recipe.seed, backend="numpy")
        if monitor.signals is None:  # The command has no use for the weights of every run.
            model = Model(saved, None, monitor.note)
    except DivergenceError as diverged:
        error = str(diverged)
    settings = log.recipe.settings()
    figures: dict[str, Any] = {"settings": settings, "checkpoint": None} | run.state.figures()
    figures["seconds"] -= run.parallel.workers.backend.seconds_compiling  # Only first runs pay it.
    varied = {key: settings[key] for key in ("cell", *point)}
    figures |= {"sample": sample, "error": error}
    return Trial(varied, point, figures, log.history.curves(), model)
