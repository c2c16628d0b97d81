"""Rows come back as they were read, with new columns: `classify` and `score --annotate`."""

import csv
import functools
import json
import re
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from charrnn.files.decimals import decimal_mark
from charrnn.files.decoding import BOM
from charrnn.files.rows import NO_DELIMITER, Row
from charrnn.files.spreadsheets import as_cell, never_a_formula
from charrnn.system.errors import UsageError

DECIMALS = 4


class Annotator:
    """It serves one output, whose numbers all get the decimal mark of its first rows of data."""

    def __init__(self, is_table: bool) -> None:
        self._is_table, self._mark = is_table, ""

    def annotated(self, rows: Sequence[Row], columns: Mapping[str, Sequence[Any]]) -> str:
        """A table's rows and JSON objects get them at the end, and plain lines at the start."""
        self._mark = self._mark or decimal_mark(rows)
        is_json = self._is_table and not any(row.table for row in rows)
        as_text = never_a_formula if self._is_table else as_cell
        shown = functools.cache(str if is_json else as_text)
        cells = (
            [shown(x) if isinstance(x, str) else self._number(x) for x in column]
            for column in columns.values()
        )
        extend = functools.partial(_extended, list(columns)) if self._is_table else _prefixed
        return "".join(map(extend, rows, zip(*cells, strict=True)))

    def _number(self, value: object) -> object:
        if not isinstance(value, float):  # It is None, or a list for JSON.
            return value
        value = round(value, DECIMALS)
        return str(value).replace(".", ",") if self._mark == "," else value


def _extended(names: list[str], row: Row, values: Sequence[Any]) -> str:
    """A header gets the names."""
    _, raw, text, _, cells, table = row
    body = raw.rstrip("\r\n")
    end = raw[len(body) :] or "\n"
    if isinstance(cells, dict):
        added = json.dumps(dict(zip(names, values, strict=True)), ensure_ascii=False)[1:]
        return body.rstrip()[:-1].rstrip() + (", " if cells else "") + added + end
    if not (cells and table):  # a title or a blank line
        return body + end
    new, width, delimiter = names if text is None else values, len(table.names), table.delimiter
    if delimiter == NO_DELIMITER:  # Its one cell may hold the delimiter that it now gets.
        delimiter, bare = "," if table.has_quotes else "\t", body.removeprefix(BOM)
        if bare.lstrip(" ") == cells[0].lstrip(" ") and ('"' in bare or delimiter in bare):
            body = body.removesuffix(bare) + _writer(delimiter, table.has_quotes)([bare])
    line = _writer(delimiter, table.has_quotes)
    if len(cells) > width:  # The cells beyond the header are empty.
        return line([*cells[:width], *new]) + end
    missing = 0 if text is None else width - len(cells)  # R's header is short on purpose.
    return body + delimiter * (1 + missing) + line(new) + end


@functools.cache
def _writer(delimiter: str, has_quotes: bool) -> Callable[[Sequence[Any]], str]:
    """A function from cells to their line."""

    def unquoted(cells: Sequence[Any]) -> str:
        line = delimiter.join("" if cell is None else str(cell) for cell in cells)
        if line.count(delimiter) >= len(cells):
            raise UsageError(f"With --no-quotes, no cell can hold {delimiter!r}. Use --json.")
        return line

    # `writerow` returns what its file's `write` returns.
    file = SimpleNamespace(write=lambda line: line.removesuffix("\r\n"))
    return csv.writer(file, delimiter=delimiter).writerow if has_quotes else unquoted


def _prefixed(row: Row, values: Sequence[Any]) -> str:
    """A record is put on one line, so that there is one line for each."""
    cells = [f"{x:.{DECIMALS}f}" if isinstance(x, float) else x or "" for x in values]
    return "\t".join([*cells, re.sub("\r\n?|\n", r"\\n", row.raw.rstrip("\r\n"))]) + "\n"
