"""Files to a corpus: the vocabulary, the ids to train on, and the part held out."""

import functools
import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from charrnn.system.arrays import Array
from charrnn.system.errors import TextError
from charrnn.system.limits import require_memory
from charrnn.text.ids import MAX_CORPUS, TOO_LARGE, Alphabet, IdBuffer
from charrnn.text.reading import Reader, shown_name, total_bytes
from charrnn.text.spans import Spans
from charrnn.text.tokenizer import TextOptions, Tokenizer
from charrnn.text.vocabulary import Vocabulary

MIN_CHARACTERS = 2  # One to read and one to predict.
MAX_HELD_OUT = 1_000_000
HELD_OUT_BLOCK = 5_000


@dataclass(frozen=True)
class Corpus:
    tokenizer: Tokenizer
    train: Array  # With examples, a boundary comes first and after each one.
    held_out: Spans  # One for each example, or each piece of running text.
    window: int | None = None  # The length of every span, if the text is read as windows.

    @property
    def first_is_given(self) -> bool:
        """Otherwise each held-out span's first character is predicted too, from the zero state."""
        return bool(self.tokenizer.options.boundary or self.window)

    @functools.cached_property
    def held_out_characters(self) -> int:
        return int(self.held_out.lengths.sum()) + (0 if self.first_is_given else len(self.held_out))

    def examples(self) -> Spans:
        """The lines or records to train on."""
        return Spans.between(self.train, self.tokenizer.boundary_id or 0)

    def as_windows(
        self, window: int, train: int, held_out: int, note: Callable[[str], None]
    ) -> "Corpus":
        """A window starts at every character. The first `train` train, and the next validate."""
        most = len(self.train) - window
        if most < 2:
            raise TextError(
                f"Windows of {window} need at least {window + 2} characters. Lower --seq-len."
            )
        if most < train + held_out:
            held_out = most * held_out // (train + held_out)
            train = most - held_out
            note(f"The text has only {train:,} training and {held_out:,} validation windows.")
        ids = self.train[train : train + held_out + window]
        spans = Spans(ids, np.arange(held_out), np.full(held_out, window))
        return replace(self, train=self.train[: train + window], held_out=spans, window=window)

    def digest(self) -> str:
        digest = hashlib.sha256(
            f"{len(self.train)} {self.tokenizer.vocabulary.characters}".encode()
        )
        for ids in (self.train, self.held_out.ids):
            digest.update(ids.data)
        return digest.hexdigest()


def load_corpus(
    paths: Sequence[str],
    options: TextOptions,
    reader: Reader,
    val_fraction: float = 0.0,
    val_file: str | None = None,
    base: Vocabulary | None = None,
) -> Corpus:
    """`val_file` takes the place of `val_fraction`. The ids of `base` keep their meaning."""
    size = total_bytes([*paths, val_file] if val_file else paths) or 0
    if size > MAX_CORPUS:
        raise TextError(TOO_LARGE)
    require_memory(size, "Reading this text", "Train on a part of it.")

    split = _ExampleSplit(options) if options.boundary else _RunningSplit(options)
    empty = [path for path in paths if not split.add(reader, path, 0 if val_file else val_fraction)]
    if len(empty) == len(paths):
        subject = (
            f"{shown_name(paths[0])} has no" if len(paths) == 1 else "None of the files has any"
        )
        raise TextError(
            f"{subject} text to learn from. At least {MIN_CHARACTERS} characters are needed."
        )
    if empty:
        reader.note(f"Skipped, as empty: {', '.join(map(shown_name, empty))}.")
    if len(split.train) < MIN_CHARACTERS:
        remedy = "Use more text, or --val-fraction 0." if len(split.held_out) else "Use more text."
        raise TextError(
            f"Too little is left to train on: at least {MIN_CHARACTERS} characters are needed "
            f"after the held-out part is set aside. {remedy}"
        )

    try:
        vocabulary = (base or Vocabulary("")).extended(split.alphabet.characters)
    except ValueError as error:
        raise TextError(
            f"With the model's own, the text has too many characters: {error}."
        ) from error
    train = split.train.finish(split.alphabet.renumbering(vocabulary))
    if val_file:
        split = type(split)(options)
        if not split.add(reader, val_file, 1.0):
            raise TextError(f"{shown_name(val_file)} has no text to validate on. Choose another.")
    return Corpus(Tokenizer(vocabulary, options), train, split.held_out_spans(vocabulary))


