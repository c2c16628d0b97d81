"""Getting a new run ready. All that can be checked is checked here, before step one."""

import contextlib
import dataclasses
import os
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Self

from charrnn.backends.ranks import ALONE, Ranks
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
from charrnn.training.batching import as_windows
from charrnn.training.defaults import choose
from charrnn.training.loop import Run
from charrnn.training.recipe import DEFAULTS, Recipe, Settings, text_options
from charrnn.training.record import Record
from charrnn.training.room import require_room
from charrnn.training.state import TrainingState

HISTORY_BYTES = 100_000  # What the metadata of a checkpoint may grow by.


@dataclasses.dataclass(frozen=True)
class Destination:
    out: Path | None = None
    force: bool = False
    numbered: bool = False  # Without `out`, take a new name in checkpoints/ rather than not save.
    configs: Sequence[str] = ()  # They are inputs too, so they may not be written over.

    def claim(self, stack: contextlib.ExitStack, inputs: Sequence[str]) -> Output | None:
        if not self.out:
            return None
        return stack.enter_context(claim(self.out, self.force, [*inputs, *self.configs]))


@dataclasses.dataclass(frozen=True)
class Materials:
    """What a new run is made from. Several runs may share it."""

    files: Sequence[str]
    corpus: Corpus
    base: Model | None  # for --init-from
    ranks: Ranks  # that train on it together

    @classmethod
    def gather(
        cls, files: Sequence[str], asked: Settings, reader: Reader, ranks: Ranks = ALONE
    ) -> Self:
        base = checkpoint.load(Path(asked["init_from"])).model if "init_from" in asked else None
        settings = asked | (fine_tuning.inherited(base, asked) if base else {})
        corpus = read_corpus(files, settings, reader, base.vocabulary if base else None)
        if ranks.size > 1:
            ranks.require_same("text", corpus.digest())
            ranks.require_same("model", base and zlib.crc32(base.weights.flat.data))
        return cls(files, corpus, base, ranks)

    def plan(self, asked: Settings, note: Callable[[str], None]) -> tuple[Recipe, Batches]:
        inherited = fine_tuning.inherited(self.base, asked) if self.base else {}
        recipe, batches = choose(asked | inherited, self.corpus, note, self.ranks)
        if self.base and (recipe.keep_bias or recipe.init_std is not None):
            note("--keep-bias and --init-std have no effect on weights from --init-from.")
        elif recipe.keep_bias and not CELLS[recipe.cell].keep:
            note(f"--keep-bias has no effect on {recipe.cell}, which has no keep gate.")
        config = recipe.model_config(len(self.corpus.vocabulary))
        require_room(config, recipe.batch, batches.longest, recipe.threads, self.ranks)
        return recipe, batches

    def begin(self, asked: Settings, recipe: Recipe, batches: Batches) -> Run:
        """A run with nowhere to save, as yet."""
        corpus = self.corpus
        config = recipe.model_config(len(corpus.vocabulary))
        if self.base:
            weights = fine_tuning.grown(self.base.weights, config, recipe.seed)
        else:
            weights = initial_parameters(config, recipe.seed, recipe.init_std, recipe.keep_bias)
        source = list(map(str, self.files)), os.getcwd(), corpus.digest(), len(corpus.train)
        record = Record(recipe, asked, *source, batches.steps_per_epoch)
        state = TrainingState.starting(record, Model(weights, corpus.vocabulary, corpus.options))
        return Run(state, corpus, batches, self.ranks)


@contextlib.contextmanager
def new_run(
    files: Sequence[str], asked: Settings, reader: Reader, where: Destination, ranks: Ranks
) -> Iterator[Run]:
    """Holds the claim on the output for as long as the `with` lasts."""
    began = time.perf_counter()
    inputs = input_paths(files, asked, ranks)
    with contextlib.ExitStack() as stack:
        # A path that was asked for is tried first, since reading a large corpus takes a while.
        output = where.claim(stack, inputs)
        materials = Materials.gather(files, asked, reader, ranks)
        recipe, batches = materials.plan(asked, reader.note)
        run = materials.begin(asked, recipe, batches)
        if not output and where.numbered:
            output = stack.enter_context(claim_numbered(_default_path(files[0], recipe.cell)))
        if output:
            save_to(run, output)
        if recipe.time:  # The clock has been running, but a slow start leaves at least half.
            run.state.record.seconds = min(time.perf_counter() - began, recipe.time / 2)
        yield run


def input_paths(files: Sequence[str], settings: Settings, ranks: Ranks) -> list[str]:
    """Every file that a run reads. Refuses a text that is not there."""
    texts = [*files, *filter(None, [settings.get("val_file")])]
    if texts.count(STDIN) > 1:
        raise UsageError("Standard input (-) can be read only once. Name a file for the other.")
    if STDIN in texts and ranks.size > 1:
        raise UsageError("Only rank 0 would get standard input (-). Name a file.")
    total_bytes(texts)
    return [*texts, *filter(None, [settings.get("init_from")])]


def read_corpus(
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


def save_to(run: Run, output: Output) -> None:
    output.rehearse(len(checkpoint.serialize(run.state.checkpoint())) + HISTORY_BYTES)
    run.output = output
