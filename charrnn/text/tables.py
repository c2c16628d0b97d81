"""Reads the rows of a table or of JSON Lines. Each keeps its raw text, to be printed again."""

import csv
import io
import itertools
import json
import re
import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from charrnn.system.errors import Note, TextError, UsageError
from charrnn.text.decoding import BOM
from charrnn.text.lines import MAX_EXAMPLE, Lines, too_long

DELIMITERS = "\t;,"  # in order of preference
NO_DELIMITER = "\x1f"  # for a table of one column, whose cells may hold any of those
HEADER_LINES = 20  # A header must start within this many lines.
SAMPLED = 5000  # Each of those lines is cut to this length, to stay within the csv module's limit.
PATIENCE = 1000  # A key that this many JSON objects lack is taken to be the wrong one.


class Table(NamedTuple):
    names: list[str]
    delimiter: str

    def is_headed_by(self, cells: Sequence[str]) -> bool:
        """Whether these cells are its names, apart from case, spaces and a BOM."""

        def folded(cell: str) -> str:
            return cell.strip(BOM + '" ').casefold()

        return len(cells) == len(self.names) and all(
            folded(cell) == folded(name) for cell, name in zip(cells, self.names, strict=True)
        )


class Row(NamedTuple):
    line: int  # where it starts
    raw: str  # the row's text in the file, with its line end
    text: str | None  # None for a header, and for a line above it
    label: str = ""
    cells: Any = None  # a list for a table's row, a dict for a JSON object
    table: Table | None = None

    def whole(self) -> str:
        """Returns the raw row, with a line end even if it was the last of its file."""
        return self.raw if self.raw.endswith(("\n", "\r")) else self.raw + "\n"

    def extended(self, values: Mapping[str, object]) -> str:
        """Returns the raw row with these columns or keys added. A header gets their names."""
        body = self.raw.rstrip("\r\n")
        end = self.raw[len(body) :] or "\n"
        if not self.cells and not isinstance(self.cells, dict):  # a title or a blank line
            return body + end
        if not self.table:
            added = json.dumps(values, ensure_ascii=False)[1:]
            return body.rstrip()[:-1].rstrip() + (", " if self.cells else "") + added + end
        names, delimiter = self.table
        new = values if self.text is None else values.values()
        if delimiter == NO_DELIMITER:
            return _joined([*self.cells, *new], ",") + end
        if len(self.cells) > len(names):  # The cells beyond the header are empty.
            return _joined([*self.cells[: len(names)], *new], delimiter) + end
        return body + delimiter * (1 + len(names) - len(self.cells)) + _joined(new, delimiter) + end


def _joined(cells: Iterable[object], delimiter: str) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def position(name: str, names: Sequence[str], source: str) -> int | None:
    """Returns the index of a column or a key. Case matters only if two names differ in it alone."""
    for fold in (str, str.casefold):
        wanted, *found = (fold(unicodedata.normalize("NFC", one).strip()) for one in (name, *names))
        if found.count(wanted) > 1:
            raise TextError(f"{source} has more than one column named {name}. Rename one.")
        if wanted in found:
            return found.index(wanted)
    return None


class _Records:
    """Turns lines into records of cells. `ready` holds the lines that have arrived, numbered."""

    def __init__(self, groups: Iterable[Lines], source: str) -> None:
        self._groups, self._source, self.ready = iter(groups), source, deque[tuple[int, str]]()

    def has(self, count: int) -> bool:
        while len(self.ready) < count and (group := next(self._groups, None)):
            self.ready.extend(enumerate(group[1], group[0]))
        return len(self.ready) >= count

    def cells_at(self, index: int, delimiter: str) -> list[str]:
        """Returns the cells of the record that starts at `ready[index]`, or [] if it is broken."""
        lines = (self.ready[i][1] for i in range(index, index + HEADER_LINES) if self.has(i + 1))
        try:
            return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " "))
        except csv.Error:
            return []

    def take_ready(self, delimiter: str) -> list[tuple[int, str, list[str]]]:
        """Returns the line number, text and cells of each record that has begun to arrive."""
        taken: list[str] = []
        records, start = [], 0

        def lines() -> Iterator[str]:
            size = 0
            while self.has(1):
                size = (size if taken else 0) + len(line := self.ready.popleft()[1])
                if size > MAX_EXAMPLE:
                    raise too_long(f"The row at line {start:,} of {self._source}")
                taken.append(line)
                yield line

        spaces = delimiter != " "
        reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=spaces, strict=True)
        limit, last = csv.field_size_limit(2 * MAX_EXAMPLE), self.ready[-1][0]
        try:
            while self.ready and (start := self.ready[0][0]) <= last:
                try:
                    cells = next(reader)
                except csv.Error as error:
                    if delimiter not in ("\t", NO_DELIMITER) or len(taken) > 1:
                        raise TextError(
                            f"Line {start:,} of {self._source} has a quote that is not closed "
                            'properly. Inside a quoted cell, write " twice.'
                        ) from error
                    cells = taken[0].rstrip("\r\n").split(delimiter)  # It has no quoting at all.
                records.append((start, "".join(taken), cells))
                taken.clear()
        finally:
            csv.field_size_limit(limit)
        return records


