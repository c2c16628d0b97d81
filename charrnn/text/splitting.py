"""Dividing a text into the part to train on and the part held out, as it is read."""

import hashlib
import math
from array import array
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import compress

import numpy as np

from charrnn.system.arrays import Array
from charrnn.system.errors import TextError
from charrnn.system.limits import require_memory
from charrnn.text.ids import Alphabet, IdBuffer
from charrnn.text.reading import EXAMPLE_BYTES, Reader
from charrnn.text.spans import Spans
from charrnn.text.tokenizer import MAX_LABEL_LENGTH, MAX_LABELS, RECORD_MARK, TextOptions, Tokenizer

SPLIT = 2  # The version of these rules. A run resumes with the one that it began with.
MAX_HELD_OUT = 1_000_000
HELD_OUT_BLOCK = 5_000
FREQUENT, MIN_COPIES = 0.1, 5  # An example is frequent if it would be a tenth of the held-out part.
OUTLIER, MIN_OUTLIER = 20, 1000  # An outlier is 20 times as long as 99 examples in 100.


class RunningSplit:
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

    def held_out_spans(self, tokenizer: Tokenizer) -> Spans:
        pieces = self.held_out
        if sum(map(len, pieces)) > MAX_HELD_OUT:
            blocks = [
                piece[start : start + HELD_OUT_BLOCK]
                for piece in pieces
                for start in range(0, len(piece), HELD_OUT_BLOCK)
            ]
            pieces = [blocks[i] for i in _evenly(np.array([len(block) for block in blocks]))]
        renumbering = self.alphabet.renumbering(tokenizer.vocabulary)
        return Spans.of([renumbering[piece] for piece in pieces])


class _Examples:
    """The ids of examples, with a boundary first and after each one, and their labels."""

    def __init__(self, alphabet: Alphabet, mark: str) -> None:
        self._alphabet, self._mark = alphabet, mark
        self.ids, self.labels, self.count = IdBuffer(), array("H"), 0

    def append(self, texts: list[str], labels: Iterable[int]) -> None:
        if texts:
            self.extend(self._alphabet.encode(self._mark.join([*texts, ""])), labels, len(texts))

    def extend(self, ids: Array, labels: Iterable[int], count: int) -> None:
        if not len(self.ids):
            self.ids.append(self._alphabet.encode(self._mark))
        self.ids.append(ids)
        self.labels.extend(labels)
        self.count += count

    def lengths(self) -> Array:
        """Of each example, with its boundary."""
        return np.diff(np.flatnonzero(self.ids.view() == self._alphabet.encode(self._mark)[0]))

    def remove(self, chosen: Array) -> tuple[Array, list[int], int]:
        """Take these examples out, and return them as `extend` takes them."""
        leaving = np.repeat(chosen, self.lengths())
        ids = self.ids.cut(min(1, len(self.ids)))
        self.ids.append(ids[~leaving])
        labels, chosen_labels = np.array(self.labels), chosen[: len(self.labels)]
        self.labels, self.count = (
            array("H", labels[~chosen_labels].tolist()),
            self.count - int(chosen.sum()),
        )
        return ids[leaving], labels[chosen_labels].tolist(), int(chosen.sum())


