"""Dividing a text into the part to train on and the part held out, as it is read."""

import hashlib
import math
from array import array
from collections.abc import Callable

import numpy as np

from charrnn.system.arrays import Array
from charrnn.text.ids import Alphabet, IdBuffer
from charrnn.text.reading import Reader
from charrnn.text.spans import Spans
from charrnn.text.tokenizer import TextOptions
from charrnn.text.vocabulary import Vocabulary

SPLIT = 2  # The version of these rules. A run resumes with the one that it began with.
MAX_HELD_OUT = 1_000_000
HELD_OUT_BLOCK = 5_000
FREQUENT, MIN_COPIES = 0.1, 5  # An example is frequent if it would be a tenth of the held-out part.
OUTLIER, MIN_OUTLIER = 20, 1000  # An outlier is 20 times as long as nine examples in ten.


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


class ExampleSplit:
    """Holds out examples by a hash of their text, so that order and duplicates cannot leak."""

    def __init__(self, options: TextOptions) -> None:
        self.options, self.alphabet = options, Alphabet()
        self.train, self.held_out = IdBuffer(), IdBuffer()
        self.mark = options.boundary or ""
        self._examples, self._hashes = 0, array("I")  # a hash for each held-out example

    def add(self, reader: Reader, path: str, fraction: float) -> bool:
        found = False
        for examples in self.options.examples(reader.chunks(path)):
            found = True
            sides: tuple[list[str], list[str]] = ([], [])
            for example in examples:
                code = int.from_bytes(hashlib.blake2b(example.encode(), digest_size=4).digest())
                sides[code < fraction * 2**32].append(example)
                if code < fraction * 2**32:
                    self._hashes.append(code)
            self._examples += len(examples)
            for side, ids in zip(sides, (self.train, self.held_out), strict=True):
                if side:
                    opening = "" if len(ids) else self.mark
                    ids.append(self.alphabet.encode(opening + self.mark.join(side) + self.mark))
        return found

    def keep_frequent_examples(self, fraction: float) -> None:
        """Held out, they would be missing from the model, and would decide its validation loss."""
        _, which, copies = np.unique(self._hashes, return_inverse=True, return_counts=True)
        frequent = (copies >= MIN_COPIES) & (copies > FREQUENT * fraction * self._examples)
        if frequent.any():
            moved = self._remove(self.held_out, frequent[which])
            if not len(self.train):
                self.train.append(self.alphabet.encode(self.mark))
            self.train.append(moved)

    def drop_outliers(self, note: Callable[[str], None]) -> None:
        """Only one row of a batch would learn such an example, for thousands of steps on end."""
        sides = [(ids, self._lengths(ids)) for ids in (self.train, self.held_out)]
        lengths = np.concatenate([sizes for _, sizes in sides])
        if lengths.max() <= MIN_OUTLIER + 1:
            return
        usual = int(np.quantile(lengths, 0.9, method="higher")) - 1
        limit = max(MIN_OUTLIER, OUTLIER * usual)
        if count := np.count_nonzero(lengths > limit + 1):
            for ids, sizes in sides:
                self._remove(ids, sizes > limit + 1)
            self.alphabet.keep_only(self.train, self.held_out)
            unit = self.options.mode if count > 1 else self.options.mode.removesuffix("s")
            note(
                f"Left out {count:,} {unit} of over {limit:,} characters, where nine in ten have "
                f"at most {usual:,}. To learn from such text, break it up."
            )

    def _lengths(self, ids: IdBuffer) -> Array:
        """Of each example, with its boundary."""
        return np.diff(np.flatnonzero(ids.view() == self.alphabet.encode(self.mark)[0]))

    def _remove(self, ids: IdBuffer, chosen: Array) -> Array:
        """Take these examples out, and return them, each followed by its boundary."""
        leaving = np.repeat(chosen, self._lengths(ids))
        examples = ids.cut(min(1, len(ids)))
        ids.append(examples[~leaving])
        return examples[leaving]

    def held_out_spans(self, vocabulary: Vocabulary) -> Spans:
        ids = self.held_out.finish(self.alphabet.renumbering(vocabulary))
        spans = Spans.between(ids, vocabulary.encode(self.mark)[0])
        if len(ids) > MAX_HELD_OUT:
            return Spans.of(spans[_evenly(spans.lengths)].pieces())
        return spans


def _evenly(sizes: Array) -> Array:
    """Evenly spaced indices whose sizes add up to no more than MAX_HELD_OUT, or else just one."""
    count = math.ceil(len(sizes) * MAX_HELD_OUT / sizes.sum())
    chosen = np.arange(count) * len(sizes) // count
    return chosen[: max(1, np.searchsorted(np.cumsum(sizes[chosen]), MAX_HELD_OUT, "right"))]
