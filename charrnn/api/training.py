"""`charrnn.train`, and what it shares with its command."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from charrnn.api.model import Model, checkpoint_of
from charrnn.api.monitor import Progress, python_monitor
from charrnn.checkpoint.records import A_MODEL
from charrnn.jobs.classify.from_corpus import learn_bag
from charrnn.jobs.score.calibration import calibrate, characters_to_calibrate
from charrnn.jobs.train.monitor import Monitor
from charrnn.jobs.train.request import OtherJobs, Request, open_request
from charrnn.jobs.train.train import RunInterrupted
from charrnn.jobs.train.train import train as train_job
from charrnn.jobs.train.without_network import train_without_network
from charrnn.settings.arguments import (
    PathLike,
    Paths,
    Texts,
    WeightedText,
    labelled_sources,
    path_of,
    weighted_texts,
)
from charrnn.system.errors import Note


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
    sample_weight: Iterable[float] | None = None,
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

    With `labels`, each string is one example, and has the label in the same place. Its
    `sample_weight` says how much it counts for classifying.

    `settings` are the options of `charrnn train`, such as `cell="lstm"` or `seq_len=32`. No
    checkpoint is written without `out` or `resume`. `progress` shows a bar.
    """
    options = settings | {"out": out, "force": force or None, "resume": resume}
    options |= {"preset": preset, "config": config}
    weighted = []
    if sample_weight is not None:
        weighted = weighted_texts(text, labels, sample_weight)
        text, labels, _ = zip(*weighted, strict=True)
    texts, options = labelled_sources(files, text, labels, options)
    with (
        python_monitor(progress, on_progress, on_note) as monitor,
        request_for(texts, options, monitor, weighted=weighted) as request,
    ):
        if request.asked.get("classify_only"):
            if on_progress:
                request.note("on_progress has no effect, since --classify-only takes no steps.")
            return Model(train_without_network(request), monitor.note)
        try:
            run = train_job(request)
        except RunInterrupted as error:
            raise Interrupted(Model(error.saved, monitor.note)) from None
    return Model(run.checkpoint(), monitor.note)


def request_for(
    files: Sequence[str],
    options: Mapping[str, Any],
    monitor: Monitor,
    mpi: bool | None = False,
    weighted: Sequence[WeightedText] = (),
) -> contextlib.AbstractContextManager[Request]:
    """Open a request to train, with the parts of a model that other jobs make."""
    options, base = dict(options), None
    if isinstance(options.get("init_from"), Model):
        base = checkpoint_of(options["init_from"])
        options["init_from"] = base.path or A_MODEL
    for key in ("out", "resume", "config"):
        options[key] = None if options.get(key) is None else path_of(options[key])
    others = OtherJobs(
        functools.partial(learn_bag, weighted=weighted), calibrate, characters_to_calibrate
    )
    return open_request(files, options, monitor, others, base, mpi)
