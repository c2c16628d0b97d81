"""Chunks of text become groups of lines or records. No group waits for the next chunk."""

import io
import re
from collections.abc import Callable, Iterable, Iterator

from charrnn.system.errors import TextError

MAX_EXAMPLE = 10_000_000  # characters in a line, a record or a row, which must be in memory whole
GUTENBERG = re.compile(r"^[ \t]*\*\*\* ?(START|END) OF (?:THE|THIS) PROJECT GUTENBERG", re.I | re.M)

Lines = tuple[int, list[str]]  # the number of the first line, and the lines with their own ends


def split_lines(chunks: Iterable[str], source: str) -> Iterator[Lines]:
    """A line ends with LF, CRLF or CR. No chunk may end between a CR and its LF."""
    unfinished, size, number = list[str](), 0, 1
    for chunk in chunks:
        end = max(chunk.rfind("\n"), chunk.rfind("\r")) + 1
        whole = io.StringIO(chunk[:end], newline="").readlines()
        if size + len(whole[0].rstrip("\r\n") if whole else chunk) > MAX_EXAMPLE:
            raise too_long(f"Line {number:,} of {source}")
        if whole:
            whole[0] = "".join(unfinished) + whole[0]
            yield number, whole
            unfinished, size, number = [], 0, number + len(whole)
        unfinished.append(chunk[end:])
        size += len(chunk) - end
    if last := "".join(unfinished):
        yield number, [last]


def split_records(
    groups: Iterable[Lines], separator: str | None, source: str, on_none: Callable[[str], None]
) -> Iterator[list[tuple[int, str]]]:
    """Yields each block between separator lines, or else blank ones, with its first line number.

    `on_none` is called with `source` if there is no separator at all.
    """
    block, size, start, wanted = list[str](), 0, 0, (separator or "").strip()
    for first, lines in groups:
        finished = []
        for number, line in enumerate(lines, first):
            if line.strip() != wanted:
                if not block:
                    start, size = number, 0
                block.append(line)
                size += len(line)
                if size > MAX_EXAMPLE + 2:  # The last line end, perhaps CRLF, does not count.
                    raise too_long(f"The record at line {start:,} of {source}")
            elif block:
                finished.append((start, "".join(block)))
                block = []
        yield finished
    if block:
        if start == 1:
            on_none(source)
        yield [(start, "".join(block))]


def within_gutenberg(groups: Iterable[Lines], source: str) -> Iterator[Lines]:
    """Yields the lines between Project Gutenberg's START and END lines, of one book or several."""
    found, inside, wrapped = False, False, False
    for first, lines in groups:
        start = 0  # the index of the first line after the latest marker
        for index, line in enumerate(lines):
            if marker := GUTENBERG.match(line):
                if inside and start < index:
                    yield first + start, lines[start:index]
                inside, start = marker[1].upper() == "START", index + 1
                found, wrapped = found or inside, not line.rstrip().endswith("*")
            elif wrapped:  # A long title carries the marker's closing stars to the next line.
                wrapped = False
                if line.rstrip().endswith("***"):
                    start += 1
        if inside and start < len(lines):
            yield first + start, lines[start:]
    if not found:
        raise TextError(
            f'{source} has no "*** START OF THE PROJECT GUTENBERG" line. Leave out --gutenberg.'
        )


def too_long(subject: str) -> TextError:
    return TextError(
        f"{subject} is over the limit of {MAX_EXAMPLE:,} characters. "
        "Break it up, or read the file as running text."
    )
