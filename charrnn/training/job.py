"""What new and resumed runs both need: their files, their text, enough memory, and threads."""

import contextlib
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from threading import Event

from charrnn.backends.backend import Backend
from charrnn.backends.choice import load_backend
from charrnn.backends.ranks import Ranks
from charrnn.backends.workers import Workers
from charrnn.network.checkpoint import Checkpoint
from charrnn.network.config import MAX_PARAMETERS, ModelConfig
from charrnn.network.network import Network
from charrnn.network.parameters import initial_parameters
from charrnn.settings.cell_files import is_file
from charrnn.settings.recipe import DEFAULTS, LABELLING, MODES, READING, Settings, text_options
from charrnn.settings.yaml_files import Asked
from charrnn.system.errors import UsageError
from charrnn.system.limits import require_memory
from charrnn.system.outputs import Output, claim
from charrnn.text.batches import Batches
from charrnn.text.corpus import Corpus, load_corpus
from charrnn.text.reading import Reader
from charrnn.text.sources import STDIN, expand
from charrnn.text.splitting import SPLIT
from charrnn.text.tokenizer import Tokenizer
from charrnn.training.imitation import ImitatingBatches
from charrnn.training.loop import Run
from charrnn.training.optimizers import Optimizer
from charrnn.training.parallel import Parallel
from charrnn.training.state import TrainingState
from charrnn.training.step import Trainer

WINDOW = 32  # for --train-windows without --seq-len
MEASURING_SECONDS = 0.2
UNSAVED = "<model>"  # what `init_from` is recorded as, if it is a Model with no file