def table_rows(
    groups: Iterable[Lines], source: str, wanted: Sequence[str],
    delimiter: str | None, no_header: bool, note: Note,
) -> Iterator[list[Row]]:  # fmt: skip
    """`wanted` names the column of the text, and then any of the label."""
    records = _Records(groups, source)
    delimiters = delimiter or DELIMITERS
    if no_header:
        above, table = 0, _numbered(records, delimiters)
    else:
        above, table = _header(records, delimiters, wanted[0], source)
    if not table.names:
        return
    columns = [position(name, table.names, source) for name in wanted]
    if None in columns:
        listed = ", ".join(name[:30] for name in table.names[:30])
        advice = " It looks like JSON Lines, which take --field." if listed[:2] == '{"' else ""
        missing = wanted[columns.index(None)]
        raise UsageError(f"{source} has no column {missing}. It has: {listed}.{advice}")
    if len(table.names) == 1 and not delimiter:
        table = table._replace(delimiter=NO_DELIMITER)

    titles = [Row(*records.ready.popleft(), None) for _ in range(above)]
    if not all(_is_blank(row.raw) for row in titles):
        note(f"The header of {source} is at line {records.ready[0][0]}. Skipped what is above it.")
    rows, header_is_next, width = titles, not no_header, len(table.names)
    has_warned = False
    while records.has(1):
        for line, raw, cells in records.take_ready(table.delimiter):
            # Joined files repeat the header. In a single column, only a BOM tells it from a word.
            may_repeat = not no_header and (width > 1 or raw.startswith(BOM))
            if header_is_next or (may_repeat and table.is_headed_by(cells)):
                rows.append(Row(line, raw, None, "", cells, table))
                header_is_next = False
                continue
            if len(cells) > width and any(map(str.strip, cells[width:])):
                raise TextError(
                    f"Line {line:,} of {source} has {len(cells)} cells, in a table of {width} "
                    f"columns. A cell that holds {table.delimiter!r} needs quotes around it."
                )
            if table.delimiter == "\t" and not has_warned and raw.count("\t") >= width:
                tabs = [part.count("\t") for part in raw.splitlines()]
                if has_warned := len(tabs) > 1 and set(tabs) == {width - 1}:
                    note(f"Warning: a quote at line {line:,} of {source} joins several rows.")
            padded = cells + [""] * width
            text, *label = [padded[index or 0] for index in columns]
            rows.append(Row(line, raw, text, "".join(label), cells, table))
        yield rows
        rows = []


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _header(records: _Records, delimiters: str, name: str, source: str) -> tuple[int, Table]:
    """Returns the number of lines above the header, and the header, which has a column `name`.

    A title or a row of data may hold that name too. With no such row, this gives the widest, whose
    names the user will want to see.
    """
    best, widest, after_blank = None, (0, Table([], ",")), False
    for index in range(HEADER_LINES):
        # Wait for more of a pipe only while the best row so far looks like a title.
        is_padded = best and _filled(best[1].names) < len(best[1].names) and index < best[0] + 4
        if (best and not is_padded and index >= len(records.ready)) or not records.has(index + 1):
            break
        tables = [Table(records.cells_at(index, one), one) for one in delimiters]
        named = [table for table in tables if position(name, table.names, source) is not None]
        if table := max(named, key=lambda table: len(table.names), default=None):
            above = max([0, *(_filled(records.cells_at(i, table.delimiter)) for i in range(index))])
            is_wider = _filled(table.names) > above
            if best:
                if is_wider and _heads_a_table(records, index, table):
                    best = index, table
            elif is_wider or after_blank or above == 1:
                best = index, table
            else:
                raise UsageError(
                    f"{source} has no column {name} in its first row, but line "
                    f"{records.ready[index][0]} has one. If that is the header, delete the lines "
                    "above it."
                )
        candidates = [widest, *((index, table) for table in tables)]
        widest = max(candidates, key=lambda candidate: _filled(candidate[1].names))
        after_blank = _is_blank(records.ready[index][1])
    return best or widest


