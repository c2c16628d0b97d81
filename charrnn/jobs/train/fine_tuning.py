"""`--init-from`: what a new run takes from the model that it starts from, which is its *base*."""

import numpy as np

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.loading import load_checkpoint
from charrnn.checkpoint.records import A_MODEL
from charrnn.corpus.corpus import Corpus
from charrnn.corpus.tokenizer import Tokenizer
from charrnn.engine.batch import UNKNOWN
from charrnn.engine.network.config import ModelConfig
from charrnn.engine.network.parameters import Parameters, symbol_inputs
from charrnn.jobs.train.request import Request
from charrnn.settings.cell_files import require_same_cell
from charrnn.settings.recipe import MODES, Settings
from charrnn.system.errors import UsageError
from charrnn.system.words import first_few, flag


def base_of(request: Request) -> Checkpoint | None:
    path = request.asked.get("init_from")
    if request.base or not path:
        return request.base
    if path == A_MODEL:
        raise UsageError("These settings began from an unsaved or unnamed model. Give --init-from.")
    return load_checkpoint(path)


def inherited_settings(base: Checkpoint | None, asked: Settings) -> Settings:
    """Returns the settings that the base fixes. Asking for others is refused."""
    if not base:
        return {}
    config, text = base.config, base.tokenizer.options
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


def start_boundary_as_line_break(weights: Parameters, base: ModelConfig, new: Tokenizer) -> None:
    """A model of prose has no symbol for the end of a record, but knows where a paragraph ends."""
    [line_break], boundary = new.vocabulary.encode("\n"), new.boundary_id
    knows_line_breaks = line_break != UNKNOWN and line_break < base.vocab_size
    if knows_line_breaks and boundary and boundary >= base.vocab_size:
        for by_symbol in symbol_inputs(weights), weights["output.W"], weights["output.b"]:
            by_symbol[boundary] = by_symbol[line_break]


def start_labels_apart(weights: Parameters, base: ModelConfig, seed: int) -> None:
    """A base's first labels start as large as its symbols. From zero, a short run learns little."""
    if weights.config.label_count and not base.label_count and base.embed:
        labels, size = weights["label_embedding"], weights["embedding"].std()
        labels[...] = np.random.default_rng(seed).normal(0, size, labels.shape)


def scarce_labels(corpus: Corpus, settings: Settings, base: Checkpoint) -> list[str]:
    """The labels of `base` of which this text has under half as many examples as it learned."""
    names = base.tokenizer.labels
    counts = corpus.label_counts(with_held_out="val_file" not in settings)
    learned = base.bag.counts if base.bag else names.values()
    return [name for name, old, new in zip(names, learned, counts, strict=False) if new < old / 2]


def require_old_labels(corpus: Corpus, settings: Settings, base: Checkpoint) -> None:
    """A bag is fitted anew, and a network forgets. So both need the old examples again."""
    if scarce := scarce_labels(corpus, settings, base):
        raise UsageError(
            f"This text has few or no examples of {first_few(scarce, 5)}, so the model would "
            "forget them.\nTrain on its old text and the new together, or leave out --init-from."
        )