@dataclass(frozen=True)
class Job:
    """One call of `train` or `compare`: what it was given, and where it runs."""

    files: Sequence[str]
    asked: Asked
    base: Checkpoint | None  # the model to fine-tune, if the caller has it open already
    reader: Reader
    stop: Event
    ranks: Ranks

    @property
    def saves(self) -> bool:
        return self.ranks.leads

    def inputs(self, files: Sequence[str], settings: Settings) -> list[str]:
        """Every file that a run reads, and so may not write. Refuses a text that is missing."""
        texts = [*files, *filter(None, [settings.get("val_file")])]
        if texts.count(STDIN) > 1:
            raise UsageError("Standard input (-) can be read only once. Name a file for the other.")
        if STDIN in texts and self.ranks.size > 1:
            raise UsageError("Only rank 0 would get standard input (-). Name a file.")
        expanded = expand(texts, settings.get("include", ()))
        others = [
            *filter(None, [settings.get("init_from")]),
            *filter(is_file, [settings.get("cell", "")]),
        ]
        return [*expanded, *others, *self.asked.configs]

    def claim_out(self, stack: contextlib.ExitStack, inputs: Sequence[str]) -> Output | None:
        if self.asked.out and self.saves:
            return stack.enter_context(claim(self.asked.out, self.asked.force, inputs))
        return None

    def note_if_asked_to_save(self) -> None:
        """For a job that saves no checkpoint."""
        if self.asked.force or "save_every" in self.asked.settings:
            option = "--force" if self.asked.force else "--save-every"
            self.reader.note(f"{option} has no effect, since no checkpoint is saved.")

    def read_corpus(
        self, files: Sequence[str], asked: Settings, base: Tokenizer | None, split: int = SPLIT
    ) -> Corpus:
        """A model that exists already, whose tokenizer is `base`, goes on reading as it did."""
        settings = DEFAULTS | asked
        reading = {key: settings[key] for key in (*READING, *LABELLING) if key in settings}
        reader = replace(self.reader, keeps=True, **reading)
        has_mode = any(map(settings.get, MODES))
        if reader.record_separator and settings["lines"]:
            raise UsageError("--lines and --record-separator cannot go together. Choose one.")
        if not has_mode and (reader.is_table or reader.record_separator):
            settings["records"] = True
        elif not has_mode and reader.label_by_file:
            reader.note("Each line is an example with its file's label. For blocks, add --records.")
            settings["lines"] = True
        options, windows = text_options(settings), settings.get("train_windows")
        if "val_windows" in settings and not windows:
            raise UsageError("--val-windows goes with --train-windows. Add that, or leave it out.")
        if windows and (options.boundary or "val_file" in settings):
            raise UsageError("--train-windows is for running text, with no --val-file.")
        if base and base.labels and not reader.is_labelled:
            raise UsageError("The model has labels. Give --label-column or --label-by-file too.")
        fraction = 0 if windows else settings["val_fraction"]
        options = replace(options, whole_words=base.options.whole_words) if base else options
        corpus = load_corpus(
            files,
            options,
            replace(reader, learns_prose=not options.boundary),
            fraction,
            settings.get("val_file"),
            base,
            split,
            lines_if_possible=reader.is_table and not has_mode and not reader.record_separator,
        )
        if windows:
            window, held_out = settings.get("seq_len", WINDOW), settings.get("val_windows", 0)
            corpus = corpus.as_windows(window, windows, held_out, reader.note)
        if not len(corpus.held_out):
            if settings.get("patience"):
                raise UsageError("--patience needs text to validate on. Raise --val-fraction.")
            if fraction:
                reader.note("There is no validation: the text is too small, or repeats too much.")
        return corpus

    def require_memory(self, config: ModelConfig, batches: Batches, threads: int) -> None:
        if config.parameters > MAX_PARAMETERS:
            raise UsageError(
                f"This model has {config.parameters:,} parameters, over the limit of "
                f"{MAX_PARAMETERS:,}. Lower {'--ngram-rows, ' * bool(config.ngram_rows)}"
                "--hidden or --layers."
            )
        # A gradient for each thread; latest, best, two moments, two packed forms and a dropout
        # mask; and a save's two copies of four of those.
        copies = self.ranks.threads(threads) + 15
        slabs = len(config.definition.slabs._fields)
        width = config.hidden * ((slabs + 3) * config.layers + slabs) + config.vocab_size + 32
        positions = (batches.longest + 1) * -(-batches.rows // self.ranks.size)
        size = 4 * (copies * config.count() + positions * width)
        size += 4 * 6 * config.ngram_parameters  # latest, best, and a save's two copies of both
        require_memory(size, "This run", "Lower --hidden, --layers, --batch or --seq-len.")

    def parallel(self, config: ModelConfig, backend: Backend, threads: int) -> Parallel:
        workers = Workers(backend, self.ranks.threads(threads), self.stop)
        return Parallel(config, workers, self.ranks)

    def run(self, state: TrainingState, corpus: Corpus, batches: Batches, backend: Backend) -> Run:
        log = state.log
        self.ranks.require_same("checkpoint", (log.step, log.seconds, log.digest))
        parallel = self.parallel(state.weights.config, backend, log.recipe.threads)
        if log.recipe.imitation:
            batches = ImitatingBatches(batches, corpus.train, log.recipe.imitation, log.recipe.seed)
        return Run(state, corpus, batches, parallel)

    def measure_speed(
        self, config: ModelConfig, batches: Batches, backend_name: str, precision: str, threads: int
    ) -> float:
        """Characters a second, from the first few steps of a throwaway model."""
        self.require_memory(config, batches, threads)
        backend = load_backend(backend_name, self.reader.note, precision)
        parallel = replace(self, stop=Event()).parallel(config, backend, threads)
        weights = initial_parameters(config, seed=0).copy(backend)
        speeds, spent = list[float](), 0.0
        with parallel.workers:
            network = Network(weights, backend)
            trainer = Trainer(network, Optimizer("adamw", network), parallel)
            carry = network.zero_state(batches.rows)
            while spent < MEASURING_SECONDS:
                start, batch = time.perf_counter(), batches.at(len(speeds))
                trainer.step(batch, carry, rate=0.0, step=0)
                seconds = parallel.agreed(time.perf_counter() - start)
                spent += seconds if speeds else 0  # The first step may have had to compile.
                speeds.append(batch.characters / seconds)
        return statistics.median(speeds[1:])
