"""Training a grid of models, and collecting the results."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from charrnn.analysis.baselines import baselines
from charrnn.analysis.verdict import warn_if_unlike
from charrnn.api.model import Model
from charrnn.api.monitor import Monitor, Progress, python_monitor
from charrnn.api.training import Interrupted, drive, open_job
from charrnn.bag.bag import Bag
from charrnn.settings.arguments import PathLike, Paths, Texts, labelled_sources
from charrnn.settings.options import read_option
from charrnn.settings.recipe import Settings
from charrnn.system.errors import DivergenceError, Note, Stopped, UsageError, ignore
from charrnn.system.outputs import Outputs
from charrnn.system.words import flag
from charrnn.text.decoding import clean
from charrnn.training.grid import axes_of, plan_grid
from charrnn.training.job import Job
from charrnn.training.labelled import bag_for
from charrnn.training.start import first_step_of, recipe_for
from charrnn.web.comparison import Trial, as_html

SAMPLE_LENGTH = 60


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
            return list(self)[index]
        return self.trials[index].figures | {"model": self.trials[index].model}

    def __repr__(self) -> str:
        scored = [trial for trial in self.trials if trial.model and trial.figures["val_loss"]]
        best = min(scored, key=lambda trial: trial.figures["val_loss"], default=None)
        words = f"; best {best.name}, val_loss {best.figures['val_loss']:.3f}" if best else ""
        return f"<charrnn.compare: {len(self)} runs{words}>"

    def _repr_html_(self) -> str:
        """A notebook shows this."""
        return as_html(self.trials, self.baselines)


def compare(
    files: Paths = (),
    *,
    text: Texts | None = None,
    labels: Iterable[object] | None = None,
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
    texts, options = labelled_sources(files, text, labels, options)
    with python_monitor(progress, on_progress, on_note) as monitor:
        return run_grid(texts, monitor, Outputs(), ignore, False, seeds, **options)


def run_grid(
    files: Sequence[str], monitor: Monitor, outputs: Outputs,
    report: Callable[[Comparison], None], mpi: bool | None, /,
    seeds: int = 1, prefix: str = "", vary: str | None = None, **options: Any,
) -> Comparison:  # fmt: skip
    """`report` is called before the first run, and after each, when `outputs` have been written."""
    axes, prefix = axes_of(options, vary), clean(prefix, "--prefix")
    first = options | {key: values[0] for key, values in axes.items()}
    if "ngrams" in axes:  # If any run has tables, a config's options for them must be kept.
        first["ngrams"] = any(axes["ngrams"])
    with open_job(files, first, monitor, mpi) as job:
        if given := [key for key in ("force", "out", "resume") if getattr(job, key)]:
            raise UsageError(f"compare saves no model. Leave out {flag(given[0])}.")
        job.note_if_asked_to_save()
        ranks, inputs = job.ranks, [*job.inputs(files, job.asked), *axes.get("cell", ())]
        with (outputs if ranks.leads else Outputs()).claimed(inputs) as save:
            plan = plan_grid(job, axes, read_option("seeds", seeds))
            warn_if_unlike(job.corpus, job.note)
            job.corpus.tokenizer.prefix(prefix, job.note)  # It warns of any unknown character.
            all_seeds = sorted({settings["seed"] for _, settings in plan})
            report(result := Comparison(baselines(job.corpus), len(plan), all_seeds))
            bag = None if monitor.is_command else bag_for(job.corpus, job.asked, job.note)
            trial_of = functools.partial(_trial, job, monitor, prefix, bag)
            try:
                for start in range(0, len(plan), ranks.size):  # Each rank takes one run a round.
                    mine = plan[start + ranks.rank :][:1]
                    trials = ranks.allgather([trial_of(*one) for one in mine])
                    for trial in filter(None, itertools.chain(*trials)):
                        result.trials.append(trial)
                        save(result)
                        report(result)
                    if signal := monitor.first_signal(ranks):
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


def _trial(
    job: Job, monitor: Monitor, prefix: str, bag: Bag | None, point: Settings, asked: Settings
) -> Trial | None:
    """One run of the grid, or None if a signal stopped it."""
    try:
        recipe, batches = recipe_for(job, asked)
        recipe = replace(recipe, threads=job.ranks.threads(recipe.threads))
        run = first_step_of(job, asked, recipe, batches, bag)
    except Stopped:
        return None
    model, sample, error = None, None, None
    try:
        drive(run, monitor)
        if run.ending == "stopped":
            return None
        saved = run.checkpoint()._replace(state=None)
        sample = Model(saved).sample(
            prefix, length=SAMPLE_LENGTH, seed=recipe.seed, backend="numpy"
        )
        if not monitor.is_command:
            model = Model(saved, monitor.note)
    except DivergenceError as diverged:
        error = str(diverged)
    settings = run.log.recipe.settings()
    figures = {"settings": settings} | run.figures() | {"sample": sample, "error": error}
    varied = {key: settings[key] for key in ("cell", *point)} | {"cell": run.config.cell}
    return Trial(varied, point, figures, run.log.history.curves(), model)
