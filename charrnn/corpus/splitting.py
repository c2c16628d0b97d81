"""While a text is read, it is divided into the part to train on and the part held out."""

import hashlib
import math
from array import array
from dataclasses import replace
from itertools import compress

import numpy as np

from charrnn.corpus.ids import Alphabet, IdBuffer, in_blocks
from charrnn.corpus.spans import Spans
from charrnn.corpus.tokenizer import MAX_LABEL_LENGTH, Tokenizer
from charrnn.corpus.vocabulary import Vocabulary
from charrnn.engine.network.config import MAX_LABELS
from charrnn.files.reading import EXAMPLE_BYTES, Reader
from charrnn.files.text_options import RECORD_MARK, TextOptions
from charrnn.system.arrays import Array
from charrnn.system.errors import Note, TextError
from charrnn.system.limits import require_memory

MAX_HELD_OUT = 1_000_000  # characters
HELD_OUT_BLOCK = 5_000  # Running text over that limit is sampled in blocks of this size.
FREQUENT, MIN_COPIES = 0.1, 5  # An example is frequent if it would be a tenth of the held-out part.
OUTLIER, MIN_OUTLIER = 20, 1000  # An outlier is 20 times as long as 99 examples in 100.


class RunningSplit:
    """Holds out the end of each file. `joint` goes between two files."""

    def __init__(self, options: TextOptions, joint: str = "\n") -> None:
        self._joint = joint
        self.options, self.alphabet, self.train = options, Alphabet(), IdBuffer()
        self.held_out: list[Array] = []
        self.starts: list[int] = []  # of each file, in `train`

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
        self.starts.append(start)
        tail = self.train.cut(start + int((len(self.train) - start) * (1 - fraction)))
        if len(tail):
            self.held_out.append(tail)
        return True

    def _end_line(self) -> None:
        """Adds the joint if the file before this one has none at its end."""
        last_character = self.alphabet.seen.decode(self.train.view()[-1:])
        if last_character not in ("", self._joint):
            self.train.append(self.alphabet.encode(self._joint))

    def held_out_spans(self, tokenizer: Tokenizer) -> Spans:
        pieces = self.held_out
        if sum(map(len, pieces)) > MAX_HELD_OUT:
            blocks = [block for piece in pieces for block in in_blocks(piece, HELD_OUT_BLOCK)]
            pieces = [blocks[i] for i in _evenly(np.array([len(block) for block in blocks]))]
        renumbering = self.alphabet.renumbering(tokenizer.vocabulary)
        return Spans.of([renumbering[piece] for piece in pieces])


class ExampleBuffer(IdBuffer):
    """The ids of examples, with a boundary first and after each one, and their labels."""

    def __init__(self, boundary: Array) -> None:
        super().__init__()
        self._boundary = boundary
        self.labels = IdBuffer()  # It stays empty if the examples have no labels.

    def add_examples(self, ids: Array, labels: Array) -> None:
        if not len(self):
            self.append(self._boundary)
        self.append(ids)
        self.labels.append(labels)

    def lengths(self) -> Array:
        """Returns the length of each example, counting the boundary after it."""
        return np.diff(np.flatnonzero(self.view() == self._boundary))

    def remove_examples(self, chosen: Array) -> tuple[Array, Array]:
        """Removes the examples where `chosen` is True, and returns their ids and labels."""
        ids = self.remove(np.repeat(chosen, self.lengths()))
        return ids, self.labels.remove(chosen[: len(self.labels)])


