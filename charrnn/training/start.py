"""Getting a run ready, new or resumed. All that can be checked is checked here, before step one."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from charrnn.cells import CELLS
from charrnn.errors import UsageError
from charrnn.model import checkpoint
from charrnn.model.model import Model
from charrnn.model.parameters import initial_parameters
from charrnn.outputs import Output, claim, claim_numbered
from charrnn.text.batches import Batches
from charrnn.text.corpus import Corpus, load_corpus
from charrnn.text.reading import STDIN, Reader, total_bytes
from charrnn.text.vocabulary import Vocabulary
from charrnn.training import fine_tuning
from charrnn.training.batching import as_windows, make_batches
from charrnn.training.defaults import choose
from charrnn.training.loop import Run
from charrnn.training.recipe import (
    BUDGETS,
    DEFAULTS,
    Recipe,
    Settings,
    flag,
    overridden,
    text_options,
)
from charrnn.training.record import Record
from charrnn.training.room import require_room
from charrnn.training.state import TrainingState

# These say how long, where and from which bytes a run goes on, not what it learns.
FREE_ON_RESUME = (*BUDGETS, "patience", "backend", "threads", "save_every", "encoding", "val_file")
HISTORY_BYTES = 100_000  # What the metadata of a checkpoint may grow by.


@contextlib.contextmanager
def new_run(
    files: Sequence[str],
    asked: Settings,
    reader: Reader,
    out: Path | None = None,
    force: bool = False,
    other_inputs: Sequence[str] = (),
) -> Iterator[Run]:
    """Holds the claim on the output for as long as the `with` lasts."""
    began = time.perf_counter()
    base = checkpoint.load(Path(asked["init_from"])).model if "init_from" in asked else None
    settings = asked | (fine_tuning.inherited(base, asked) if base else {})
    cell = (DEFAULTS | settings)["cell"]
    if asked.get("keep_bias") and not CELLS[cell].keep:
        reader.note(f"--keep-bias has no effect: {cell} has no keep gate.")
    texts = _texts(files, settings)
    inputs = [*texts, *other_inputs, *filter(None, [asked.get("init_from")])]

    with contextlib.ExitStack() as stack:
        # A path that was asked for is tried first, since reading a large corpus takes a while.
        output = stack.enter_context(claim(out, force, inputs)) if out else None
        corpus = _load(files, settings, reader, base.vocabulary if base else None)
        recipe, batches = choose(settings, corpus, reader.note)
        config = recipe.model_config(len(corpus.vocabulary))
        require_room(config, recipe.batch, batches.longest, recipe.threads)
        if base:
            weights = fine_tuning.grown(base.weights, config, recipe.seed)
        else:
            weights = initial_parameters(config, recipe.seed, recipe.init_std, recipe.keep_bias)
        record = Record(
            recipe,
            asked,
            list(files),
            os.getcwd(),
            corpus.digest(),
            len(corpus.train),
            batches.steps_per_epoch,
        )
        if recipe.time:  # The clock has been running, but a slow start leaves at least half.
            record.seconds = min(time.perf_counter() - began, recipe.time / 2)
        state = TrainingState.starting(record, Model(weights, corpus.vocabulary, corpus.options))
        output = output or stack.enter_context(claim_numbered(_default_path(files[0], cell)))
        yield _rehearsed(state, corpus, batches, output)


@contextlib.contextmanager
def resumed_run(
    path: Path,
    files: Sequence[str],
    asked: Settings,
    reader: Reader,
    out: Path | None = None,
    force: bool = False,
    other_inputs: Sequence[str] = (),
) -> Iterator[Run]:
    """Updates `path` in place, unless `out` names another."""
    in_place = not out or (out.exists() and path.exists() and out.samefile(path))
    with contextlib.ExitStack() as stack:
        if in_place and path.is_file():  # Claimed before it is read, lest another run update it.
            output = stack.enter_context(claim(path, force=True))
        state = TrainingState.from_checkpoint(checkpoint.load(path, with_state=True), path)
        record = state.record
        settings = _continued(record, asked)
        files = files or [_find(name, record.folder) for name in record.files]
        if "val_file" in settings and "val_file" not in asked:
            settings["val_file"] = _find(settings["val_file"], record.folder)
        texts = _texts(files, settings)
        if out and not in_place:
            output = stack.enter_context(claim(out, force, [*texts, *other_inputs]))

        corpus = _load(files, settings, reader, state.model.vocabulary)
        if corpus.digest() != record.digest or corpus.options != state.model.text:
            raise UsageError(
                f"This is not the text that {path} was being trained on. Give the same files in "
                "the same order, or use --init-from to go on with new text."
            )
        record.recipe, record.files, record.folder = Recipe(**settings), list(files), os.getcwd()
        batches = make_batches(corpus, settings)
        require_room(state.model.config, settings["batch"], batches.longest, settings["threads"])
        run = _rehearsed(state, corpus, batches, output)
        run.saved_step = record.step if in_place else None
        yield run


def _continued(record: Record, asked: Settings) -> Settings:
    stored = record.recipe.settings()
    for key, value in asked.items():
        if key not in FREE_ON_RESUME and value not in (stored.get(key), record.asked.get(key)):
            raise UsageError(
                f"--resume cannot change {flag(key)} from {stored.get(key, 'its default')} to "
                f"{value}. Leave it out, or use --init-from to start a new run from these weights."
            )
    changes = {key: asked[key] for key in FREE_ON_RESUME if asked.get(key, "auto") != "auto"}
    return overridden(stored, changes)


def _find(name: str, folder: str) -> str:
    """A stored path is tried where it was typed, then here, in case the whole folder has moved."""
    there = os.path.join(folder, name)
    if name == STDIN and os.isatty(0):
        raise UsageError("This run read standard input. Pipe in the same text, or name its file.")
    elsewhere = name != STDIN and folder != os.getcwd() and os.path.exists(there)
    return there if elsewhere else name


def _texts(files: Sequence[str], settings: Settings) -> list[str]:
    texts = [*files, *filter(None, [settings.get("val_file")])]
    if texts.count(STDIN) > 1:
        raise UsageError("Standard input (-) can be read only once. Name a file for the other.")
    total_bytes(texts)
    return texts


def _load(
    files: Sequence[str], settings: Settings, reader: Reader, base: Vocabulary | None
) -> Corpus:
    s = DEFAULTS | settings
    reader = dataclasses.replace(reader, encoding=s["encoding"])
    options, windows = text_options(s), s.get("train_windows")
    if "val_windows" in s and not windows:
        raise UsageError("--val-windows goes with --train-windows. Add that, or leave it out.")
    if windows and (options.boundary or "val_file" in s):
        raise UsageError("--train-windows cannot go with --lines, --records or --val-file.")
    fraction = 0 if windows else s["val_fraction"]
    corpus = load_corpus(files, options, reader, fraction, s.get("val_file"), base)
    if windows:
        corpus = as_windows(corpus, s, reader.note)
    if not len(corpus.held_out):
        if s.get("patience"):
            raise UsageError("--patience needs text to validate on. Raise --val-fraction.")
        if fraction:
            reader.note("The text is too small to hold any out, so there is no validation.")
    return corpus


def _default_path(file: str, cell: str) -> Path:
    stem = "stdin" if file == STDIN else Path(file).stem.lstrip(".-")[:50] or "text"
    return checkpoint.FOLDER / f"{stem}-{cell}{checkpoint.SUFFIX}"


def _rehearsed(state: TrainingState, corpus: Corpus, batches: Batches, output: Output) -> Run:
    output.rehearse(len(checkpoint.serialize(state.checkpoint())) + HISTORY_BYTES)
    return Run(state, corpus, batches, output)
