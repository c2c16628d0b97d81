"""A corpus is a vocabulary, the ids to train on, and the part held out."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from charrnn.corpus.likeness import is_unlike
from charrnn.corpus.spans import Spans
from charrnn.corpus.tokenizer import Tokenizer
from charrnn.system.arrays import Array
from charrnn.system.errors import Note, TextError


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
    def is_running(self) -> bool:
        """Whether it is running text, and not examples or windows."""
        return not (self.tokenizer.options.boundary or self.window)

    @functools.cached_property
    def held_out_characters(self) -> int:
        """In running text, the first character of each span is predicted too."""
        return int(self.held_out.lengths.sum()) + (len(self.held_out) if self.is_running else 0)

    @functools.cached_property
    def held_out_is_unlike(self) -> bool:
        return is_unlike(self.held_out.ids, self.train)

    @functools.cached_property
    def examples(self) -> Spans:
        """The lines or records to train on."""
        return Spans.between(self.train, self.tokenizer.boundary_id or 0, self.labels)

    def label_counts(self, with_held_out: bool) -> Array:
        """The number of examples that this text has of each label."""
        counts = np.zeros(len(self.tokenizer.labels), np.intp)
        for labels in self.labels, self.held_out.labels if with_held_out else None:
            if labels is not None:
                counts += np.bincount(labels, minlength=len(counts))
        return counts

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
