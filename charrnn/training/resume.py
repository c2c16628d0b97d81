"""Going on with a saved run."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from charrnn.backends.ranks import Ranks
from charrnn.errors import UsageError
from charrnn.model import checkpoint
from charrnn.outputs import claim
from charrnn.text.reading import INLINE, STDIN, Reader
from charrnn.training.batching import make_batches
from charrnn.training.loop import Run
from charrnn.training.recipe import BUDGETS, Recipe, Settings, flag, overridden
from charrnn.training.record import Record
from charrnn.training.room import require_room
from charrnn.training.start import Destination, input_paths, read_corpus, save_to
from charrnn.training.state import TrainingState

# These say how long, where and from which bytes a run goes on, not what it learns.
FREE_ON_RESUME = (*BUDGETS, "patience", "backend", "threads", "save_every", "encoding", "val_file")


@contextlib.contextmanager
def resumed_run(
    path: Path,
    files: Sequence[str],
    asked: Settings,
    reader: Reader,
    where: Destination,
    ranks: Ranks,
) -> Iterator[Run]:
    """Updates `path` in place, unless `where` names another."""
    out, output = where.out, None
    in_place = ranks.leads and (not out or (out.exists() and path.exists() and out.samefile(path)))
    with contextlib.ExitStack() as stack:
        if in_place and path.is_file():  # Claimed before it is read, lest another run update it.
            output = stack.enter_context(claim(path, force=True))
        state = TrainingState.from_checkpoint(checkpoint.load(path, with_state=True), path)
        record = state.record
        ranks.require_same("checkpoint", (record.step, record.seconds, record.digest))
        settings = _continued(record, asked)
        files = files or [_find(name, record.folder) for name in record.files]
        if "val_file" in settings and "val_file" not in asked:
            settings["val_file"] = _find(settings["val_file"], record.folder)
        inputs = input_paths(files, settings, ranks)
        output = output or where.claim(stack, inputs)

        corpus = read_corpus(files, settings, reader, state.model.vocabulary)
        if corpus.digest() != record.digest or corpus.options != state.model.text:
            raise UsageError(
                f"This is not the text that {path} was being trained on. Give the same files in "
                "the same order, or use --init-from to go on with new text."
            )
        record.recipe, record.files, record.folder = Recipe(**settings), list(files), os.getcwd()
        batches = make_batches(corpus, settings)
        recipe = record.recipe
        require_room(state.model.config, recipe.batch, batches.longest, recipe.threads, ranks)
        run = Run(state, corpus, batches, ranks, saved_step=record.step if in_place else None)
        if output:
            save_to(run, output)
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
    if name == INLINE:
        raise UsageError("This run was given its text as a string. Give the same text again.")
    if name == STDIN and os.isatty(0):
        raise UsageError("This run read standard input. Pipe in the same text, or name its file.")
    elsewhere = name != STDIN and folder != os.getcwd() and os.path.exists(there)
    return there if elsewhere else name
