"""The rows of a table: CSV, TSV and the like."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from operator import itemgetter
from typing import NamedTuple

from charrnn.files.decoding import BOM
from charrnn.files.headers import DELIMITERS, Top, is_blank
from charrnn.files.lines import Lines
from charrnn.files.quoting import CellRows, split_rows, unquoted
from charrnn.files.rows import NO_DELIMITER, Row, Table, folded, listed, position
from charrnn.system.errors import Note, TextError, UsageError


class Layout(NamedTuple):
    """What is known of a table before it is read."""

    delimiter: str | None
    no_header: bool
    no_quotes: bool
    is_strict: bool  # whether to refuse a quoted cell whose lines would be whole rows of TSV
    is_converted: bool = False  # If so, charrnn wrote this CSV, and every quote is right.


@dataclass
class PlainRows:
    """These rows are each one full line of data. Training needs only their two columns."""

    split: CellRows
    table: Table
    texts: list[str]
    labels: list[str]

    def __iter__(self) -> Iterator[Row]:
        numbers, raws, cells = self.split
        fields = zip(numbers, raws, self.texts, self.labels, cells, repeat(self.table))
        return map(tuple.__new__, repeat(Row), fields)  # Row(...) would take twice as long.


def table_rows(
    lines: Iterable[Lines], source: str, wanted: Sequence[str], layout: Layout, note: Note
) -> Iterator[Iterable[Row]]:
    """Yield the rows in groups. `wanted` names the column of the text, then any of the label."""
    groups = _groups(lines, source, wanted, layout, note)
    for rows in groups:
        line = _line_of_na(rows)
        if line:
            note(
                f"NA, as at line {line:,} of {source}, is read as text. If it stands for a missing "
                'value, as in R, save the table with na = "".'
            )
        yield rows
        if line:
            break
    yield from groups


def _line_of_na(rows: Iterable[Row]) -> int | None:
    if isinstance(rows, PlainRows) and "NA" not in rows.texts and "NA" not in rows.labels:
        return None
    return next((row.line for row in rows if "NA" in (row.text, row.label)), None)


def _groups(
    lines: Iterable[Lines], source: str, wanted: Sequence[str], layout: Layout, note: Note
) -> Iterator[Iterable[Row]]:
    # 1. Find the header and the columns.
    groups = (([*range(first, first + len(group))], group) for first, group in lines)
    top, delimiters = Top(groups, source, not layout.no_quotes), layout.delimiter or DELIMITERS
    if layout.no_header:
        above, table = 0, top.numbered(delimiters, note)
    else:
        above, table = top.header(wanted[0], delimiters)
    if not (table.names and any(map(str.strip, top.lines))):
        return
    text_at, *label_at = (_column(name, table, source) for name in wanted)
    if len(table.names) == 1 and not layout.delimiter:
        table = table._replace(delimiter=NO_DELIMITER)
    rows = [Row(top.numbers[at], top.lines[at], None) for at in range(above)]
    if not all(is_blank(row.raw) for row in rows):
        note(f"The header of {source} is at line {top.numbers[above]}. Skipped what is above it.")

    # 2. Read the rows.
    header_is_next, has_warned = not layout.no_header, layout.is_converted
    width, text_name = len(table.names), folded(table.names[text_at])
    rest = top.numbers[above:], top.lines[above:]
    for group in split_rows(chain([rest], groups), table, source):
        if not header_is_next and (plain := _plain_rows(group, table, text_at, *label_at)):
            yield plain
            continue
        for line, raw, cells in zip(*group, strict=True):
            if cells is None:
                cells = unquoted(raw, table.delimiter)
            if cells is None:
                raise TextError(
                    f"Line {line:,} of {source} has a quote that is not closed properly. If quotes "
                    'are ordinary text here, add --no-quotes. In a quoted cell, write " twice.'
                )
            padded = cells if len(cells) == width else _padded(line, cells, table, source)
            text = padded[text_at]
            # Joined files repeat the header. In a single column, only a BOM tells it from a word.
            may_repeat = raw[0] == BOM or (width > 1 and text_name in raw.casefold())
            if header_is_next or (
                may_repeat and not layout.no_header and table.is_headed_by(cells)
            ):
                rows.append(Row(line, raw, None, "", cells, table))
                if header_is_next and table.has_row_names:
                    note(f"The header of {source} is one short, so each row starts with its name.")
                header_is_next = False
                continue
            if '"' in raw and not has_warned and _may_be_several(raw, table):
                has_warned = True
                if layout.is_strict and table.delimiter == "\t":
                    raise TextError(
                        f"A quote at line {line:,} of {source} joins several rows. Add --no-quotes "
                        "or, if they are the lines of one cell, save the table with commas."
                    )
                note(
                    f"Warning: a quote at line {line:,} of {source} joins several rows, or the "
                    "lines of one cell. If they are rows, add --no-quotes."
                )
            rows.append(Row(line, raw, text, padded[label_at[0]] if label_at else "", cells, table))
        yield rows
        rows = []


def _plain_rows(
    group: CellRows, table: Table, text_at: int, label_at: int | None = None
) -> PlainRows | None:
    """Returns None if some row needs a closer look."""
    numbers, _, cells = group
    if not all(cells) or set(map(len, cells)) != {len(table.names)}:
        return None
    if numbers[-1] - numbers[0] >= len(numbers) or re.search("[\r\n]", "".join(cells[-1])):
        return None  # A row has several lines.
    texts = list(map(itemgetter(text_at), cells))
    name = re.escape(folded(table.names[text_at]))
    if re.search(rf"(?m){name}[^\S\n]*$", "\n".join(texts).casefold()):
        return None  # It may be the header again.
    labels = [""] * len(texts) if label_at is None else list(map(itemgetter(label_at), cells))
    return PlainRows(group, table, texts, labels)


def _column(name: str, table: Table, source: str) -> int:
    found = position(name, table.names, source)
    if found is None:
        is_json = table.names[0].startswith(('{"', "[{"))
        advice = " It looks like JSON, which takes --field." if is_json else ""
        raise UsageError(f"{source} has no column {name}. It has: {listed(table.names)}.{advice}")
    return found


def _padded(line: int, cells: list[str], table: Table, source: str) -> list[str]:
    """A row may be short, or have empty cells beyond the header."""
    width = len(table.names)
    if any(map(str.strip, cells[width:])):
        advice = f"A cell that holds {table.delimiter!r} needs quotes around it."
        if len(cells) == width + 1:
            advice += " If each row starts with a name, as from R, write it with row.names = FALSE."
        raise TextError(
            f"Line {line:,} of {source} has {len(cells)} cells, in a table of {width} columns. "
            + advice
        )
    if table.has_row_names and 0 < len(cells) < width and not table.is_headed_by(cells):
        raise TextError(
            f"Line {line:,} of {source} has fewer cells than its first row, which has more than "
            f"the header. A cell that holds {table.delimiter!r} needs quotes around it."
        )
    return cells + [""] * width


def _may_be_several(raw: str, table: Table) -> bool:
    """Whether it has several lines, of which each would be a whole row by itself."""
    lines = re.split("\r\n?|\n", raw.rstrip("\r\n"))
    widths = {1 + line.count(table.delimiter) for line in lines if line}
    return len(lines) > 1 and widths == {len(table.names)}
