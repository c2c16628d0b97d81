"""Files become a corpus: a vocabulary, the ids to train on, and the part held out."""

import functools
import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from charrnn.system.arrays import Array
from charrnn.system.errors import Note, TextError
from charrnn.system.limits import require_memory
from charrnn.system.words import first_few
from charrnn.text.hints import warn_of_odd_labels
from charrnn.text.ids import MAX_CORPUS, TOO_LARGE
from charrnn.text.reading import SPLIT, Reader
from charrnn.text.sources import files_to_train_on, shown_name, total_bytes
from charrnn.text.spans import Spans
from charrnn.text.splitting import ExampleSplit, RunningSplit
from charrnn.text.tokenizer import MAX_LABELS, TextOptions, Tokenizer
from charrnn.text.vocabulary import Vocabulary

MIN_CHARACTERS = 2  # The model needs one to read and one to predict.


@dataclass(frozen=True)
class Corpus:
    tokenizer: Tokenizer
    train: Array  # With examples, a boundary comes first and after each one.
    held_out: Spans  # There is a span for each example, or for each piece of running text.
    window: int | None = None  # The length of every span, if the text is read as windows.
    labels: Array | None = None  # the label id of each example in `train`
    file_starts: Sequence[int] = (0,)  # in `train`, if it is running text
    familiar: Spans | None = None  # examples of a validation file that are trained on instead

    @property
    def first_is_given(self) -> bool:
        """Whether a held-out span's first character is only read. If not, it is predicted too."""
        return bool(self.tokenizer.options.boundary or self.window)

    @functools.cached_property
    def held_out_characters(self) -> int:
        return int(self.held_out.lengths.sum()) + (0 if self.first_is_given else len(self.held_out))

    @functools.cached_property
    def examples(self) -> Spans:
        """The lines or records to train on."""
        return Spans.between(self.train, self.tokenizer.boundary_id or 0, self.labels)

    def texts(self, spans: Spans) -> list[str]:
        """The text of each span, without any boundaries."""
        decode, is_example = self.tokenizer.vocabulary.decode, self.tokenizer.options.boundary
        return [decode(piece[1:-1] if is_example else piece) for piece in spans.pieces()]

    def as_windows(self, window: int, train: int, held_out: int, note: Note) -> "Corpus":
        """A window starts at every character. The first `train` train, and the next validate."""
        available = len(self.train) - window
        if available < 2:
            raise TextError(
                f"Windows of {window} need at least {window + 2} characters. Lower --seq-len."
            )
        if available < train + held_out:
            held_out = available * held_out // (train + held_out)
            train = available - held_out
            note(f"The text has only {train:,} training and {held_out:,} validation windows.")
        ids = self.train[train : train + held_out + window]
        spans = Spans(ids, np.arange(held_out), np.full(held_out, window))
        return replace(self, train=self.train[: train + window], held_out=spans, window=window)

    @functools.cached_property
    def digest(self) -> str:
        characters = self.tokenizer.vocabulary.characters
        digest = hashlib.sha256(f"{len(self.train)} {characters}".encode())
        for ids in (self.train, self.held_out.ids, self.labels, self.held_out.labels):
            digest.update(b"" if ids is None else ids.data)
        return digest.hexdigest()


def load_corpus(
    paths: Sequence[str],
    options: TextOptions,
    reader: Reader,
    val_fraction: float = 0.0,
    val_file: str | None = None,
    base: Tokenizer | None = None,
    version: int = SPLIT,
    lines_if_possible: bool = False,
) -> Corpus:
    """`val_file` takes the place of `val_fraction`. The ids of `base` keep their meaning."""
    val_paths = [val_file] if val_file else []
    files, val_files = reader.files(paths, val_paths), reader.files(val_paths, paths)
    if version > 3:
        files = files_to_train_on(files, val_files, reader.note)
    size = 0 if reader.is_table else total_bytes([*files, *val_files]) or 0
    if size > MAX_CORPUS:
        raise TextError(TOO_LARGE)
    require_memory(size, "Reading this text", "Train on a part of it.")

    reader = replace(reader, version=version)
    joint = "\n" if version < 3 else options.apply("\n")  # --letters-only makes it a space.
    split = ExampleSplit(options) if options.boundary else RunningSplit(options, joint)
    empty = [path for path in files if not split.add(reader, path, 0 if val_file else val_fraction)]
    if len(empty) == len(files):
        subject = f"{shown_name(files[0])} has no" if len(files) == 1 else "No file has any"
        raise TextError(
            f"{subject} text to learn from. At least {MIN_CHARACTERS} characters are needed."
        )
    if empty:
        reader.note(f"Skipped, as empty: {first_few(list(map(shown_name, empty)), 5)}.")
    if isinstance(split, ExampleSplit) and version > 1:
        split.keep_for_training(val_fraction, version)
        split.drop_outliers(reader.note)
        if lines_if_possible:
            split.prefer_lines()
    if len(split.train) < MIN_CHARACTERS:
        remedy = "Use more text, or --val-fraction 0." if len(split.held_out) else "Use more text."
        raise TextError(
            f"Too little is left to train on: at least {MIN_CHARACTERS} characters are needed "
            f"after the held-out part is set aside. {remedy}"
        )

    tokenizer = _tokenizer(split, base or Tokenizer(Vocabulary("")))
    warn_of_odd_labels(tokenizer.labels, reader.note)
    train = split.train.finish(split.alphabet.renumbering(tokenizer.vocabulary))
    labels = split.label_ids(split.train, tokenizer) if isinstance(split, ExampleSplit) else None
    starts = split.starts if isinstance(split, RunningSplit) else [0]
    if val_file:
        split = type(split)(split.options)
        if not sum(split.add(reader, path, 1.0) for path in val_files):
            raise TextError(f"{shown_name(val_file)} has no text to validate on. Choose another.")
        if isinstance(split, ExampleSplit) and version > 1:
            split.drop_outliers(lambda text: reader.note(f"{shown_name(val_file)}: {text}"))
        if new := _tokenizer(split, tokenizer).labels.keys() - tokenizer.labels.keys():
            raise TextError(
                f"{shown_name(val_file)} has the label {min(new)}, which the training text lacks."
            )
    return Corpus(tokenizer, train, split.held_out_spans(tokenizer), None, labels, starts)


def _tokenizer(split: ExampleSplit | RunningSplit, base: Tokenizer) -> Tokenizer:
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
