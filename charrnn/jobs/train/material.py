"""The material of new runs: the text, the cell, and any model to fine-tune."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.saving import digest
from charrnn.corpus.corpus import Corpus
from charrnn.corpus.loading import load_corpus
from charrnn.corpus.tokenizer import Tokenizer
from charrnn.files.reading import LABEL_FLAGS, Reader
from charrnn.files.whole_files import END_OF_FILE
from charrnn.jobs.train.devices import check_for_jax
from charrnn.jobs.train.fine_tuning import base_of, inherited_settings, require_old_labels
from charrnn.jobs.train.request import Request
from charrnn.jobs.train.strength import strength
from charrnn.settings.cell_files import equations_of
from charrnn.settings.options import draw_seed
from charrnn.settings.recipe import DEFAULTS, MODES, Settings, reading_in, text_options
from charrnn.system.errors import UsageError

WINDOW = 32  # for --train-windows without --seq-len


class Material(NamedTuple):
    """It is read once, however many runs start from it."""

    corpus: Corpus
    base: Checkpoint | None  # the model to fine-tune
    equations: dict[str, str | None]  # by the value of --cell. A standard cell has none.
    seed: int
    strength: float  # 1 for a new model, and less for fine-tuning

    def equations_for(self, settings: Settings) -> str | None:
        if self.base:
            return self.base.config.equations
        return self.equations[(DEFAULTS | settings)["cell"]]


def read_material(request: Request, more_cells: Sequence[str] = ()) -> Material:
    """The text comes last, so that a mistake in a model or a cell need not wait for it."""
    asked, ranks = request.asked, request.ranks
    check_for_jax(asked, request)
    base = base_of(request)
    cells = [] if base else [(DEFAULTS | asked)["cell"], *more_cells]
    equations = {cell: equations_of(cell) for cell in dict.fromkeys(cells)}
    ranks.require_same("cell", equations)
    ranks.require_same("model", base and digest(base.weights))

    if "val_file" in asked and asked.get("val_fraction"):
        request.note("--val-fraction has no effect, since --val-file takes its place.")
    settings = asked | inherited_settings(base, asked)
    for mode in MODES:
        is_inherited = settings.get(mode) and not asked.get(mode)
        if asked.get("label_by_folder") and is_inherited and "record_separator" not in settings:
            request.note(f"The model is one of {mode}, so each of those is an example, not a file.")
    corpus = read_corpus(request.files, settings, request.reader, base.tokenizer if base else None)
    ranks.require_same("text", corpus.digest)
    seed = ranks.agreed(asked.get("seed", draw_seed()))
    if not base:
        return Material(corpus, None, equations, seed, strength=1)
    require_old_labels(corpus, asked, base)
    return Material(corpus, base, equations, seed, ranks.agreed(strength(base, corpus)))


def read_corpus(
    files: Sequence[str], asked: Settings, reader: Reader, base: Tokenizer | None
) -> Corpus:
    """Read the text by these settings. A model whose tokenizer is `base` reads as it did before."""
    # 1. Decide what an example is.
    settings = DEFAULTS | asked
    reader = replace(reader, in_memory=True, **reading_in(settings))
    has_mode = any(map(settings.get, MODES))
    if reader.record_separator and settings["lines"]:
        raise UsageError("--lines and --record-separator cannot go together. Choose one.")
    if not has_mode and (reader.is_table or reader.record_separator):
        settings["records"] = True
    elif not has_mode and reader.label_by_file:
        reader.note("Each line is an example with its file's label. For blocks, add --records.")
        settings["lines"] = True
    elif not has_mode and reader.label_by_folder:
        settings |= {"records": True, "record_separator": END_OF_FILE}
    elif not has_mode and reader.label_first:
        settings["lines"] = True
    options, windows = text_options(settings), settings.get("train_windows")
    if base:
        options = replace(options, whole_words=base.options.whole_words)

    # 2. Refuse what does not suit that.
    if "val_windows" in settings and not windows:
        raise UsageError("--val-windows goes with --train-windows. Add that, or leave it out.")
    if windows and (options.boundary or "val_file" in settings):
        raise UsageError("--train-windows is for running text, with no --val-file.")
    if reader.label_first and options.mode == "records" and not base:
        raise UsageError("--label-first reads lines. Leave out --records or --record-separator.")
    if base and base.labels and not reader.is_labelled:
        raise UsageError(f"The model has labels. Give {LABEL_FLAGS} too.")

    # 3. Read it.
    fraction = 0 if windows else settings["val_fraction"]
    corpus = load_corpus(
        files,
        options,
        replace(reader, learns_prose=not options.boundary),
        val_fraction=fraction,
        val_file=settings.get("val_file"),
        base=base,
        lines_if_possible=reader.is_table and not has_mode and not reader.record_separator,
    )
    if reader.label_by_folder and len(corpus.tokenizer.labels) == 1:
        raise UsageError("--label-by-folder needs a folder for each label, and these are in one.")
    if windows:
        window, held_out = settings.get("seq_len", WINDOW), settings.get("val_windows", 0)
        corpus = corpus.as_windows(window, windows, held_out, reader.note)
    if not len(corpus.held_out):
        if settings.get("patience"):
            raise UsageError("--patience needs text to validate on. Raise --val-fraction.")
        if fraction:
            reader.note("There is no validation: the text is too small, or repeats too much.")
    return corpus
