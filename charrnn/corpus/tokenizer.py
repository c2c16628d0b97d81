"""How a model reads text: its text options, its vocabulary and its labels."""

import dataclasses
import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from charrnn.corpus.vocabulary import Vocabulary
from charrnn.files.decoding import as_label, clean
from charrnn.files.text_options import BOUNDARIES, RECORD_MARK, TextOptions
from charrnn.system.arrays import Array
from charrnn.system.errors import Note, UsageError
from charrnn.system.words import first_few

MAX_LABEL_LENGTH = 200


@dataclass(frozen=True)
class Tokenizer:
    """A model keeps this from training, and applies it to every text that it is given."""

    vocabulary: Vocabulary
    options: TextOptions = TextOptions()  # noqa: RUF009
    labels: Mapping[str, int] = dataclasses.field(default_factory=dict)  # counts, in order of id

    @property
    def boundary_id(self) -> int | None:
        mark = self.options.boundary
        return None if mark is None else int(self.vocabulary.encode(mark)[0])

    @property
    def opening(self) -> str:
        """What the model is given first when there is no prefix: a boundary or a line break.

        A model that has seen neither a line break nor a space is given the unknown symbol.
        """
        known = (char for char in self.options.apply("\n ") if char in self.vocabulary.characters)
        return self.options.boundary or next(known, RECORD_MARK)

    def prefix(self, text: str, note: Note) -> str:
        """Cleans the start of a text and applies the options. Warns of unknown characters."""
        text = self.options.prefix(clean(text, "The text"))
        if unknown := sorted(set(text) - set(self.vocabulary.characters)):
            listed = first_few(list(map(repr, unknown)), 10)
            note(f"Warning: the model has never seen {listed}, and reads that as unknown.")
        return text

    def label_id(self, label: object) -> int | None:
        """Refuses a label that the model does not have."""
        if label is None:
            return None
        names = list(self.labels)
        if not names:
            raise UsageError("This model has no labels. Leave out --label.")
        name = as_label(str(label), "--label")
        if name in names:
            return names.index(name)
        close = difflib.get_close_matches(name, names, 5) if len(names) > 30 else names
        listed = f"Try {', '.join(close)}." if close else "`charrnn info` lists its labels."
        raise UsageError(f"This model has no label {name[:MAX_LABEL_LENGTH]}. {listed}")

    def one_label(self, label: str | None, note: Note) -> str | None:
        """Returns `label`, or else the commonest one, for a job that must have a single label."""
        if label is None and self.labels:
            label = max(self.labels, key=self.labels.__getitem__)
            note(f"Using the commonest label, {label}. --label chooses another.")
        return label

    @property
    def prior(self) -> Array:
        """The fraction of the examples that had each label: (label,).

        A model with no labels counts as having one, so that few jobs need a special case for it.
        """
        counts = np.array([*self.labels.values()] or [1], float)
        return counts / counts.sum()

    def to_json(self) -> dict[str, Any]:
        always = ("mode", "lower", "letters_only")
        text = {key: value for key, value in vars(self.options).items() if value or key in always}
        labels = {"labels": dict(self.labels)} if self.labels else {}
        return {"vocabulary": [None, *self.vocabulary.characters], "text": text} | labels

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Raises a ValueError or a TypeError if `data` is not what `to_json` gives."""
        unknown, *characters = data["vocabulary"]
        if unknown is not None or not all(
            isinstance(char, str) and len(char) == 1 for char in characters
        ):
            raise ValueError("its vocabulary is not a list of characters")
        vocabulary, text = Vocabulary("".join(characters)), TextOptions(**data["text"])
        mode, *switches, separator = dataclasses.astuple(text)
        if mode not in BOUNDARIES or set(map(type, switches)) != {bool}:
            raise ValueError("its text options are impossible")
        # str.encode raises an error for what is not a string, or holds half a surrogate pair.
        if separator is not None and not (mode == "records" and str.encode(separator)):
            raise ValueError("its record separator is impossible")
        if text.boundary and text.boundary not in characters:
            raise ValueError("its vocabulary lacks the boundary symbol")
        labels = dict(data.get("labels", {}))
        for name, count in labels.items():
            is_count = type(count) is int and 0 < count < 2**53
            if not (str.encode(name) and is_count and text.boundary):
                raise ValueError("its labels are impossible")
        return cls(vocabulary, text, labels)
