"""`charrnn.compare`, and what it shares with its command."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from charrnn.api.model import Model
from charrnn.api.monitor import Progress, python_monitor
from charrnn.api.training import Interrupted, request_for
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.files.decoding import clean
from charrnn.jobs.train.compare import Comparing, Results
from charrnn.jobs.train.compare import compare as compare_job
from charrnn.jobs.train.grid import axes_of, first_point
from charrnn.jobs.train.monitor import Monitor
from charrnn.jobs.train.train import RunInterrupted
from charrnn.settings.arguments import PathLike, Paths, Texts, labelled_sources, path_of
from charrnn.settings.options import read_option
from charrnn.system.errors import Note, UsageError, ignore
from charrnn.system.outputs import Outputs
from charrnn.web.grid_report import as_html

SAMPLE_LENGTH = 60


class Comparison(Sequence[Any]):
    """The runs in order. Each is a dict with the keys of `compare --json`, and "model"."""

    def __init__(self, results: Results, note: Note) -> None:
        self.baselines, self.test_baselines = results.baselines, results.test_baselines
        self._trials = results.trials
        self._models = [trial.saved and Model(trial.saved, note) for trial in self._trials]

    def __reduce__(self) -> tuple[Any, ...]:
        trials = [trial._replace(saved=None) for trial in self._trials]  # A `Model` pickles itself.
        results = Results(self.baselines, self.test_baselines, len(trials), [], trials)
        return Comparison, (results, ignore), {"_models": self._models}

    def __len__(self) -> int:
        return len(self._trials)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        return self._trials[index].figures | {"model": self._models[index]}

    def __repr__(self) -> str:
        scored = [
            one for one in self._trials if one.figures["val_loss"] and not one.figures["error"]
        ]
        best = min(scored, key=lambda trial: trial.figures["val_loss"], default=None)
        words = f"; best {best.name}, val_loss {best.figures['val_loss']:.3f}" if best else ""
        return f"<charrnn.compare: {len(self)} runs{words}>"

    def _repr_html_(self) -> str:
        """A notebook shows this."""
        return as_html(self._trials, self.baselines, self.test_baselines)


def compare(
    files: Paths = (),
    *,
    text: Texts | None = None,
    labels: Iterable[object] | None = None,
    seeds: int = 1,
    prefix: str = "",
    test_file: PathLike | None = None,
    out: PathLike | None = None,
    force: bool = False,
    preset: str | None = None,
    config: PathLike | None = None,
    progress: bool = False,
    on_progress: Callable[[Progress], object] | None = None,
    on_note: Note | None = None,
    **settings: object,
) -> Comparison:
    """Train every combination of the settings that are lists, such as `cell=["rnn", "gru"]`.

    All runs have the same text and seeds. No file is written, unless `out` names a folder for the
    models. With a `test_file`, each run has a "test_loss".
    """
    if "save_every" in settings:
        raise UsageError("compare saves no unfinished run. Leave out --save-every.")
    options: dict[str, Any] = settings | {"preset": preset, "config": config, "prefix": prefix}
    options |= {"test_file": test_file, "out": out, "force": force or None}
    texts, options = labelled_sources(files, text, labels, options)
    reported: list[Results] = []
    with python_monitor(progress, on_progress, on_note) as monitor:
        try:
            results = run_grid(texts, options, monitor, seeds, reported.append, keeps_models=True)
        except KeyboardInterrupt as error:
            runs = Comparison(reported[-1], monitor.note) if reported else ()
            models = [run["model"] for run in runs if run["model"]]
            if isinstance(error, RunInterrupted):  # Otherwise it came between two runs.
                models.append(Model(error.saved, monitor.note))
            if not models:
                raise
            interrupted = Interrupted(models[-1])
            interrupted.runs = runs
            raise interrupted from None
    return Comparison(results, monitor.note)


def run_grid(
    files: Sequence[str],
    options: Mapping[str, Any],
    monitor: Monitor,
    seeds: int,
    report: Callable[[Results], None],
    keeps_models: bool = False,
    outputs: Outputs | None = None,
    mpi: bool | None = False,
) -> Results:
    """Divide the options between the grid and its runs, and join in the jobs that it needs."""
    options = dict(options)
    prefix, vary = clean(options.pop("prefix", ""), "--prefix"), options.pop("vary", None)
    test_file = options.pop("test_file", None)
    comparing = Comparing(
        axes=axes_of(options, vary),
        seeds=read_option("seeds", seeds),
        prefix=prefix,
        test_file=None if test_file is None else read_option("test_file", path_of(test_file)),
        sample=_sample,
        keeps_models=keeps_models,
        outputs=outputs or Outputs(),
        report=report,
    )
    with request_for(files, first_point(options, comparing.axes), monitor, mpi) as request:
        return compare_job(request, comparing)


def _sample(saved: Checkpoint, prefix: str, seed: int) -> str:
    return Model(saved).sample(prefix, length=SAMPLE_LENGTH, seed=seed, backend="numpy")
