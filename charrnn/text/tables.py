"""Reads the rows of a table or of JSON Lines. Each keeps its raw text, to be printed again."""

import csv
import itertools
import json
import re
import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from charrnn.system.errors import Note, TextError, UsageError
from charrnn.text.decoding import BOM
from charrnn.text.lines import MAX_EXAMPLE, Lines, too_long

DELIMITERS = "\t;,"  # in order of preference
NO_DELIMITER = "\x1f"  # for a table of one column, whose cells may hold any of those
HEADER_LINES = 20  # A header must start within this many lines.
SAMPLED = 5000  # Each of those lines is cut to this length, to stay within the csv module's limit.
PATIENCE = 1000  # A key that this many JSON objects lack is taken to be the wrong one.

Line = tuple[int, str]  # its number, and its text
Record = tuple[int, str, list[str]]  # the number of its first line, its text, and its cells


class Table(NamedTuple):
    names: list[str]
    delimiter: str

    def is_headed_by(self, cells: Sequence[str]) -> bool:
        """Whether these cells are its names, apart from case, spaces and a BOM."""
        return list(map(_folded, cells)) == list(map(_folded, self.names))


def _folded(cell: str) -> str:
    return cell.strip(BOM + '" ').casefold()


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


def position(name: str, names: Sequence[str], source: str) -> int | None:
    """Returns the index of a column or a key. Case matters only if two names differ in it alone."""
    for fold in (str, str.casefold):
        wanted, *found = (fold(unicodedata.normalize("NFC", one).strip()) for one in (name, *names))
        if found.count(wanted) > 1:
            raise TextError(f"{source} has more than one column named {name}. Rename one.")
        if wanted in found:
            return found.index(wanted)
    return None


def require_absent(added: Sequence[str], rows: Sequence[Row], source: str) -> None:
    """Refuses a header or a JSON object that has one of these names already."""
    named = [row for row in rows if row.text is None or not row.table] if added else []
    for names, line in {tuple(row.cells or ()): row.line for row in reversed(named)}.items():
        for name in added:
            if position(name, names, source) is not None:
                raise TextError(
                    f"{source} has a {name} already, at line {line:,}. "
                    "Rename or remove it, or ask for JSON."
                )


class _Records:
    """Turns lines into records of cells. `ready` holds the lines that have arrived, numbered."""

    def __init__(self, groups: Iterable[Lines], source: str) -> None:
        self._groups, self._source, self.ready = iter(groups), source, deque[Line]()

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

    def rest(self, delimiter: str) -> Iterator[list[Record]]:
        """Yields the records in groups, each as soon as its last line has arrived."""
        waiting, size = list[Line](), 0  # the lines of a record whose quoted cell is still open
        later = (list(enumerate(lines, first)) for first, lines in self._groups)
        for group in itertools.chain([list(self.ready)], later):
            if waiting and size < MAX_EXAMPLE and not any('"' in line for _, line in group):
                waiting += group  # Nothing can have closed it, so there is no need to look again.
            else:
                records, waiting = self._whole(waiting + group, delimiter)
                size, group = 0, waiting
                yield records
            size += sum(len(line) for _, line in group)
        if waiting:
            yield [(*waiting[0], self._unquoted(waiting, delimiter))]

    def _whole(self, numbered: list[Line], delimiter: str) -> tuple[list[Record], list[Line]]:
        """Returns the whole records, and the lines that are left."""
        records, lines, start = [], [line for _, line in numbered], 0
        # Only a record that is not yet whole makes the reader take the empty line at the end.
        reader = csv.reader(
            [*lines, ""], delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True
        )
        limit = csv.field_size_limit(3 * MAX_EXAMPLE)
        try:
            while start < len(lines):
                try:
                    cells = next(reader)
                except csv.Error:
                    cells = None
                stop = reader.line_num
                if len(raw := "".join(lines[start:stop])) > MAX_EXAMPLE:
                    raise too_long(f"The row at line {numbered[start][0]:,} of {self._source}")
                if stop > len(lines):
                    break
                if cells is None:
                    cells = self._unquoted(numbered[start:stop], delimiter)
                records.append((numbered[start][0], raw, cells))
                start = stop
        finally:
            csv.field_size_limit(limit)
        return records, numbered[start:]

    def _unquoted(self, numbered: list[Line], delimiter: str) -> list[str]:
        """The cells of a record whose quotes are wrong. With tabs, it may have no quoting."""
        (first, line), *others = numbered
        if others or delimiter not in ("\t", NO_DELIMITER):
            raise TextError(
                f"Line {first:,} of {self._source} has a quote that is not closed properly. "
                'Inside a quoted cell, write " twice.'
            )
        return line.rstrip("\r\n").split(delimiter)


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
    may_join_rows = table.delimiter == "\t"
    text_at, label_at = columns[0] or 0, columns[1] if len(columns) > 1 else None
    text_name = _folded(table.names[text_at])
    for group in records.rest(table.delimiter):
        for line, raw, cells in group:
            padded = cells
            if len(cells) != width:
                padded = cells + [""] * width
                if any(map(str.strip, cells[width:])) and not header_is_next:
                    raise TextError(
                        f"Line {line:,} of {source} has {len(cells)} cells, in a table of {width} "
                        f"columns. A cell that holds {table.delimiter!r} needs quotes around it."
                    )
            text = padded[text_at]
            # Joined files repeat the header. In a single column, only a BOM tells it from a word.
            may_repeat = text_name in text.casefold() and (width > 1 or raw.startswith(BOM))
            if header_is_next or (may_repeat and not no_header and table.is_headed_by(cells)):
                rows.append(Row(line, raw, None, "", cells, table))
                header_is_next = False
                continue
            if may_join_rows and raw.count("\t") >= width:
                tabs = [part.count("\t") for part in raw.splitlines()]
                if len(tabs) > 1 and set(tabs) == {width - 1}:
                    note(f"Warning: a quote at line {line:,} of {source} joins several rows.")
                    may_join_rows = False  # One warning is enough.
            label = "" if label_at is None else padded[label_at]
            rows.append(Row(line, raw, text, label, cells, table))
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