class ExampleSplit:
    """Holds out examples by a hash of their text, so that order and duplicates cannot leak.

    If a tenth is held out, "anna" is held out when its hash is in the lowest tenth of all hashes.
    So every copy of "anna" falls on the same side, in whichever file and line it stands.
    """

    def __init__(self, options: TextOptions) -> None:
        self.options, self.alphabet = options, Alphabet()
        self._boundary = options.boundary or ""
        self.train = ExampleBuffer(self.alphabet.encode(self._boundary))
        self.held_out = ExampleBuffer(self.alphabet.encode(self._boundary))
        self._count = 0  # examples read
        self._hashes = array("I")  # one for each held-out example
        self._labels: dict[str, int] = {}  # Labels are numbered as they first appear.

    def add(self, reader: Reader, path: str, fraction: float) -> bool:
        """Returns whether the file held any example."""
        count_before = self._count
        for texts, labels in reader.examples(path, self.options):
            self._count += len(texts)
            hashes = _hashes_of(texts)
            is_held_out = hashes < fraction * 2**32
            self._hashes.extend(hashes[is_held_out].tolist())
            number_of = {label: self._number(label) for label in dict.fromkeys(labels or ())}
            numbers = np.fromiter(map(number_of.get, labels or ()), np.uint16)
            for side, chosen in ((self.train, ~is_held_out), (self.held_out, is_held_out)):
                if text := self._boundary.join([*compress(texts, chosen.tolist()), ""]):
                    side.add_examples(self.alphabet.encode(text), numbers[chosen[: len(numbers)]])
        return self._count > count_before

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

    def keep_for_training(self, fraction: float, with_copies: bool) -> None:
        """Frequent examples, and those of a label that has no others, are not held out.

        The model would lack them, and they would decide its validation loss.
        """
        _, which, copies = np.unique(self._hashes, return_inverse=True, return_counts=True)
        is_frequent = (copies >= MIN_COPIES) & (copies > FREQUENT * fraction * self._count)
        moved = is_frequent[which]
        if self._labels:
            moved |= ~np.isin(self.held_out.labels.view(), self.train.labels.view())
        if with_copies:  # Their copies under other labels go with them.
            moved = np.isin(which, which[moved])
        if moved.any():
            self.train.add_examples(*self.held_out.remove_examples(moved))

    def drop_outliers(self, note: Note) -> None:
        """Removes examples that are far longer than the rest.

        Only one row of a batch would learn such an example, for thousands of steps on end. If it
        were held out, it would decide the validation loss instead.
        """
        size = EXAMPLE_BYTES * self._count
        require_memory(size, "This many examples", "Train on a part of them.")
        lengths = np.append(self.train.lengths(), self.held_out.lengths())
        if lengths.max() <= MIN_OUTLIER + 1:
            return
        usual = int(np.quantile(lengths, 0.99, method="lower")) - 1
        limit = max(MIN_OUTLIER, OUTLIER * usual)
        outliers = lengths[lengths > limit + 1]
        if len(outliers):
            for side in (self.train, self.held_out):
                side.remove_examples(side.lengths() > limit + 1)
            self.alphabet.keep_only(self.train.view(), self.held_out.view())
            unit = self.options.mode if len(outliers) > 1 else self.options.mode.removesuffix("s")
            note(
                f"Left out {len(outliers):,} {unit} of over {limit:,} characters, or "
                f"{outliers.sum() / lengths.sum():.0%} of the text, where 99 in 100 have at most "
                f"{usual:,}. To use such text, break it up."
            )

    def prefer_lines(self) -> None:
        """If no example holds a line break, they are lines, and that can be their boundary."""
        characters = self.alphabet.seen.characters
        if "\n" not in characters:
            self.alphabet.seen = Vocabulary(characters.replace(RECORD_MARK, "\n"))
            self.options = replace(self.options, mode="lines")

    def label_counts(self) -> dict[str, int]:
        """Returns the number of examples that each label has, with the labels in sorted order."""
        both = np.append(self.train.labels.view(), self.held_out.labels.view())
        counts = np.bincount(both, minlength=len(self._labels)).tolist()
        return {name: counts[i] for name, i in sorted(self._labels.items()) if counts[i]}

    def label_ids(self, side: ExampleBuffer, tokenizer: Tokenizer) -> Array | None:
        """Returns the tokenizer's id for the label of each example of `train` or `held_out`."""
        if not self._labels:
            return None
        ids = {name: number for number, name in enumerate(tokenizer.labels)}
        return side.labels.finish(np.array([ids.get(name, 0) for name in self._labels], np.uint16))

    def held_out_spans(self, tokenizer: Tokenizer) -> Spans:
        ids = self.held_out.finish(self.alphabet.renumbering(tokenizer.vocabulary))
        labels = self.label_ids(self.held_out, tokenizer)
        spans = Spans.between(ids, tokenizer.boundary_id or 0, labels)
        if len(ids) > MAX_HELD_OUT:
            spans = spans[_evenly(spans.lengths)]
            return Spans.of(spans.pieces(), spans.labels)
        return spans


def _hashes_of(examples: list[str]) -> Array:
    # A copy of a hash is much quicker to make than a new one.
    new_hash, digests = hashlib.blake2b(digest_size=4).copy, []
    for example in examples:
        one = new_hash()
        one.update(example.encode())
        digests.append(one.digest())
    return np.frombuffer(b"".join(digests), ">u4")


def _evenly(sizes: Array) -> Array:
    """Returns evenly spaced indices whose sizes add up to at most MAX_HELD_OUT, or else one."""
    count = math.ceil(len(sizes) * MAX_HELD_OUT / sizes.sum())
    chosen = np.arange(count) * len(sizes) // count
    return chosen[: max(1, np.searchsorted(np.cumsum(sizes[chosen]), MAX_HELD_OUT, "right"))]
