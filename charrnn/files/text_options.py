"""The text options: what a model does to each text before it reads it, such as lower-casing."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from charrnn.files.decoding import JOINERS

# The symbol that starts and ends each example. A record may hold "\n", but no text holds "\r" once
# it has been read, which leaves that free to be the mark between records.
RECORD_MARK = "\r"
BOUNDARIES = {"text": None, "lines": "\n", "records": RECORD_MARK}

_SPACES = re.compile("  +")
_LOOSE_JOINERS = re.compile(f"(?<![^ ])[{JOINERS}]+")  # These follow no letter, as in emoji.


class _LettersOnly(dict[int, int | None]):
    """A mapping for str.translate that learns each character when it first meets it."""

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
    whole_words: bool = False  # It goes with `letters_only`, except in the oldest models.
    record_separator: str | None = None  # the line between records, if it is not a blank one

    @property
    def boundary(self) -> str | None:
        """The character that ends each *example*: a line or a record. Running text has none."""
        return BOUNDARIES[self.mode]

    @property
    def between_records(self) -> str:
        return f"\n{self.record_separator or ''}\n"

    def apply(self, text: str) -> str:
        if self.lower:
            text = unicodedata.normalize("NFC", text.lower())
        if self.letters_only:
            text = text.translate(_LETTERS_ONLY[self.whole_words])
            text = _SPACES.sub(" ", text if text.isascii() else _LOOSE_JOINERS.sub("", text))
        return text

    def prefix(self, text: str) -> str:
        """Applies the options to a text that may stop in mid-example, and adds boundaries."""
        if not self.boundary:
            return self.apply(text)
        between = r"\n\s*\n" if self.mode == "records" else "\n"
        if self.record_separator:
            between = rf"(?m)^[^\S\n]*{re.escape(self.record_separator)}[^\S\n]*\n"
        *whole, last = map(self.apply, re.split(between, text))
        return self.boundary.join([*filter(None, map(str.strip, whole)), last.lstrip()])

    def running(self, chunks: Iterable[str]) -> Iterator[str]:
        """Applies the options to a text that comes in chunks."""
        after_space = False
        for chunk in map(self.apply, chunks):
            if self.letters_only and after_space:
                chunk = chunk.removeprefix(" ")
            if chunk:
                after_space = chunk.endswith(" ")
                yield chunk

    def example(self, text: str) -> str:
        """Applies the options to a whole example. For lines, a break inside becomes a space."""
        return self.apply(text.replace("\n", " ") if self.mode == "lines" else text).strip()

    def examples(self, texts: list[str]) -> list[str]:
        """This is `example` for each, but quicker where it has only to strip them."""
        has_break = self.mode == "lines" and "\n" in "".join(texts)
        if self.lower or self.letters_only or has_break:
            return list(map(self.example, texts))
        return list(map(str.strip, texts))
