"""How a model reads text. It keeps these options, and applies them to all that it is given."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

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

    def marked(self, text: str) -> str:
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
