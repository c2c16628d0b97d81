"""A request is one call of `train` or `compare`: what was asked for, and where it runs."""

import contextlib
import functools
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from charrnn.checkpoint import newest
from charrnn.checkpoint.bag import Bag
from charrnn.checkpoint.calibration import Calibration
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.layout import SUFFIX
from charrnn.corpus.corpus import Corpus
from charrnn.engine.backends.ranks import Ranks
from charrnn.engine.network.config import ModelConfig
from charrnn.files.reading import Reader
from charrnn.files.sources import STDIN, expand, total_bytes
from charrnn.files.suffixes import unpacked_name
from charrnn.jobs.train.monitor import Monitor
from charrnn.jobs.train.mpi import mpi_job
from charrnn.predict.scorer import Scorer
from charrnn.settings.cell_files import is_file
from charrnn.settings.recipe import Recipe, Settings
from charrnn.settings.yaml_files import DESTINATIONS, read_asked
from charrnn.system.errors import Note, UsageError
from charrnn.system.outputs import Output, claim, claim_numbered


class OtherJobs(NamedTuple):
    """The parts of a model that other jobs make. `api/training.py` supplies these."""

    learn_bag: Callable[[Corpus, Settings, Note], Bag | None]  # of jobs/classify/
    calibrate: Callable[[Scorer, Corpus, Recipe], Calibration]  # These two are of jobs/score/.
    characters_to_calibrate: Callable[[Corpus, ModelConfig, float | None], float]


@dataclass(frozen=True)
class Request:
    files: Sequence[str]
    asked: Settings  # the preset, config and options. `defaults.py` expands the preset "best".
    configs: list[str]  # the YAML files that were read
    reader: Reader
    monitor: Monitor
    note: Note  # However many runs there are, this gives each note once.
    ranks: Ranks  # the processes of an MPI job. Usually there is only this one.
    locks: contextlib.ExitStack  # It holds the outputs until the request ends.
    others: OtherJobs
    base: Checkpoint | None  # the model to fine-tune, if it is in memory already
    out: str | None = None
    force: bool = False
    resume: str | None = None
    pauses: list[float] = field(default_factory=list)  # in which JAX compiled

    def time_used(self) -> float:
        """The share of --time that has gone on starting. A slow start leaves at least half."""
        seconds = time.perf_counter() - self.monitor.began - sum(self.pauses)
        return min(0.5, seconds / self.asked.get("time", math.inf))

    def inputs(self, files: Sequence[str], settings: Settings) -> list[str]:
        """Every file that a run reads, and so may not write. Refuses a text that is missing."""
        texts = [*files, *filter(None, [settings.get("val_file")])]
        if texts.count(STDIN) > 1:
            raise UsageError("Standard input (-) can be read only once. Name a file for the other.")
        if STDIN in texts and self.ranks.size > 1:
            raise UsageError("Only rank 0 would get standard input (-). Name a file.")
        cell = settings.get("cell", "")
        others = [settings.get("init_from"), cell if is_file(cell) else None, *self.configs]
        return [*expand(texts, settings.get("include", ())), *filter(None, others)]

    def claim_out(self, inputs: Sequence[str]) -> Output | None:
        if self.out and self.ranks.leads:
            return self.locks.enter_context(claim(self.out, self.force, inputs))
        return None

    def claim_unnamed(self, kind: str, always_save: bool) -> Output | None:
        """With `always_save`, a new file in checkpoints/, named after the text and this kind."""
        if not always_save and (self.force or "save_every" in self.asked):
            option = "--force" if self.force else "--save-every"
            self.note(f"{option} has no effect, since no checkpoint is saved.")
        if not (always_save and self.ranks.leads):
            return None
        stem = "stdin" if self.files[0] == STDIN else _stem(self.files[0])
        path = newest.FOLDER / f"{stem or 'text'}-{_stem(kind)}{SUFFIX}"
        return self.locks.enter_context(claim_numbered(path))


def _stem(file: str) -> str:
    name = unpacked_name(os.path.basename(os.path.normpath(file)))
    return Path(name).stem.lstrip(".-")[:50]


@contextlib.contextmanager
def open_request(
    files: Sequence[str],
    options: Mapping[str, Any],
    monitor: Monitor,
    others: OtherJobs,
    base: Checkpoint | None,
    mpi: bool | None,
) -> Iterator[Request]:
    """Check the options, read any preset and config, and join any MPI job."""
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
        note = functools.cache(monitor.note)
        yield Request(
            files, asked, configs, reader, monitor, note, ranks, locks, others, base, **destination
        )
