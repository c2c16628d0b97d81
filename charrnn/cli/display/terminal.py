"""Results to stdout and notes to stderr, with control characters in users' text escaped."""

import contextlib
import errno
import io
import json
import math
import os
import re
import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

import typer

from charrnn.system.errors import ResourceError, reason
from charrnn.system.escaping import escaped as escaped

_UNSAFE_IN_JSON = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

started: float | None = None  # when the program began, if this process is the program


def use_utf8() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # It was closed, and a file might now take its number.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="surrogateescape", newline="\n")


def write(text: str) -> None:
    """A file or a pipe gets the text exactly; a terminal gets its control characters escaped."""
    _write(escaped(text) if sys.stdout.isatty() else text)


def has_colour() -> bool:
    is_wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return is_wanted and sys.stdout.isatty()


def write_marked(parts: Sequence[tuple[str, bool]]) -> None:
    """Write these texts to a terminal. Each says whether it is to stand out."""
    texts = ((escaped(text), is_marked) for text, is_marked in parts)
    _write("".join(typer.style(t, "green", underline=True) if marked else t for t, marked in texts))


def _write(text: str) -> None:
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        _silence(sys.stdout)
        # The reader has all it wants, as with `| head`. Windows calls that an invalid argument.
        if error.errno == errno.EPIPE or (os.name == "nt" and error.errno == errno.EINVAL):
            raise typer.Exit from None
        raise ResourceError(f"Cannot write to standard output: {reason(error)}.") from error


def write_rows(text: str) -> None:
    """Rows of a file, with their own line ends. A terminal would show a CR as an escape."""
    write(re.sub("\r\n?", "\n", text) if sys.stdout.isatty() else text)


def note(text: str) -> None:
    """Write to stderr. It never fails: a run must go on if its terminal or pipe is closed."""
    with ignoring_closed_stderr():
        text = escaped(text)
        if sys.stderr.isatty():  # An indented line is part of a table, or a command to paste.
            lines = (s if s[:1] == " " or "  " in s else wrapped(s) for s in text.split("\n"))
            text = "\n".join(lines)
        print(text, file=sys.stderr, flush=True)


def wrapped(text: str, indent: int = 0) -> str:
    """Break lines between words, to fit any terminal beside a margin of `indent` cells."""
    cells = shutil.get_terminal_size((0, 0)).columns or len(text) + indent
    lines = textwrap.wrap(
        text, max(20, cells - indent), break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(lines)


def labelled(sentences: Sequence[tuple[str, str]], unbroken: Sequence[tuple[str, str]] = ()) -> str:
    """A table of labels and texts. A long sentence goes on in the next row; a path does not."""
    margin, rows = max(len(label) for label, _ in sentences) + 2, []
    for label, text in sentences:
        first, *rest = wrapped(text, margin).split("\n")
        rows += [(label, first), *(("", line) for line in rest)]
    return columns([*rows, *unbroken], "<<")


@contextlib.contextmanager
def ignoring_closed_stderr() -> Iterator[None]:
    try:
        yield
    except OSError:
        _silence(sys.stderr)


def mute() -> None:
    """Every MPI rank but the first calls this. The MPI library can still write."""
    sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8", errors="replace")  # noqa: SIM115


def _silence(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _plain(value: Any) -> Any:
    """JSON has no infinity and no NaN."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(document: dict[str, Any]) -> str:
    text = json.dumps(_plain(document), ensure_ascii=False)
    # An ASCII locale hands us each byte of a path as a surrogate. Make those characters again.
    text = text.encode(errors="surrogateescape").decode(errors="surrogateescape")
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


def width(text: str) -> int:
    """The terminal cells that printable text takes."""
    from rich.cells import cell_len

    return cell_len(text)


def cut(text: str, cells: int) -> str:
    """Escape `text` for one line, and cut it to fit in this many cells."""
    from rich.cells import set_cell_size

    return set_cell_size(escaped(text, one_line=True), cells).rstrip()


def columns(rows: Sequence[Sequence[str]], align: str) -> str:
    """A plain table. `align` has "<" or ">" for each column."""
    cells = [[escaped(cell, one_line=True) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, side: str, column_width: int) -> str:
        padding = " " * (column_width - width(cell))
        return cell + padding if side == "<" else padding + cell

    return "".join("  ".join(map(padded, row, align, widths)).rstrip() + "\n" for row in cells)


def command(*arguments: object) -> str:
    """A line to paste, which starts this program the way that it was started."""
    program = [sys.argv[0]]
    if os.path.basename(sys.argv[0]) == "__main__.py":
        program = [sys.executable, "-m", "charrnn"]
    our_folders = map(os.path.dirname, (sys.executable, sys.argv[0]))
    found = shutil.which("charrnn")
    if found and os.path.dirname(found) in our_folders:
        program = ["charrnn"]
    return quoted([*program, *map(str, arguments)])


def quoted(words: Sequence[str]) -> str:
    """Join the words for this system's shell. On Windows, no path holds a double quote."""
    if os.name != "nt":
        return shlex.join(words)
    return " ".join(w if re.fullmatch(r"[\w.:/\\-]+", w) else f'"{w}"' for w in words)
