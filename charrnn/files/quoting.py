"""The lines of a table become its cells. A quoted cell may run over several lines.

A space after a delimiter is part of its cell, as RFC 4180 says. That standard has no `a, "b, c"`,
which people write all the same. There the quote opens a cell, and the space is dropped.
"""

import contextlib
import csv
import functools
import re
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from charrnn.files.decoding import BOM
from charrnn.files.lines import MAX_EXAMPLE, too_long
from charrnn.files.rows import NO_DELIMITER, Table

Numbered = tuple[list[int], list[str]]  # the numbers of some lines, and their text

_limit_lock = threading.Lock()  # The csv module has one limit on a cell, for the whole process.


class CellRows(NamedTuple):
    """Each list has an item for each of some rows."""

    numbers: list[int]  # of its first line
    raws: list[str]
    cells: list[Any]  # a list of strings, or None if its quotes are wrong


def split_rows(groups: Iterable[Numbered], table: Table, source: str) -> Iterator[CellRows]:
    """Yields the rows in groups, each as soon as its last line has arrived."""
    numbers, waiting, size = list[int](), list[str](), 0  # a row whose quoted cell is still open
    for new_numbers, lines in groups:
        # Only a quote that is not doubled can close it, so without one there is no need to look.
        stays_open = 0 < size < MAX_EXAMPLE and '"' not in "".join(lines).replace('""', "")
        numbers += new_numbers
        waiting += lines
        if not stays_open:
            with _limit_lock:
                limit = csv.field_size_limit(3 * MAX_EXAMPLE)
                try:
                    rows, used = _whole_rows(numbers, waiting, table, source)
                finally:
                    csv.field_size_limit(limit)
            numbers, waiting = numbers[used:], waiting[used:]
            size, lines = 0, waiting
            yield rows
        size += sum(map(len, lines))
    if waiting:
        yield CellRows(numbers[:1], ["".join(waiting)], [None])


def _whole_rows(
    numbers: list[int], lines: list[str], table: Table, source: str
) -> tuple[CellRows, int]:
    """Also returns how many of the lines they took."""
    bare = [line.removeprefix(BOM) for line in lines] if BOM in "".join(lines) else lines
    skips = _has_spaced_quote(bare, table)
    read = functools.partial(
        csv.reader,
        delimiter=table.delimiter,
        quoting=csv.QUOTE_MINIMAL if table.has_quotes else csv.QUOTE_NONE,
        skipinitialspace=skips,
        strict=True,
    )
    with contextlib.suppress(csv.Error):  # Most often, each line is a row.
        all_cells = list(read(bare))
        if len(all_cells) == len(lines):
            if skips:
                all_cells = list(map(_with_spaces, all_cells, bare))
            return CellRows(numbers, lines, all_cells), len(lines)

    # Only a row that is not yet whole makes the reader take the empty line at the end.
    rows, reader, start = CellRows([], [], []), read([*bare, ""]), 0
    while start < len(lines):
        try:
            cells = next(reader)
        except csv.Error:
            cells = None
        raw = "".join(lines[start : reader.line_num])
        if len(raw) > MAX_EXAMPLE:
            raise too_long(f"The row at line {numbers[start]:,} of {source}")
        if reader.line_num > len(lines):
            break
        if cells and skips:
            cells = _with_spaces(cells, "".join(bare[start : reader.line_num]))
        rows.numbers.append(numbers[start])
        rows.raws.append(raw)
        rows.cells.append(cells)
        start = reader.line_num
    return rows, start


def _has_spaced_quote(lines: list[str], table: Table) -> bool:
    """Whether spaces may stand before the quote that opens a cell."""
    text = "".join(["\n", *lines])
    if not table.has_quotes or table.delimiter == " " or ' "' not in text:
        return False
    return bool(re.search(f'[\r\n{re.escape(table.delimiter)}] +"', text))


def _with_spaces(cells: list[str], raw: str) -> list[str]:
    """Gives each cell that has no quotes around it the spaces that it starts with in `raw`."""
    whole, at = [], 0
    for cell in cells:
        start = at
        while raw.startswith(" ", at):
            at += 1
        if raw.startswith('"', at):
            whole.append(cell)
            at += 2 + cell.count('"')
        else:
            whole.append(raw[start:at] + cell)
        at += len(cell) + 1
    return whole


def unquoted(raw: str, delimiter: str) -> list[str] | None:
    """The cells of one line whose quotes are wrong, if its kind of table can do without them."""
    body = raw.rstrip("\r\n")
    if delimiter in ("\t", NO_DELIMITER) and "\n" not in body and "\r" not in body:
        return body.removeprefix(BOM).split(delimiter)
    return None
