"""One call of `train` or `compare`: what it was asked, where it runs, and how it reads its text."""

import contextlib
import functools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from charrnn.backends.backend import NUMPY, Backend
from charrnn.backends.hardware import Hardware, hardware_in
from charrnn.backends.ranks import Ranks
from charrnn.backends.workers import Workers
from charrnn.inference.learned import WORTH_A_WARNING, fingerprints_of, in_words
from charrnn.network import checkpoint, records
from charrnn.network.checkpoint import Checkpoint
from charrnn.network.config import MAX_PARAMETERS, ModelConfig
from charrnn.network.lookback import bytes_to_look_back
from charrnn.network.parameters import in_miniature
from charrnn.network.records import A_MODEL
from charrnn.settings.cell_files import equations_of, is_file, require_same_cell
from charrnn.settings.options import draw_seed
from charrnn.settings.recipe import DEFAULTS, LABELLING, MODES, READING, Settings, text_options
from charrnn.system.errors import UsageError, ignore
from charrnn.system.limits import require_memory
from charrnn.system.outputs import Output, claim
from charrnn.system.words import flag
from charrnn.text.batches import Batches
from charrnn.text.copies import without_copies
from charrnn.text.corpus import Corpus, load_corpus
from charrnn.text.fingerprints import Fingerprint, Overlap
from charrnn.text.reading import SPLIT, Reader
from charrnn.text.sources import STDIN, expand, files_to_train_on
from charrnn.text.tokenizer import Tokenizer
from charrnn.training.devices import check_for_jax
from charrnn.training.labelled import require_old_labels
from charrnn.training.step import rehearse_step

WINDOW = 32  # for --train-windows without --seq-len
MOST_FINGERPRINTS = 8  # A chain of fine-tunings keeps those of its last texts.


