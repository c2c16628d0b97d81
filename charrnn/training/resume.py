"""Going on with a saved run."""

import contextlib
import math
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from charrnn.backends.ranks import Ranks
from charrnn.errors import UsageError
from charrnn.model import checkpoint
from charrnn.outputs import claim
from charrnn.text.reading import INLINE, STDIN, Reader, label
from charrnn.training.batching import make_batches
from charrnn.training.loop import Run
from charrnn.training.recipe import BUDGETS, Recipe, Settings, flag, overridden
from charrnn.training.record import Record
from charrnn.training.room import require_room
from charrnn.training.schedule import Schedule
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
    same = out and os.path.exists(out) and os.path.exists(path) and out.samefile(path)
    in_place = ranks.leads and (not out or same)
    with contextlib.ExitStack() as stack:
        if in_place and os.path.isfile(path):  # Claimed first, lest another run update it.
            output = stack.enter_context(claim(path, force=True))
        state = TrainingState.from_checkpoint(checkpoint.load(path, with_state=True), path)
        record = state.record
        ranks.require_same("checkpoint", (record.step, record.seconds, record.digest))
        settings = _continued(record, asked)
        for texts, val_file in _places(record, files, asked):
            settings |= {"val_file": val_file} if val_file else {}
            inputs = input_paths(texts, settings, ranks)
            corpus = read_corpus(texts, settings, reader, state.model.vocabulary)
            if corpus.digest() == record.digest and corpus.options == state.model.text:
                break
        else:
            raise UsageError(
                f"{', '.join(map(label, texts[:3]))} is not the text that {path} was being trained "
                "on. Give the same files in the same order, or use --init-from for new text."
            )
        output = output or where.claim(stack, inputs)
        record.recipe, record.files, record.folder = Recipe(**settings), list(texts), os.getcwd()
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
    settings = overridden(stored, changes)
    total = Schedule(Recipe(**settings), record.steps_per_epoch).total_steps
    if (total or math.inf) < record.step or asked.get("time", math.inf) < record.seconds:
        raise UsageError(
            f"A new budget is a total, and this run has done {record.step:,} steps in "
            f"{record.seconds:,.0f} s already. Give a larger one, or none to finish its own."
        )
    return settings


def _places(
    record: Record, files: Sequence[str], asked: Settings
) -> list[tuple[tuple[str, ...], str | None]]:
    """The texts and validation file to try: where they were typed, then in this folder.

    The whole folder may have been moved or copied.
    """
    if not files and INLINE in record.files:
        raise UsageError("This run was given its text as a string. Give the same text again.")
    if not files and STDIN in record.files and stat.S_ISCHR(os.fstat(0).st_mode):
        raise UsageError("This run read standard input. Pipe in the same text, or name its file.")

    def place(find: Callable[[str], str]) -> tuple[tuple[str, ...], str | None]:
        stored = record.recipe.val_file
        return tuple(files or map(find, record.files)), asked.get(
            "val_file", stored and find(stored)
        )

    def there(name: str) -> str:
        typed = os.path.join(record.folder, name)
        moved = name != STDIN and record.folder != os.getcwd()
        return typed if moved and os.path.exists(typed) else name

    def here(name: str) -> str:
        return name if os.path.exists(name) else there(name)

    return list(dict.fromkeys([place(there), place(here)]))
