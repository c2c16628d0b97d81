"""How a model reads text: its text options, then its vocabulary."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from charrnn.text.vocabulary import Vocabulary

# The symbol that starts and ends each example. A record may hold "\n", but no text holds "\r" once
# it has been read, which leaves that free to be the mark between records.
RECORD_MARK = "\r"
BOUNDARIES = {"text": None, "lines": "\n", "records": RECORD_MARK}

_SPACES = re.compile("  +")


class _LettersOnly(dict[int, int]):
    """A table for str.translate that learns each character when it first meets it."""

    def __missing__(self, code: int) -> int:
        self[code] = code if unicodedata.category(chr(code))[0] in "LM" else ord(" ")
        return self[code]


_LETTERS_ONLY = _LettersOnly()


@dataclass(frozen=True)
class TextOptions:
    mode: str = "text"  # or "lines" or "records"
    lower: bool = False
    letters_only: bool = False

    @property
    def boundary(self) -> str | None:
        return BOUNDARIES[self.mode]

    def apply(self, text: str) -> str:
        if self.lower:
            text = unicodedata.normalize("NFC", text.lower())
        if self.letters_only:
            text = _SPACES.sub(" ", text.translate(_LETTERS_ONLY))
        return text

    def prefix(self, text: str) -> str:
        """`apply` for a text that may stop in mid-example. A boundary follows each whole one."""
        if not self.boundary:
            return self.apply(text)
        *whole, last = map(
            self.apply, re.split(r"\n\s*\n" if self.mode == "records" else "\n", text)
        )
        return self.boundary.join([*filter(None, map(str.strip, whole)), last.lstrip()])

    def running(self, chunks: Iterable[str]) -> Iterator[str]:
        """`apply` for a text that comes in chunks."""
        after_space = False
        for chunk in map(self.apply, chunks):
            if self.letters_only and after_space:
                chunk = chunk.removeprefix(" ")
            if chunk:
                after_space = chunk.endswith(" ")
                yield chunk

    def examples(self, chunks: Iterable[str]) -> Iterator[list[str]]:
        """The lines or records of a text, in groups: stripped, and none empty."""
        groups = records(chunks) if self.mode == "records" else lines(chunks)
        for group in groups:
            if examples := [example for text in group if (example := self.apply(text).strip())]:
                yield examples


@dataclass(frozen=True)
class Tokenizer:
    """A model keeps this from training, and applies it to every text that it is given."""

    vocabulary: Vocabulary
    options: TextOptions = TextOptions()

    @property
    def boundary_id(self) -> int | None:
        mark = self.options.boundary
        return None if mark is None else int(self.vocabulary.encode(mark)[0])

    def to_json(self) -> dict[str, Any]:
        symbols = [None, *self.vocabulary.characters]
        return {"vocabulary": symbols, "text": dataclasses.asdict(self.options)}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Raises a ValueError or a TypeError if `data` is not what `to_json` gives."""
        unknown, *characters = data["vocabulary"]
        if unknown is not None or not all(isinstance(c, str) and len(c) == 1 for c in characters):
            raise ValueError("its vocabulary is not a list of characters")
        vocabulary, text = Vocabulary("".join(characters)), TextOptions(**data["text"])
        if text.mode not in BOUNDARIES or {type(text.lower), type(text.letters_only)} != {bool}:
            raise ValueError("its text options are impossible")
        if text.boundary and text.boundary not in characters:
            raise ValueError("its vocabulary lacks the boundary symbol")
        return cls(vocabulary, text)


def lines(chunks: Iterable[str]) -> Iterator[list[str]]:
    """Every line without its "\\n", in groups, as soon as it is complete."""
    unfinished: list[str] = []
    for chunk in chunks:
        *whole, rest = chunk.split("\n")
        if whole:
            whole[0] = "".join(unfinished) + whole[0]
            unfinished.clear()
            yield whole
        unfinished.append(rest)
    if last := "".join(unfinished):
        yield [last]


def records(chunks: Iterable[str]) -> Iterator[list[str]]:
    """Every block between lines that are empty or all whitespace, in groups."""
    block: list[str] = []
    for group in lines(chunks):
        finished = []
        for line in group:
            if line.strip():
                block.append(line)
            elif block:
                finished.append("\n".join(block))
                block = []
        yield finished
    if block:
        yield ["\n".join(block)]
