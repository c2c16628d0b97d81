"""Reading files into a corpus."""

from collections import Counter
from collections.abc import Sequence

from charrnn.corpus.copies import without_copies
from charrnn.corpus.corpus import Corpus
from charrnn.corpus.ids import TOO_LARGE
from charrnn.corpus.spans import Spans
from charrnn.corpus.splitting import ExampleSplit, RunningSplit
from charrnn.corpus.tokenizer import Tokenizer
from charrnn.corpus.vocabulary import Vocabulary
from charrnn.engine.network.config import MAX_LABELS
from charrnn.files.hints import warn_of_odd_labels
from charrnn.files.reading import MAX_CORPUS, Reader
from charrnn.files.sources import files_to_train_on, shown_name, total_bytes
from charrnn.files.text_options import TextOptions
from charrnn.system.errors import TextError
from charrnn.system.limits import require_memory
from charrnn.system.words import first_few

MIN_CHARACTERS = 2  # The model needs one to read and one to predict.

Split = ExampleSplit | RunningSplit


def load_corpus(
    paths: Sequence[str],
    options: TextOptions,
    reader: Reader,
    val_fraction: float = 0.0,
    val_file: str | None = None,
    base: Tokenizer | None = None,
    lines_if_possible: bool = False,
) -> Corpus:
    """`val_file` takes the place of `val_fraction`. The ids of `base` keep their meaning."""
    # 1. List the files.
    val_paths = [val_file] if val_file else []
    files, val_files = reader.files(paths, val_paths), reader.files(val_paths, paths)
    if reader.rules.separates_copies:
        files = files_to_train_on(files, val_files, reader.note)
    size = 0 if reader.is_table else total_bytes([*files, *val_files]) or 0
    if size > MAX_CORPUS:
        raise TextError(TOO_LARGE)
    require_memory(size, "Reading this text", "Train on a part of it.")

    # 2. Read them, and hold out a part.
    split = _read(files, options, reader, 0 if val_file else val_fraction)
    if isinstance(split, ExampleSplit) and reader.rules.trims_examples:
        split.keep_for_training(val_fraction, with_copies=reader.rules.separates_copies)
        split.drop_outliers(reader.note)
        if lines_if_possible:
            split.prefer_lines()
    if len(split.train) < MIN_CHARACTERS:
        remedy = "Use more text, or --val-fraction 0." if len(split.held_out) else "Use more text."
        raise TextError(
            f"Too little is left to train on: at least {MIN_CHARACTERS} characters are needed "
            f"after the held-out part is set aside. {remedy}"
        )

    # 3. Give each character and label its id.
    tokenizer = _tokenizer(split, base or Tokenizer(Vocabulary("")))
    warn_of_odd_labels(tokenizer.labels, reader.note)
    train = split.train.finish(split.alphabet.renumbering(tokenizer.vocabulary))
    if val_file:
        held_out = spans_of(shown_name(val_file), val_files, reader, tokenizer)
    else:
        held_out = split.held_out_spans(tokenizer)
    if isinstance(split, ExampleSplit):
        corpus = Corpus(tokenizer, train, held_out, labels=split.label_ids(split.train, tokenizer))
    else:
        corpus = Corpus(tokenizer, train, held_out, file_starts=split.starts)
    if reader.rules.separates_copies:
        return without_copies(corpus, val_file, reader.note)
    return corpus


def _read(files: list[str], options: TextOptions, reader: Reader, fraction: float) -> Split:
    joint = options.apply("\n") if reader.rules.skips_non_text else "\n"
    split = ExampleSplit(options) if options.boundary else RunningSplit(options, joint)
    empty = [path for path in files if not split.add(reader, path, fraction)]
    if len(empty) == len(files):
        subject = f"{shown_name(files[0])} has no" if len(files) == 1 else "No file has any"
        raise TextError(
            f"{subject} text to learn from. At least {MIN_CHARACTERS} characters are needed."
        )
    if empty:
        reader.note(f"Skipped, as empty: {first_few(list(map(shown_name, empty)), 5)}.")
    return split


def spans_of(name: str, files: list[str], reader: Reader, tokenizer: Tokenizer) -> Spans:
    """Read a text to measure on, as the training text was read."""
    options = tokenizer.options
    split = ExampleSplit(options) if options.boundary else RunningSplit(options)
    if not sum(split.add(reader, path, 1.0) for path in files):
        raise TextError(f"{name} has no text to measure on. Choose another.")
    if isinstance(split, ExampleSplit) and reader.rules.trims_examples:
        split.drop_outliers(lambda text: reader.note(f"{name}: {text}"))
    if new := _tokenizer(split, tokenizer).labels.keys() - tokenizer.labels.keys():
        raise TextError(f"{name} has the label {min(new)}, which the training text lacks.")
    return split.held_out_spans(tokenizer)


def _tokenizer(split: Split, base: Tokenizer) -> Tokenizer:
    """Returns `base` with the characters and the labels of this text added at the end."""
    characters = set(split.alphabet.seen.characters) - split.alphabet.unused
    try:
        vocabulary = base.vocabulary.extended(characters)
    except ValueError as error:
        raise TextError(
            f"With the model's own, the text has too many characters: {error}."
        ) from error
    labels = Counter(base.labels)
    if isinstance(split, ExampleSplit):
        labels.update(split.label_counts())
    if len(labels) > MAX_LABELS:
        raise TextError(f"With the model's own, there are over {MAX_LABELS:,} labels.")
    return Tokenizer(vocabulary, split.options, dict(labels))
