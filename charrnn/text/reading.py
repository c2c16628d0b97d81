"""Bytes to clean text, a chunk at a time: decoded, with LF line ends, in NFC."""

import codecs
import contextlib
import io
import itertools
import os
import stat
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self, cast

import webencodings

from charrnn.system.errors import TextError, UsageError, reason

STDIN = "-"
INLINE = "<text>"
CHUNK_BYTES = 1 << 20
MAX_MARKS = 1000  # in a row. Normalising them takes a time that grows with the square.
JOINERS = "\u200c\u200d\u180e"  # They are part of the spelling of Persian, Hindi and Mongolian.


class Inline(str):
    """A string that stands where a path would, and is read as a file that held it would be."""

    content: bytes

    def __new__(cls, text: str) -> Self:
        self = super().__new__(cls, INLINE)
        self.content = codecs.BOM_UTF8 + clean(text, "The text").removeprefix("\ufeff").encode()
        return self


def ignore(_: object) -> None:
    pass


@dataclass(frozen=True)
class Reader:
    encoding: str = "utf-8"  # for files that do not start with a BOM
    note: Callable[[str], None] = ignore  # called with each warning
    advance: Callable[[int], None] = ignore  # called with the number of bytes just read

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)  # Refuses codecs such as "hex" too, which are not for text.
        except (LookupError, ValueError) as error:
            raise UsageError(
                f"--encoding {self.encoding} is not a text encoding that Python knows. "
                "Try utf-8 or cp1252."
            ) from error

    def start(self, path: str, characters: int) -> str:
        """The first characters of a file, without reading the rest."""
        require_files([path])
        text = ""
        for chunk in self.chunks(path):
            if len(text := text + chunk) >= characters:
                break
        return text[:characters]

    def chunks(self, path: str) -> Iterator[str]:
        warned = False
        for chunk in _cut_safely(self._decoded(path)):
            if not warned and "\0" in chunk:
                warned = True
                self.note(
                    f"{shown_name(path)} holds NUL characters. If it is UTF-16 or UTF-32 text, "
                    "say so with --encoding, as in --encoding utf-16-le."
                )
            yield _normalized(chunk, shown_name(path))

    def _decoded(self, path: str) -> Iterator[str]:
        codec = codecs.lookup(self.encoding)
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        try:
            blocks, head = self._blocks(path), b""
            while len(head) < 3 and b"\n" not in head and (block := next(blocks, b"")):
                head += block
            blocks = itertools.chain([head], blocks)
            # webencodings waits for three bytes, and would take UTF-32's BOM for UTF-16's.
            if codec.name.startswith("utf-32") or (len(head) < 3 and head.endswith(b"\n")):
                decoded: Iterable[str] = codecs.iterdecode(blocks, codec.name)
            else:
                encoding = webencodings.Encoding(codec.name, codec)
                decoded, _ = webencodings.iter_decode(blocks, encoding, errors="strict")
            for text in decoded:
                text.encode()  # A few codecs can produce half a surrogate pair, which is not text.
                yield newlines.decode(text)
        except UnicodeError as error:
            used = error.encoding if isinstance(error, UnicodeDecodeError) else codec.name
            raise TextError(
                f"{shown_name(path)} is not valid {codec.name if used == 'charmap' else used}. "
                "Name its encoding with --encoding, such as cp1252, cp1251 or gb18030."
            ) from error
        yield newlines.decode("", final=True)

    def _blocks(self, path: str) -> Iterator[bytes]:
        with _explained(path), _opened(path) as file:
            while block := file.read1(CHUNK_BYTES):  # Takes what a pipe has, without waiting.
                self.advance(len(block))
                yield block


def clean(text: str, what: str) -> str:
    """A string from the command line, as it would be had it come from a file."""
    if not isinstance(text, str):
        raise UsageError(f"{what} must be a string, not {text!r:.60}.")
    try:
        text = text.encode(errors="surrogateescape").decode()  # As an ASCII locale leaves UTF-8.
    except UnicodeError as error:
        raise UsageError(f"{what} is not valid UTF-8. Set the terminal to UTF-8.") from error
    return _normalized(text.replace("\r\n", "\n").replace("\r", "\n"), what)


def _normalized(text: str, source: str) -> str:
    """In NFC. A run of too many marks must fill one of the pieces that are tried."""
    for at in range(0, 0 if text.isascii() else len(text), MAX_MARKS // 2):
        if all(map(_is_mark, text[at : at + MAX_MARKS // 2])):
            around = text[max(0, at - MAX_MARKS) : at + MAX_MARKS]
            if b"\1" * (MAX_MARKS + 1) in bytes(map(_is_mark, around)):
                raise TextError(
                    f"{source} has over {MAX_MARKS:,} combining marks in a row, which is the "
                    "limit. Check that it is text."
                )
    return unicodedata.normalize("NFC", text)


def _is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] == "M"


def shown_name(path: str) -> str:
    return "standard input" if path == STDIN else path


def require_files(paths: Iterable[str]) -> None:
    """Refuse a path that is missing, or is a folder or a model."""
    for path in paths:
        if "\0" in path:
            raise TextError(f"Cannot read {path!r}: no path holds a NUL character.")
        if not isinstance(path, Inline) and stat.S_ISDIR(_status(path).st_mode):
            inside = os.path.join(path, "*.txt")
            raise TextError(
                f"{shown_name(path)} is a folder. Name the files in it, as in {inside}."
            )
        if _starts_as_safetensors(path):
            raise TextError(f"{path} is a model, not a text. Put --model before each model.")


def _starts_as_safetensors(path: str) -> bool:
    if path == STDIN or isinstance(path, Inline) or not os.path.isfile(path):
        return False
    with _explained(path), open(path, "rb") as file:
        return file.read(10)[4:] == b'\0\0\0\0{"'


def total_bytes(paths: Iterable[str]) -> int | None:
    """The size of these files, or None if one is a pipe."""
    total = 0
    for path in paths:
        if isinstance(path, Inline):
            total += len(path.content)
        elif stat.S_ISREG((status := _status(path)).st_mode):
            total += status.st_size
        else:
            return None
    return total


def _status(path: str) -> os.stat_result:
    with _explained(path):
        return os.fstat(0) if path == STDIN else os.stat(path)


def _opened(path: str) -> contextlib.AbstractContextManager[io.BufferedReader]:
    if isinstance(path, Inline):
        return cast(io.BufferedReader, io.BytesIO(path.content))
    if path == STDIN:
        return contextlib.nullcontext(cast(io.BufferedReader, sys.stdin.buffer))
    return open(path, "rb")


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TextError(
            f"Cannot read {shown_name(path)}: {reason(error)}. Check the path."
        ) from error
    except UnicodeEncodeError as error:
        raise TextError(f"This locale cannot spell the path {path}. Set PYTHONUTF8=1.") from error


def _cut_safely(chunks: Iterable[str]) -> Iterator[str]:
    """The same text, cut only where NFC and lower-casing cannot reach across."""
    held = ""
    for chunk in chunks:
        text = held + chunk
        cut = max(text.rfind("\n") + 1, text.rfind(" "), 0)
        if len(text) - cut > CHUNK_BYTES:  # One endless word, such as a genome.
            last = range(len(text) - 1, len(text) - 100, -1)
            cut = next((at for at in last if not _may_combine(text[at])), len(text))
        held = text[cut:]
        if cut:
            yield text[:cut]
    if held:
        yield held


def _may_combine(character: str) -> bool:
    """Marks and joiners belong to the character before, as do Hangul's vowels and finals."""
    return _is_mark(character) or character in JOINERS or "\u1160" <= character <= "\u11ff"
