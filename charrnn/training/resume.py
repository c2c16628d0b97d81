"""Going on with a saved run."""

import contextlib
import math
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from charrnn.backends.choice import backend_for, load_backend
from charrnn.network import checkpoint
from charrnn.settings.cell_files import require_same_cell
from charrnn.settings.options import flag
from charrnn.settings.recipe import BUDGETS, LABELLING, READING, Recipe, Settings, layered
from charrnn.system.errors import CheckpointError, TextError, UsageError, working_folder
from charrnn.system.outputs import claim
from charrnn.text.batches import make_batches
from charrnn.text.sources import INLINE, STDIN, shown_name
from charrnn.training.autosave import Autosave
from charrnn.training.job import UNSAVED, Job
from charrnn.training.loop import Run
from charrnn.training.state import RunLog, TrainingState

# These say how long, where and from which bytes a run goes on, not what it learns.
FREE_ON_RESUME = (
    *BUDGETS, "patience", "backend", "precision", "threads", "save_every", "val_file",
    *(key for key in (*READING, *LABELLING) if key != "record_separator"),
)  # fmt: skip


@contextlib.contextmanager
def resumed_run(job: Job, path: Path) -> Iterator[Run]:
    """Updates `path` in place, unless the job names another output."""
    out, asked, output = job.asked.out, job.asked.settings, None
    same = out and os.path.exists(out) and os.path.exists(path) and path.samefile(out)
    in_place = job.saves and bool(not out or same)
    with contextlib.ExitStack() as stack:
        if in_place and os.path.isfile(path):  # Locked first, so that no other run updates it.
            output = stack.enter_context(claim(str(path), force=True))
        saved = checkpoint.load(path, with_state=True)
        if saved.training is None or not saved.state:
            raise CheckpointError(
                f"{path} holds weights but no training state. Train on from it with --init-from."
            )
        log = RunLog.from_json(saved.training, path)
        require_same_cell("--resume", asked, saved.weights.config)
        settings = _continued(log, asked, job.reader.note)
        backend = load_backend(settings["backend"], job.reader.note, settings["precision"])
        state = TrainingState.resumed(log, saved, path, backend)
        del saved  # It is as large as the state.

        for texts, val_file in _places(log, job.files, asked):
            settings |= {"val_file": val_file} if val_file else {}
            inputs = job.inputs(texts, settings)
            corpus = job.read_corpus(texts, settings, state.tokenizer, log.split)
            # Reading the text again has counted its labels again.
            same_labels = corpus.tokenizer.labels.keys() == state.tokenizer.labels.keys()
            tokenizer = replace(corpus.tokenizer, labels=state.tokenizer.labels)
            if corpus.digest() == log.digest and same_labels and tokenizer == state.tokenizer:
                corpus = replace(corpus, tokenizer=tokenizer)
                break
        else:
            raise UsageError(
                f"{', '.join(map(shown_name, texts[:3]))} is not the text that {path} was being "
                "trained on. Give the same files in the same order, or use --init-from for new "
                "text."
            )
        output = output or job.claim_out(stack, inputs)
        log.files, log.folder = list(map(str, texts)), working_folder()
        rate_rises = log.change_recipe(Recipe(**settings))
        if log.is_out_of_patience:
            job.reader.note(
                f"This run takes no more steps: it has used up --patience {log.recipe.patience}. "
                "To go on, give a larger one."
            )
        elif rate_rises:
            job.reader.note(
                "The rate had fallen for the old budget. It warms up again until step "
                f"{log.step + log.second_warmup:,}, so the loss will rise before it falls."
            )
        r = log.recipe
        batches = make_batches(corpus, r.batch, r.seq_len, r.seed, r.negatives or 0)
        job.require_memory(state.weights.config, batches, log.recipe.threads)
        run = job.run(state, corpus, batches, backend)
        if output:
            run.autosave = Autosave(state, output, job.reader.note, resumed=in_place)
        yield run


def _continued(log: RunLog, asked: Settings, note: Callable[[str], None]) -> Settings:
    stored = log.recipe.settings()
    if asked.get("init_from") == UNSAVED:
        raise UsageError("A run goes on from its own weights. Leave out --init-from or --resume.")
    for key, value in asked.items():
        if key not in (*FREE_ON_RESUME, "cell") and value not in (
            stored.get(key, False if key == "ngrams" else None),
            log.asked.get(key),
        ):
            raise UsageError(
                f"--resume cannot change {flag(key)} from {stored.get(key, 'its default')} to "
                f"{value}. Leave it out, or use --init-from to start a new run from these weights."
            )
    changes = {key: asked[key] for key in FREE_ON_RESUME if key in asked}
    for key in ("backend", "precision"):
        if changes.get(key) == "auto":
            del changes[key]
    settings = layered(stored, changes)
    backend_for(settings["backend"], 0, 0, settings["precision"])  # It refuses a conflict.
    if settings["precision"] != stored["precision"] and "precision" not in changes:
        note("The run goes on in float32, since the numpy backend has no mixed precision.")
    total = Recipe(**settings).total_steps(log.steps_per_epoch)
    if (total or math.inf) < log.step or asked.get("time", math.inf) < log.seconds:
        raise UsageError(
            f"A new budget is a total, and this run has done {log.step:,} steps in "
            f"{log.seconds:,.0f} s already. Give a larger one, or none to finish its own."
        )
    return settings


def _places(
    log: RunLog, files: Sequence[str], asked: Settings
) -> list[tuple[tuple[str, ...], str | None]]:
    """The texts and validation file to try: where they were typed, then in this folder.

    The whole folder may have been moved or copied.
    """
    if not files and INLINE in log.files:
        raise UsageError("This run was given its text as a string. Give the same text again.")
    if not files and STDIN in log.files and stat.S_ISCHR(os.fstat(0).st_mode):
        raise UsageError("This run read standard input. Pipe in the same text, or name its file.")

    typed_in, stored = "" if log.folder == working_folder() else log.folder, log.recipe.val_file

    def find(name: str, folders: Sequence[str]) -> str:
        paths = [os.path.join(folder, name) for folder in folders if name != STDIN]
        return next(filter(os.path.exists, paths), name)

    places = []
    for folders in ([typed_in], ["", typed_in]):
        texts = tuple(files or (find(name, folders) for name in log.files))
        places.append((texts, asked.get("val_file", stored and find(stored, folders))))
    texts, val_file = places[-1]
    for name in (*(() if files else texts), *(() if "val_file" in asked else [val_file])):
        if name and name != STDIN and not os.path.exists(name):
            how = (
                "with --val-file"
                if name == val_file
                else "as in `charrnn train FILE --resume MODEL`"
            )
            raise TextError(f"This run's text, {name}, has moved. Name it, {how}.")
    return list(dict.fromkeys(places))
