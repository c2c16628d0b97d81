"""Getting a new run ready. All that can be checked is checked here, before step one."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from charrnn.backends.choice import load_backend
from charrnn.network import checkpoint
from charrnn.network.parameters import grown, initial_parameters
from charrnn.settings import defaults
from charrnn.settings.cell_files import equations_of, require_same_cell
from charrnn.settings.options import draw_seed, flag
from charrnn.settings.recipe import DEFAULTS, MODES, Recipe, Settings
from charrnn.system.errors import UsageError, working_folder
from charrnn.system.outputs import claim_numbered
from charrnn.text.batches import Batches
from charrnn.text.sources import STDIN
from charrnn.training.adagrad import trained_sums
from charrnn.training.autosave import Autosave
from charrnn.training.counting import new_tables
from charrnn.training.job import UNSAVED, Job
from charrnn.training.loop import Run
from charrnn.training.state import RunLog, TrainingState


class Setup:
    """A job's text, read once, and its model to fine-tune. Several runs may start from it."""

    def __init__(self, job: Job) -> None:
        self.job, self._base, asked = job, job.base, job.asked.settings
        if "init_from" in asked and not job.base:
            if asked["init_from"] == UNSAVED:
                raise UsageError("These settings began from an unsaved model. Give --init-from.")
            self._base = checkpoint.load(Path(asked["init_from"]))
        self._equations = dict[str, str | None]()
        if "cell" in asked:  # A mistake in it should not wait for the text.
            self._equations_of(asked["cell"])
        if "val_file" in asked and asked.get("val_fraction"):
            job.reader.note("--val-fraction has no effect, since --val-file takes its place.")
        tokenizer = self._base.tokenizer if self._base else None
        self.corpus = job.read_corpus(job.files, asked | self._inherited(asked), tokenizer)
        self._digest = self.corpus.digest()
        job.ranks.require_same("text", self._digest)
        job.ranks.require_same("model", self._base and checkpoint.digest(self._base.weights))
        self.seed = job.ranks.allgather(draw_seed())[0]  # for a run that is given none

    def _equations_of(self, cell: str) -> str | None:
        """Each file is read once, so that all the runs of a grid have the same cell."""
        if self._base:
            return self._base.weights.config.equations
        if cell not in self._equations:
            equations = self._equations[cell] = equations_of(cell)
            self.job.ranks.require_same("cell", equations)
        return self._equations[cell]

    def _inherited(self, asked: Settings) -> Settings:
        """The settings that the model to fine-tune fixes. Asking for others is refused."""
        if not self._base:
            return {}
        config, text = self._base.weights.config, self._base.tokenizer.options
        fixed = {key: getattr(config, key) for key in ("cell", "hidden", "layers", "embed")}
        fixed |= {"lower": text.lower, "letters_only": text.letters_only}
        if config.ngram_rows:
            fixed |= {"ngrams": True, "ngram_width": config.ngram_width}
        # Prose can go on to a list, or lines to records: that only adds a boundary.
        is_table = asked.get("column") or asked.get("field")
        if not any(map(asked.get, (*MODES, "record_separator"))):
            if text.mode == "records" or (text.mode == "lines" and not is_table):
                fixed[text.mode] = True
            if text.record_separator:
                fixed["record_separator"] = text.record_separator
        require_same_cell("--init-from", asked, config)
        for key, value in fixed.items():
            if key != "cell" and asked.get(key, value) != value:
                raise UsageError(
                    f"--init-from takes {flag(key)} from the model, where it is {value}. "
                    f"Leave {flag(key)} out, or train from nothing."
                )
        return fixed

    def recipe(self, asked: Settings, note: Callable[[str], None]) -> tuple[Recipe, Batches]:
        settings = {"seed": self.seed} | asked | self._inherited(asked)
        settings |= {mode: self.corpus.tokenizer.options.mode == mode for mode in MODES}
        equations = self._equations_of(str((DEFAULTS | settings)["cell"]))
        measure = self.job.measure_speed
        recipe, batches = defaults.complete(settings, self.corpus, note, measure, equations)
        config = recipe.model_config(self.corpus.tokenizer, equations)
        for warning in config.definition.warnings():
            note(f"Warning: in {recipe.cell}, {warning}")
        if self._base and (recipe.keep_bias or recipe.init_std is not None):
            note("--keep-bias and --init-std have no effect on weights from --init-from.")
        elif recipe.keep_bias and not config.definition.keep_bias():
            lack = (
                "whose keep gate has no bias"
                if config.definition.keep
                else "which has no keep gate"
            )
            note(f"--keep-bias has no effect on {recipe.cell}, {lack}.")
        self.job.require_memory(config, batches, recipe.threads)
        return recipe, batches

    def start(self, asked: Settings, recipe: Recipe, batches: Batches) -> Run:
        corpus, job = self.corpus, self.job
        config = recipe.model_config(corpus.tokenizer, self._equations_of(recipe.cell))
        tables, base = None, self._base.weights.tables if self._base else None
        if recipe.ngrams:
            sizes = config.ngram_rows, recipe.ngram_order or 1, config.ngram_width
            tables = new_tables(corpus, *sizes, base)
            config = replace(config, ngram_rows=len(tables.rows))
            if len(tables.rows) == 1:
                job.reader.note("The n-gram tables are empty. Use more text, or more --ngram-rows.")
        if self._base:
            weights = grown(self._base.weights, config, recipe.seed)
        else:
            weights = initial_parameters(config, recipe.seed, recipe.init_std, recipe.keep_bias)
        weights.tables = tables
        text = list(map(str, job.files)), working_folder(), self._digest, len(corpus.train)
        log = RunLog(recipe, asked, *text, batches.steps_per_epoch)
        backend = load_backend(recipe.backend, job.reader.note, recipe.precision)
        state = TrainingState(log, weights, corpus.tokenizer, backend)
        if tables and base:
            state.sums[...] = trained_sums(tables)
        return job.run(state, corpus, batches, backend)


@contextlib.contextmanager
def new_run(job: Job, always_save: bool) -> Iterator[Run]:
    """Holds the lock on the output. `always_save` takes a name in checkpoints/ if it has none."""
    began, asked = time.perf_counter(), job.asked.settings
    with contextlib.ExitStack() as stack:
        # A path that was asked for is tried first, since reading a large corpus takes a while.
        output = job.claim_out(stack, job.inputs(job.files, asked))
        setup = Setup(job)
        recipe, batches = setup.recipe(asked, job.reader.note)
        run = setup.start(asked, recipe, batches)
        if not output and always_save and job.saves:
            stem = "stdin" if job.files[0] == STDIN else _stem(job.files[0])
            path = checkpoint.FOLDER / f"{stem or 'text'}-{_stem(recipe.cell)}{checkpoint.SUFFIX}"
            output = stack.enter_context(claim_numbered(path))
        if output:
            run.autosave = Autosave(run.state, output, job.reader.note, resumed=False)
        elif job.saves:
            job.note_if_asked_to_save()
        if recipe.time:  # The clock has been running, but a slow start leaves at least half.
            run.state.log.seconds = min(time.perf_counter() - began, recipe.time / 2)
        yield run


def _stem(file: str) -> str:
    name = re.sub(r"\.(gz|bz2|xz)$", "", os.path.basename(os.path.normpath(file)))
    return Path(name).stem.lstrip(".-")[:50]
