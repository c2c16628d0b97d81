"""Where bytes come from: files, folders, compressed files, standard input and strings."""

import codecs
import contextlib
import fnmatch
import importlib
import io
import os
import re
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any, Self, cast

from charrnn.system.errors import TextError, reason
from charrnn.text.decoding import clean

STDIN = "-"
INLINE = "<text>"
CHUNK_BYTES = 1 << 20
SUSPECT_SIZE, SUSPECT_RATIO = 32 << 20, 50  # Real text seldom unpacks to over 20 times its size.

# How a file starts, and the module that unpacks it.
PACKED = {rb"\x1f\x8b": "gzip", rb"BZh[1-9](1AY&SY|\x17rE8P)": "bz2", rb"\xfd7zXZ\0": "lzma"}
WORKBOOK = "a workbook. Save its sheet as CSV, and use --column"
DOCUMENT = "a Word or other document. Save it as plain text"
NOT_TEXT = {
    rb'.{4}\0{4}\{"': "a model, not a text. Models go after --model, --resume or --init-from",
    rb"%PDF-\d": "a PDF file. Extract its text first, as with pdftotext",
    rb"\xd0\xcf\x11\xe0": "an old Word or Excel file. Save it as plain text or CSV",
    rb"PK(\x03\x04|\x05\x06)": "a zip archive. Unpack it, and name the folder",
    rb".{257}ustar(\0|  \0)": "a tar archive. Unpack it, and name the folder",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf": "packed as .zst or .7z. Unpack it first",
    rb"PAR1\x15": "a Parquet table. Save it as CSV, and use --column",
}
ZIPPED = dict.fromkeys((".xlsx", ".xlsm", ".ods", ".numbers"), WORKBOOK)
ZIPPED |= dict.fromkeys((".docx", ".odt", ".epub", ".pages"), DOCUMENT)
HEAD = 512  # bytes that say what a file is


class Inline(str):
    """A string that stands where a path would, and is read as a file that held it would be."""

    content: bytes

    def __new__(cls, text: str) -> Self:
        self = super().__new__(cls, INLINE)
        self.content = codecs.BOM_UTF8 + clean(text, "The text").removeprefix("\ufeff").encode()
        return self


def shown_name(path: str) -> str:
    return "standard input" if path == STDIN else path


def expand(paths: Iterable[str], include: Sequence[str] = ()) -> list[str]:
    """With each folder replaced by its files. Refuses a file that is missing, or is not text."""
    files = []
    for path in paths:
        if "\0" in path:
            raise TextError(f"Cannot read {path!r}: no path holds a NUL character.")
        if isinstance(path, Inline) or not stat.S_ISDIR(_status(path).st_mode):
            files.append(path)
        elif inside := _files_under(path, include):
            files += inside
        else:
            wanted = f" that matches {' or '.join(include)}" if include else ""
            raise TextError(f"The folder {shown_name(path)} holds no file{wanted}.")
    for path in files:
        if path != STDIN and not isinstance(path, Inline) and os.path.isfile(path):
            with _explained(path), open(path, "rb") as file:
                _require_text(path, file.read(HEAD))
    return files


def _files_under(folder: str, include: Sequence[str]) -> list[str]:
    """In sorted order. A pattern may match a file's name, or its path within the folder."""

    def fail(error: OSError) -> None:
        with _explained(error.filename):
            raise error

    found = []
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            path = os.path.join(parent, name)
            within = PurePath(path).relative_to(folder)
            forms = name, within.as_posix(), f"./{within.as_posix()}"
            wanted = any(
                fnmatch.fnmatch(form, pattern.replace("**/", "*"))
                for form in forms
                for pattern in include or ["*"]
            )
            # A run may have saved its model here, and must find the same files when it resumes.
            if wanted and name[0] != "." and os.path.isfile(path) and not _is_model(path):
                found.append((within.parts, path))
    return [path for _, path in sorted(found)]


def _is_model(path: str) -> bool:
    with _explained(path), open(path, "rb") as file:
        return file.read(10)[4:] == b'\0\0\0\0{"'


def _require_text(path: str, head: bytes) -> None:
    for start, kind in NOT_TEXT.items():
        if re.match(start, head, re.DOTALL):
            if head.startswith(b"PK"):
                kind = ZIPPED.get(PurePath(path).suffix.lower(), kind)
            raise TextError(f"{shown_name(path)} is {kind}.")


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


def blocks(
    path: str, advance: Callable[[int], None], require_space: Callable[[float, float], None]
) -> Iterator[bytes]:
    """What a file holds, unpacked if it is compressed.

    `advance` is called with each number of bytes taken from the file. If it unpacks to far more
    than text does, `require_space` is called with the bytes and lines it will give at that rate.
    """
    with _explained(path), _opened(path) as file:
        source = _Counted(file, total_bytes([path]), advance)
        packed = [module for start, module in PACKED.items() if re.match(start, source.head)]
        if not packed:
            _require_text(path, source.head)
            yield from iter(lambda: source.take(CHUNK_BYTES), b"")
            return
        module, size, lines = importlib.import_module(packed[0]), 0, 0
        try:
            with module.open(source) as unpacked:
                while block := unpacked.read1(CHUNK_BYTES):
                    if not size:
                        _require_text(path, block[:HEAD])
                    size, lines = size + len(block), lines + block.count(b"\n")
                    if size > max(SUSPECT_SIZE, SUSPECT_RATIO * source.taken):
                        whole = max(1, (source.size or 0) / source.taken)
                        require_space(size * whole, lines * whole)
                    yield block
        except (EOFError, OSError, zlib.error, getattr(module, "LZMAError", EOFError)) as error:
            raise TextError(
                f"{shown_name(path)} is compressed, but is damaged or cut short. Get a whole copy."
            ) from error


class _Counted(io.RawIOBase):
    """A file whose first bytes can be seen before they are read."""

    def __init__(
        self, file: io.BufferedReader, size: int | None, advance: Callable[[int], None]
    ) -> None:
        self._file, self._advance, self.size, self.taken = file, advance, size, 0
        self.head = self._unread = file.read1(CHUNK_BYTES)  # What a pipe has, without waiting.
        self._offset = 0

    def take(self, most: int) -> bytes:
        if self._offset == len(self._unread) and self._unread:
            self._unread, self._offset = self._file.read1(CHUNK_BYTES), 0
        block = self._unread[self._offset : self._offset + most]
        self._offset, self.taken = self._offset + len(block), self.taken + len(block)
        self._advance(len(block))
        return block

    def read(self, size: Any = -1) -> bytes:
        """In small pieces, so that `taken` shows how far a decompressor has come."""
        return self.take(min(size, max(64, (self.size or CHUNK_BYTES << 10) >> 12)))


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
