"""Bytes come from files, folders, compressed files, standard input and strings."""

import contextlib
import fnmatch
import hashlib
import importlib
import io
import itertools
import os
import re
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Self, cast

from charrnn.files.decoding import BOM, clean
from charrnn.system.errors import Note, TextError, reason
from charrnn.system.words import first_few

STDIN = "-"
INLINE = "<text>"
CHUNK_BYTES = 1 << 20
SUSPECT_SIZE, SUSPECT_RATIO = 32 << 20, 50  # Real text seldom unpacks to over 20 times its size.

# The keys of PACKED and NOT_TEXT are patterns for the first bytes of a file.
PACKED = {rb"\x1f\x8b": "gzip", rb"BZh[1-9](1AY&SY|\x17rE8P)": "bz2", rb"\xfd7zXZ\0": "lzma"}
MODEL = rb'.{4}\0{4}\{"'
WORKBOOK, PARQUET = "a workbook", "a Parquet table"
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
OF_OFFICE = (
    "Save a document as plain text. A workbook must be a file, not compressed, whose name ends in "
    ".xlsx, .xls or .ods"
)
DOCUMENT = "a Word or other document. Save it as plain text"
NOT_TEXT = {
    MODEL: "a model, not a text. Models go after --model, --resume or --init-from",
    rb"%PDF-\d": "a PDF file. Extract its text first, as with pdftotext",
    rb"\xd0\xcf\x11\xe0": f"an old Word or Excel file. {OF_OFFICE}",
    rb"PK(\x03\x04|\x05\x06)": "a zip archive. Unpack it, and name the folder",
    rb".{257}ustar(\0|  \0)": "a tar archive. Unpack it, and name the folder",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf": "packed as .zst or .7z. Unpack it first",
    rb"PAR1\x15": f"{PARQUET}, which must be a file, and not compressed. Name the file itself",
}
ZIPPED = dict.fromkeys((".xlsb", ".numbers"), f"{WORKBOOK} of another kind. Save it as .xlsx")
ZIPPED |= dict.fromkeys((".docx", ".odt", ".epub", ".pages"), DOCUMENT)
HEAD = 512  # bytes that say what a file is
OTHER_VALIDATION = "Use another --val-file, or none to hold out a tenth."


class Inline(str):
    """A string that stands where a path would, and is read as a file that held it would be."""

    content: bytes

    def __new__(cls, text: str) -> Self:
        self = super().__new__(cls, INLINE)
        # The BOM overrides --encoding, which is for files.
        self.content = (BOM + clean(text, "The text").removeprefix(BOM)).encode()
        return self


def shown_name(path: str) -> str:
    return "standard input" if path == STDIN else path


def expand(paths: Iterable[str], include: Sequence[str] = ()) -> list[str]:
    """Replaces each folder with its files. Refuses a file that is missing, or cannot be read."""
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
        if is_file(path) and not _binary_table(path, head := _head(path)):
            _require_text(path, head)
    return files


def is_file(path: str) -> bool:
    """Whether it has a name, and can be read twice."""
    return path != STDIN and not isinstance(path, Inline) and os.path.isfile(path)


def binary_table(path: str) -> str | None:
    """WORKBOOK, PARQUET, or None for any other file. Some programs give CSV the name .xls."""
    return _binary_table(path, _head(path)) if is_file(path) else None


def _binary_table(path: str, head: bytes) -> str | None:
    if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        return WORKBOOK if path.lower().endswith(WORKBOOK_SUFFIXES) else None
    return PARQUET if head.startswith(b"PAR1\x15") else None


def _files_under(folder: str, include: Sequence[str]) -> list[str]:
    """Returns them sorted. A pattern may match a file's name, or its path within the folder."""

    def fail(error: OSError) -> None:
        with _explained(error.filename):
            raise error

    found, patterns = [], [one for pattern in include or "*" for one in _without_globstar(pattern)]
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        above = PurePath(parent).relative_to(folder).parts
        for name in names:
            path, within = os.path.join(parent, name), (*above, name)
            forms = name, "/".join(within), "/".join([".", *within])
            wanted = any(fnmatch.fnmatch(form, pattern) for form in forms for pattern in patterns)
            # Office keeps a hidden file, ~$name, beside each file that is open.
            if name.startswith((".", "~$")) or not wanted or not os.path.isfile(path):
                continue
            # A run may have saved its model here, and must find the same files when it resumes.
            if not re.match(MODEL, _head(path), re.DOTALL):
                found.append((within, path))
    return [path for _, path in sorted(found)]


def _without_globstar(pattern: str) -> list[str]:
    """`**/` stands for no folder, or for any number. To fnmatch, `*/` is one or more."""
    start, globstar, rest = pattern.partition("**/")
    if not globstar:
        return [pattern]
    return [start + folders + end for folders in ("", "*/") for end in _without_globstar(rest)]


def files_to_train_on(files: Sequence[str], val_files: Sequence[str], note: Note) -> list[str]:
    """Leave out each file that is a validation file, a link to one, or a copy of one."""
    sizes = {path: os.path.getsize(path) for path in filter(is_file, [*files, *val_files])}
    in_both = set(map(sizes.get, files)) & set(map(sizes.get, val_files))
    digests = {path: _digest(path) for path, size in sizes.items() if size in in_both}
    for_validation = {digests[path] for path in val_files if path in digests}
    left_out = [path for path in files if digests.get(path) in for_validation]
    if len(left_out) == len(files):
        raise TextError(f"The validation text is all that there is to train on. {OTHER_VALIDATION}")
    if left_out:
        note(f"Left out of training, as validation text: {first_few(left_out, 5)}.")
    return [path for path in files if digests.get(path) not in for_validation]


