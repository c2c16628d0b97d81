"""The lines of a table become its cells. A quoted cell may run over several lines."""

import csv
import threading
from collections.abc import Iterable, Iterator

from charrnn.text.decoding import BOM
from charrnn.text.lines import MAX_EXAMPLE, too_long
from charrnn.text.rows import NO_DELIMITER, Table

Line = tuple[int, str]  # its number, and its text
# The number of a row's first line, its raw text, and its cells, or None if its quotes are wrong.
Split = tuple[int, str, list[str] | None]

_limit_lock = threading.Lock()  # The csv module has one limit on a cell, for the whole process.


def split_rows(groups: Iterable[list[Line]], table: Table, source: str) -> Iterator[list[Split]]:
    """Yields the rows in groups, each as soon as its last line has arrived."""
    waiting, size = list[Line](), 0  # the lines of a row whose quoted cell is still open
    for group in groups:
        if waiting and size < MAX_EXAMPLE and not any('"' in line for _, line in group):
            waiting += group  # Nothing can have closed it, so there is no need to look again.
        else:
            with _limit_lock:
                limit = csv.field_size_limit(3 * MAX_EXAMPLE)
                try:
                    rows, waiting = _whole_rows(waiting + group, table, source)
                finally:
                    csv.field_size_limit(limit)
            size, group = 0, waiting
            yield rows
        size += sum(len(line) for _, line in group)
    if waiting:
        yield [(waiting[0][0], "".join(line for _, line in waiting), None)]


def _whole_rows(numbered: list[Line], table: Table, source: str) -> tuple[list[Split], list[Line]]:
    """Also returns the lines that are left."""
    rows, lines, start = list[Split](), [line for _, line in numbered], 0
    reader = csv.reader(
        # Only a row that is not yet whole makes the reader take the empty line at the end.
        [*(line.removeprefix(BOM) for line in lines), ""],
        delimiter=table.delimiter,
        quoting=csv.QUOTE_MINIMAL if table.has_quotes else csv.QUOTE_NONE,
        skipinitialspace=table.delimiter != " ",
        strict=True,
    )
    while start < len(lines):
        try:
            cells = next(reader)
        except csv.Error:
            cells = None
        if len(raw := "".join(lines[start : reader.line_num])) > MAX_EXAMPLE:
            raise too_long(f"The row at line {numbered[start][0]:,} of {source}")
        if reader.line_num > len(lines):
            break
        rows.append((numbered[start][0], raw, cells))
        start = reader.line_num
    return rows, numbered[start:]


def unquoted(raw: str, delimiter: str) -> list[str] | None:
    """The cells of one line whose quotes are wrong, if its kind of table can do without them."""
    body = raw.rstrip("\r\n")
    if delimiter in ("\t", NO_DELIMITER) and "\n" not in body and "\r" not in body:
        return body.removeprefix(BOM).split(delimiter)
    return None