def _is_blank(line: str) -> bool:
    return not line.strip(DELIMITERS + " \r\n")


def _heads_a_table(records: _Records, index: int, table: Table) -> bool:
    """Whether the next row is as wide, and the names are not the words of a sentence."""
    if f"{table.delimiter} " in records.ready[index][1] or not records.has(index + 2):
        return False
    return len(records.cells_at(index + 1, table.delimiter)) == len(table.names)


def _numbered(records: _Records, delimiters: str) -> Table:
    """Names the columns 1, 2, ... Their delimiter is the one that divides most of the top lines."""
    records.has(1)
    filled = [
        line for _, line in itertools.islice(records.ready, 10 * HEADER_LINES) if line.strip()
    ]
    lines = [line[:SAMPLED] for line in filled[:HEADER_LINES]]

    def divides(delimiter: str) -> tuple[float, int]:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " "))
        # The wrong delimiter cuts a quoted cell, and leaves one of its quotes in each part.
        good = sum(len(row) > 1 and sum(cell.count('"') % 2 for cell in row) < 2 for row in rows)
        return good / max(1, len(rows)), max(map(len, rows), default=0)

    delimiter = max(delimiters, key=lambda one: divides(one)[0])
    fraction, width = divides(delimiter)
    width = width if fraction > 0.5 or len(delimiters) == 1 else min(1, width)
    return Table([str(number) for number in range(1, width + 1)], delimiter)


def json_rows(groups: Iterable[Lines], source: str, wanted: Sequence[str]) -> Iterator[list[Row]]:
    """`wanted` names the key of the text, and then any of the label. Some objects may lack them."""
    missing, keys, count = list(wanted), dict[str, Any](), 0
    rows: list[Row] = []
    for first, lines in groups:
        for number, line in enumerate(lines, first):
            if not line.strip():
                rows.append(Row(number, line, ""))
                continue
            where = f"Line {number:,} of {source}"
            line = line.removeprefix(BOM)
            cells, values = _json_object(line, where), []
            for name in wanted:
                at = None if name in cells else position(name, list(cells), source)
                key = name if at is None else list(cells)[at]
                values.append(_json_text(cells.get(key), f"{where} has a {name} that"))
                if key in cells and name in missing:
                    missing.remove(name)
            if missing:
                keys |= cells
            rows.append(Row(number, line, values[0], "".join(values[1:]), cells))
            count += 1
        if not missing:
            yield rows
            rows = []
        elif count >= PATIENCE:
            break
    if missing and count:
        listed = ", ".join(key[:30] for key in list(keys)[:30])
        raise UsageError(f"{source} has no field {missing[0]}. It has: {listed}.")
    yield rows


def _json_object(line: str, where: str) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(line, parse_int=str, parse_float=str), dict):
            return value
        fault = "is not a JSON object"
    except (ValueError, RecursionError) as error:
        fault = f"is not valid JSON at column {getattr(error, 'colno', 1)}"
    raise TextError(
        f"{where} {fault}. JSON Lines have one object on each line; "
        "`jq -c '.[]'` makes them from a JSON list."
    )


def _json_text(value: object, subject: str) -> str:
    if isinstance(value, list | dict):
        raise TextError(f"{subject} is a list or an object. It must be a string.")
    if not isinstance(value, str):  # It is null, true, false, NaN or Infinity.
        return "" if value is None else json.dumps(value)
    if not value.isascii() and re.search("[\ud800-\udfff]", value):
        raise TextError(f"{subject} holds half of a surrogate pair, which is not a character.")
    return value