def _digest(path: str) -> bytes:
    with _explained(path), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _head(path: str) -> bytes:
    with _explained(path), open(path, "rb", buffering=0) as file:
        return file.read(HEAD)


def _require_text(path: str, head: bytes) -> None:
    for start, kind in NOT_TEXT.items():
        if re.match(start, head, re.DOTALL):
            if head.startswith(b"PK"):
                if re.search(rb"Content_Types|opendocument|docProps/|xl/", head):
                    kind = f"a workbook or a document. {OF_OFFICE}"
                kind = ZIPPED.get(PurePath(path).suffix.lower(), kind)
            raise TextError(f"{shown_name(path)} is {kind}.")


def total_bytes(paths: Iterable[str]) -> int | None:
    """Returns the size of these files, or None if one is a pipe."""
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
    """Yields the bytes of a file, unpacked if it is compressed.

    `advance` is called with each number of bytes taken from the file. If it unpacks to far more
    than text does, `require_space` is called with the bytes and lines it will give at that rate.
    """
    with _explained(path), _opened(path) as file:
        source = _CountingFile(file, total_bytes([path]), advance)
        packed = [module for start, module in PACKED.items() if re.match(start, source.head)]
        if not packed:
            _require_text(path, source.head)
            yield from iter(lambda: source.take(CHUNK_BYTES), b"")
            return
        unpacked, head, size, lines = _unpacked(source, packed[0], shown_name(path)), b"", 0, 0
        while len(head) < HEAD and (block := next(unpacked, b"")):
            head += block
        _require_text(path, head[:HEAD])
        held = []
        for block in filter(None, itertools.chain([head], unpacked)):
            size, lines = size + len(block), lines + block.count(b"\n")
            held.append(block)
            if size > SUSPECT_RATIO * source.taken:
                if size > SUSPECT_SIZE:
                    scale = max(1, (source.size or 0) / source.taken)
                    require_space(size * scale, lines * scale)
                elif source.size:  # Unpacking is much faster than reading, so look ahead first.
                    continue
            yield from held
            held.clear()
        yield from held


def _unpacked(source: "_CountingFile", module_name: str, name: str) -> Iterator[bytes]:
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise TextError(
            f"{name} is compressed, and this Python has no {module_name} module. Unpack it first."
        ) from error
    try:
        if module_name == "gzip":
            with module.open(source) as file:
                yield from iter(lambda: file.read1(CHUNK_BYTES), b"")
            return
        # The other two modules' files stop, with no error, at padding or at a damaged later stream.
        stream, data = None, b""
        while True:
            if not stream or stream.needs_input:
                data = data or source.read(CHUNK_BYTES)
                if not data:
                    break
            if not stream:  # Zeros may pad one stream from the next.
                data = data.lstrip(b"\0")
                if not data:
                    continue
                stream = getattr(module, f"{module_name.upper()}Decompressor")()
            if block := stream.decompress(data, CHUNK_BYTES):
                yield block
            stream, data = (None, stream.unused_data) if stream.eof else (stream, b"")
        if stream:
            raise EOFError
    except (EOFError, OSError, zlib.error, getattr(module, "LZMAError", EOFError)) as error:
        raise TextError(
            f"{name} is compressed, but is damaged or cut short. Get a whole copy."
        ) from error


class _CountingFile(io.RawIOBase):
    """A file that counts the bytes taken from it. `head` shows the first ones ahead of time."""

    def __init__(
        self, file: io.BufferedIOBase, size: int | None, advance: Callable[[int], None]
    ) -> None:
        self._file, self._advance, self.size, self.taken = file, advance, size, 0
        self.head = file.read1(CHUNK_BYTES)  # read1 gives what a pipe has, and waits for no more.
        self._chunk = io.BytesIO(self.head)

    def take(self, most: int) -> bytes:
        block = self._chunk.read(most)
        if not block and self.head:  # After an empty head, a terminal would wait for more.
            self._chunk = io.BytesIO(self._file.read1(CHUNK_BYTES))
            block = self._chunk.read(most)
        self.taken += len(block)
        self._advance(len(block))
        return block

    def read(self, size: int = -1) -> bytes:
        """A decompressor calls this. It gets small pieces, so that `taken` shows its progress."""
        return self.take(min(size, max(64, (self.size or CHUNK_BYTES << 10) >> 12)))


def _opened(path: str) -> contextlib.AbstractContextManager[io.BufferedIOBase]:
    if isinstance(path, Inline):
        return io.BytesIO(path.content)
    if path == STDIN:
        return contextlib.nullcontext(cast(io.BufferedIOBase, sys.stdin.buffer))
    return open(path, "rb")


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    """Turns a failure to read `path` into an error that names it."""
    try:
        yield
    except OSError as error:
        raise TextError(
            f"Cannot read {shown_name(path)}: {reason(error)}. Check the path."
        ) from error
    except UnicodeEncodeError as error:
        raise TextError(f"This locale cannot spell the path {path}. Set PYTHONUTF8=1.") from error