class ExampleSplit:
    """Holds out examples by a hash of their text, so that order and duplicates cannot leak."""

    def __init__(self, options: TextOptions) -> None:
        self.options, self.alphabet = options, Alphabet()
        self._sides = [_Examples(self.alphabet, options.boundary or "") for _ in range(2)]
        self.train, self.held_out = (side.ids for side in self._sides)
        self._hashes = array("I")  # of each held-out example
        self._labels: dict[str, int] = {}  # numbered as they first appear

    def add(self, reader: Reader, path: str, fraction: float) -> bool:
        found = False
        for texts, labels in reader.examples(path, self.options):
            found = True
            hashes = np.frombuffer(b"".join(map(_hash, texts)), ">u4")
            is_held_out = hashes < fraction * 2**32
            self._hashes.extend(hashes[is_held_out].tolist())
            numbers = [self._number(label) for label in labels or ()]
            for side, chosen in zip(self._sides, (~is_held_out, is_held_out), strict=True):
                side.append(list(compress(texts, chosen.tolist())), compress(numbers, chosen))
        return found

    def _number(self, label: str) -> int:
        if label not in self._labels:
            if len(self._labels) == MAX_LABELS or len(label) > MAX_LABEL_LENGTH:
                raise TextError(
                    f"The labels look wrong: the limit is {MAX_LABELS:,} different ones, of "
                    f"{MAX_LABEL_LENGTH} characters, and {label[:30]!r} is past it. "
                    "Check that the column holds categories, not ids or texts."
                )
            self._labels[label] = len(self._labels)
        return self._labels[label]

    def keep_for_training(self, fraction: float) -> None:
        """Frequent examples, and those of a label that has no others, are not held out.

        The model would lack them, and they would decide its validation loss.
        """
        train, held_out = self._sides
        _, which, copies = np.unique(self._hashes, return_inverse=True, return_counts=True)
        most = FREQUENT * fraction * (train.count + held_out.count)
        kept = ((copies >= MIN_COPIES) & (copies > most))[which]
        if self._labels:
            kept |= ~np.isin(held_out.labels, train.labels)
        if kept.any():
            train.extend(*held_out.remove(kept))

    def drop_outliers(self, note: Callable[[str], None]) -> None:
        """Only one row of a batch would learn such an example, for thousands of steps on end.

        If it is held out, it would decide the validation loss instead.
        """
        count = sum(side.count for side in self._sides)
        require_memory(EXAMPLE_BYTES * count, "This many examples", "Train on a part of them.")
        sizes = [side.lengths() for side in self._sides]
        lengths = np.concatenate(sizes)
        if lengths.max() <= MIN_OUTLIER + 1:
            return
        usual = int(np.quantile(lengths, 0.99, method="lower")) - 1
        limit = max(MIN_OUTLIER, OUTLIER * usual)
        if len(outliers := lengths[lengths > limit + 1]):
            for side, own in zip(self._sides, sizes, strict=True):
                side.remove(own > limit + 1)
            self.alphabet.keep_only(self.train, self.held_out)
            unit = self.options.mode if len(outliers) > 1 else self.options.mode.removesuffix("s")
            note(
                f"Left out {len(outliers):,} {unit} of over {limit:,} characters, or "
                f"{outliers.sum() / lengths.sum():.0%} of the text, where 99 in 100 have at most "
                f"{usual:,}. To use such text, break it up."
            )

    def prefer_lines(self) -> None:
        """If no example holds a line break, they are lines, and that can be their boundary."""
        if "\n" not in self.alphabet.characters:
            self.alphabet.characters = self.alphabet.characters.replace(RECORD_MARK, "\n")
            self.options = replace(self.options, mode="lines")

    def label_counts(self) -> dict[str, int]:
        """In sorted order."""
        both = np.array(self._sides[0].labels + self._sides[1].labels, int)
        counts = np.bincount(both, minlength=len(self._labels)).tolist()
        return {name: counts[n] for name, n in sorted(self._labels.items()) if counts[n]}

    def label_ids(self, side: int, tokenizer: Tokenizer) -> Array | None:
        """The tokenizer's id for each example's label. Side 0 is to train on, and 1 held out."""
        if not self._labels:
            return None
        ids = {name: number for number, name in enumerate(tokenizer.labels)}
        return np.array([ids.get(name, 0) for name in self._labels], np.uint16)[
            np.array(self._sides[side].labels, int)
        ]

    def held_out_spans(self, tokenizer: Tokenizer) -> Spans:
        ids = self.held_out.finish(self.alphabet.renumbering(tokenizer.vocabulary))
        spans = Spans.between(ids, tokenizer.boundary_id or 0, self.label_ids(1, tokenizer))
        if len(ids) > MAX_HELD_OUT:
            spans = spans[_evenly(spans.lengths)]
            return Spans.of(spans.pieces(), spans.labels)
        return spans


def _hash(example: str) -> bytes:
    return hashlib.blake2b(example.encode(), digest_size=4).digest()


def _evenly(sizes: Array) -> Array:
    """Evenly spaced indices whose sizes add up to no more than MAX_HELD_OUT, or else just one."""
    count = math.ceil(len(sizes) * MAX_HELD_OUT / sizes.sum())
    chosen = np.arange(count) * len(sizes) // count
    return chosen[: max(1, np.searchsorted(np.cumsum(sizes[chosen]), MAX_HELD_OUT, "right"))]