@dataclass
class Job:
    files: Sequence[str]
    asked: Settings  # the preset, the config and the options together. "best" stays as a name.
    configs: list[str]  # the YAML files that were read
    reader: Reader
    stop: Event
    ranks: Ranks
    locks: contextlib.ExitStack  # It holds the outputs until the job ends.
    base: Checkpoint | None = None  # the model to fine-tune
    out: str | None = None
    force: bool = False
    resume: str | None = None

    def __post_init__(self) -> None:
        self.began = time.perf_counter()  # --time counts from here.
        # However many runs the job has, each note is given once.
        self.note = functools.cache(self.reader.note)
        self._equations = dict[str, str | None]()

    def time_used(self) -> float:
        """The share of --time that has gone on starting. A slow start leaves at least half."""
        return min(0.5, (time.perf_counter() - self.began) / (self.asked.get("time") or math.inf))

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

    def note_if_asked_to_save(self) -> None:
        """Call this in a job that saves no checkpoint."""
        if self.force or "save_every" in self.asked:
            option = "--force" if self.force else "--save-every"
            self.note(f"{option} has no effect, since no checkpoint is saved.")

    def read_for_new_runs(self) -> None:
        """Read the model to fine-tune and the text, once, however many runs start from them."""
        asked = self.asked
        check_for_jax(asked, asked, self.ranks, self.note)
        if "init_from" in asked and not self.base:
            if asked["init_from"] == A_MODEL:
                raise UsageError(
                    "These settings began from an unsaved or unnamed model. Give --init-from."
                )
            self.base = checkpoint.load(Path(asked["init_from"]))
        self.equations(asked)  # A mistake in the cell should not wait for the text.
        if "val_file" in asked and asked.get("val_fraction"):
            self.note("--val-fraction has no effect, since --val-file takes its place.")
        tokenizer = self.base.tokenizer if self.base else None
        self.corpus = self.read_corpus(self.files, asked | self.inherited(asked), tokenizer)
        self.ranks.require_same("text", self.corpus.digest)
        self.ranks.require_same("model", self.base and checkpoint.digest(self.base.weights))
        self.seed = self.ranks.agreed(asked.get("seed", draw_seed()))
        earlier = fingerprints_of(self.base) if self.base else []
        self.fingerprints = [*earlier, Fingerprint.of(self.corpus)][-MOST_FINGERPRINTS:]
        if self.base:
            require_old_labels(self.corpus, asked, self.base)
            self.warn_if_learned(self.corpus, earlier)

    def warn_if_learned(self, corpus: Corpus, fingerprints: Sequence[Fingerprint]) -> None:
        """An earlier run may have trained the same weights on what is now held out."""
        overlap = Overlap(fingerprints, corpus.tokenizer.vocabulary)
        if not corpus.window:
            overlap.add(corpus.texts(corpus.held_out))
        if (share := overlap.share()) >= WORTH_A_WARNING:
            self.note(
                f"Warning: the model has been trained on {in_words(share)} of the held-out text, "
                "so the validation loss is too low. For a true one, start a run with a new "
                "--val-file."
            )

    def file_sizes(self, files: Sequence[str], settings: Settings) -> dict[str, int]:
        """The size of each file that was named and is trained on."""
        val_files = expand(filter(None, [settings.get("val_file")]), settings.get("include", ()))
        return records.file_sizes(files_to_train_on(files, val_files, ignore))

    def equations(self, settings: Settings) -> str | None:
        """Each file is read once, so that all the runs of a grid have the same cell."""
        if self.base:
            return self.base.weights.config.equations
        if (cell := (DEFAULTS | settings)["cell"]) not in self._equations:
            self._equations[cell] = equations_of(cell)
            self.ranks.require_same("cell", self._equations[cell])
        return self._equations[cell]

    def inherited(self, asked: Settings) -> Settings:
        """The settings that the model to fine-tune fixes. Asking for others is refused."""
        if not self.base:
            return {}
        config, text = self.base.weights.config, self.base.tokenizer.options
        fixed = {key: getattr(config, key) for key in ("hidden", "layers", "embed")}
        fixed |= {"lower": text.lower, "letters_only": text.letters_only}
        if config.ngram_rows:
            fixed |= {"ngrams": True, "ngram_width": config.ngram_width}
        if config.lookback:  # Its weights serve for any distance.
            fixed["lookback"] = asked.get("lookback") or config.lookback
        # Prose can go on to a list, or lines to records: that only adds a boundary.
        is_table = asked.get("column") or asked.get("field")
        if not any(map(asked.get, (*MODES, "record_separator"))):
            if text.mode == "records" or (text.mode == "lines" and not is_table):
                fixed[text.mode] = True
            if text.record_separator:
                fixed["record_separator"] = text.record_separator
        require_same_cell("--init-from", asked, config)
        for key, value in fixed.items():
            if asked.get(key, value) != value:
                raise UsageError(
                    f"--init-from takes {flag(key)} from the model, where it is {value}. "
                    f"Leave {flag(key)} out, or train from nothing."
                )
        return fixed | {"cell": config.cell}

    def read_corpus(
        self, files: Sequence[str], asked: Settings, base: Tokenizer | None, split: int = SPLIT
    ) -> Corpus:
        """A model that exists already, whose tokenizer is `base`, goes on reading as it did."""
        settings = DEFAULTS | asked
        reading = {key: settings[key] for key in (*READING, *LABELLING) if key in settings}
        reader = replace(self.reader, in_memory=True, **reading)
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
        if split > 3:
            corpus = without_copies(corpus, settings.get("val_file"), reader.note)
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
        slabs = config.definition.slab_count
        width = config.hidden * ((slabs + 3) * config.layers + slabs) + config.vocab_size + 32
        rows = -(-batches.rows // self.ranks.size)
        positions = (batches.longest + 1) * rows
        size = 4 * (copies * config.count() + positions * width)
        size += 4 * 6 * config.ngram_parameters  # latest, best, and a save's two copies of both
        size += bytes_to_look_back(config, positions, rows)
        options = (
            f"{'--lookback, ' * bool(config.lookback)}--hidden, --layers, --batch or --seq-len"
        )
        require_memory(size, "This run", f"Lower {options}.")

    def load_backend(self, config: ModelConfig, settings: Settings) -> Backend:
        """The backend of these settings, or NumPy if that cannot run and the job leaves it open."""
        step = functools.partial(rehearse_step, settings["optimizer"])
        rehearse = functools.partial(in_miniature, step, config)

        check_for_jax(settings, self.asked, self.ranks, self.note)
        if (name := settings["backend"]) == "jax":  # The processor then only searches the text.
            name = "compiled" if config.lookback else "numpy"

        def load(hardware: Hardware) -> Backend:
            return hardware.load(name, settings["precision"], rehearse, self.note)

        # Once a grid's first run has begun, Ctrl-C only sets `stop`. `map` raises Stopped for that.
        with Workers(NUMPY, 1, self.stop) as workers:
            return workers.map(load, [hardware_in(self.asked)])[0]
