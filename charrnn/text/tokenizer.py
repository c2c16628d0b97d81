"""How a model reads text: its text options, then its vocabulary."""

import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from charrnn.system.errors import TextError
from charrnn.text.reading import JOINERS
from charrnn.text.vocabulary import Vocabulary

# The symbol that starts and ends each example. A record may hold "\n", but no text holds "\r" once
# it has been read, which leaves that free to be the mark between records.
RECORD_MARK = "\r"
BOUNDARIES = {"text": None, "lines": "\n", "records": RECORD_MARK}

MAX_EXAMPLE = 10_000_000  # characters in a line or a record, which must be in memory whole

_SPACES = re.compile("  +")
_LOOSE_JOINERS = re.compile(f"(?<![^ ])[{JOINERS}]+")  # after no letter, as between emoji


class _LettersOnly(dict[int, int | None]):
    """A table for str.translate that learns each character when it first meets it."""

    def __init__(self, whole_words: bool) -> None:
        self._whole_words = whole_words

    def __missing__(self, code: int) -> int | None:
        category = unicodedata.category(chr(code))
        self[code] = code if category[0] in "LM" else ord(" ")
        # An invisible format character, such as a soft hyphen, does not end a word. Only the
        # zero-width space does.
        if self._whole_words and category == "Cf" and chr(code) != "\u200b":
            self[code] = code if chr(code) in JOINERS else None
        return self[code]


_LETTERS_ONLY = {whole_words: _LettersOnly(whole_words) for whole_words in (False, True)}


@dataclass(frozen=True)
class TextOptions:
    mode: str = "text"  # or "lines" or "records"
    lower: bool = False
    letters_only: bool = False
    whole_words: bool = False  # It goes with `letters_only`, except in a model of format 1.

    @property
    def boundary(self) -> str | None:
        return BOUNDARIES[self.mode]

    def apply(self, text: str) -> str:
        if self.lower:
            text = unicodedata.normalize("NFC", text.lower())
        if self.letters_only:
            text = text.translate(_LETTERS_ONLY[self.whole_words])
            text = _SPACES.sub(" ", text if text.isascii() else _LOOSE_JOINERS.sub("", text))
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

    @property
    def opening(self) -> str:
        """What the model is given first when there is no prefix: a boundary or a line break.

        A model that has seen neither a line break nor a space is given the unknown symbol.
        """
        known = (c for c in self.options.apply("\n ") if c in self.vocabulary.characters)
        return self.options.boundary or next(known, RECORD_MARK)

    def to_json(self) -> dict[str, Any]:
        symbols = [None, *self.vocabulary.characters]
        text = {k: v for k, v in vars(self.options).items() if v or k != "whole_words"}
        return {"vocabulary": symbols, "text": text}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Raises a ValueError or a TypeError if `data` is not what `to_json` gives."""
        unknown, *characters = data["vocabulary"]
        if unknown is not None or not all(isinstance(c, str) and len(c) == 1 for c in characters):
            raise ValueError("its vocabulary is not a list of characters")
        vocabulary, text = Vocabulary("".join(characters)), TextOptions(**data["text"])
        mode, *switches = dataclasses.astuple(text)
        if mode not in BOUNDARIES or set(map(type, switches)) != {bool}:
            raise ValueError("its text options are impossible")
        if text.boundary and text.boundary not in characters:
            raise ValueError("its vocabulary lacks the boundary symbol")
        return cls(vocabulary, text)


def lines(chunks: Iterable[str]) -> Iterator[list[str]]:
    """Every line without its "\\n", in groups, as soon as it is complete."""
    unfinished, size, number = list[str](), 0, 1
    for chunk in chunks:
        *whole, rest = chunk.split("\n")
        if size + len(whole[0] if whole else rest) > MAX_EXAMPLE:
            raise _too_long(f"Line {number:,}")
        if whole:
            whole[0] = "".join(unfinished) + whole[0]
            unfinished, size, number = [], 0, number + len(whole)
            yield whole
        unfinished.append(rest)
        size += len(rest)
    if last := "".join(unfinished):
        yield [last]


def records(chunks: Iterable[str]) -> Iterator[list[str]]:
    """Every block between lines that are empty or all whitespace, in groups."""
    block, size, numbers = list[str](), 0, itertools.count(1)
    for group in lines(chunks):
        finished = []
        for line, number in zip(group, numbers, strict=False):
            if line.strip():
                block.append(line)
                if (size := size + len(line) + 1) > MAX_EXAMPLE + 1:
                    raise _too_long(f"The record at line {number - len(block) + 1:,}")
            elif block:
                finished.append("\n".join(block))
                block, size = [], 0
        yield finished
    if block:
        yield ["\n".join(block)]


def _too_long(subject: str) -> TextError:
    return TextError(
        f"{subject} is over the limit of {MAX_EXAMPLE:,} characters. "
        "Break it up, or read the file as running text."
    )