class _RunningSplit:
    """Holds out the end of each file."""

    def __init__(self, options: TextOptions) -> None:
        self.options, self.alphabet, self.train = options, Alphabet(), IdBuffer()
        self.held_out: list[Array] = []

    def add(self, reader: Reader, path: str, fraction: float) -> bool:
        """Returns whether the file held any text."""
        start = None
        for chunk in self.options.running(reader.chunks(path)):
            if start is None:
                self._end_line()
                start = len(self.train)
            self.train.append(self.alphabet.encode(chunk))
        if start is None:
            return False
        tail = self.train.cut(start + int((len(self.train) - start) * (1 - fraction)))
        if len(tail):
            self.held_out.append(tail)
        return True

    def _end_line(self) -> None:
        if len(self.train):
            last, newline = self.train.cut(len(self.train) - 1), self.alphabet.encode("\n")
            self.train.append(last if last[0] == newline[0] else np.append(last, newline))

    def held_out_spans(self, vocabulary: Vocabulary) -> Spans:
        pieces = self.held_out
        if sum(map(len, pieces)) > MAX_HELD_OUT:
            blocks = [
                piece[start : start + HELD_OUT_BLOCK]
                for piece in pieces
                for start in range(0, len(piece), HELD_OUT_BLOCK)
            ]
            pieces = [blocks[i] for i in _evenly(np.array([len(block) for block in blocks]))]
        renumbering = self.alphabet.renumbering(vocabulary)
        return Spans.of([renumbering[piece] for piece in pieces])


class _ExampleSplit:
    """Holds out examples by a hash of their text, so that order and duplicates cannot leak."""

    def __init__(self, options: TextOptions) -> None:
        self.options, self.alphabet = options, Alphabet()
        self.train, self.held_out = IdBuffer(), IdBuffer()
        self.mark = options.boundary or ""

    def add(self, reader: Reader, path: str, fraction: float) -> bool:
        found = False
        for examples in self.options.examples(reader.chunks(path)):
            found = True
            sides: tuple[list[str], list[str]] = ([], [])
            for example in examples:
                sides[is_held_out(example, fraction)].append(example)
            for side, ids in zip(sides, (self.train, self.held_out), strict=True):
                if side:
                    opening = "" if len(ids) else self.mark
                    ids.append(self.alphabet.encode(opening + self.mark.join(side) + self.mark))
        return found

    def held_out_spans(self, vocabulary: Vocabulary) -> Spans:
        ids = self.held_out.finish(self.alphabet.renumbering(vocabulary))
        spans = Spans.between(ids, vocabulary.encode(self.mark)[0])
        if len(ids) > MAX_HELD_OUT:
            return Spans.of(spans[_evenly(spans.lengths)].pieces())
        return spans


def is_held_out(example: str, fraction: float) -> bool:
    return (
        int.from_bytes(hashlib.blake2b(example.encode(), digest_size=4).digest()) < fraction * 2**32
    )


def _evenly(sizes: Array) -> Array:
    """Evenly spaced indices whose sizes add up to no more than MAX_HELD_OUT, or else just one."""
    count = math.ceil(len(sizes) * MAX_HELD_OUT / sizes.sum())
    chosen = np.arange(count) * len(sizes) // count
    return chosen[: max(1, np.searchsorted(np.cumsum(sizes[chosen]), MAX_HELD_OUT, "right"))]
