"""Finding a table's header and its delimiter, by the rule in docs/reading.md.

It waits for the lines that the rule needs. So a slow pipe gets the same answer as a file.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice, takewhile

from charrnn.files.quoting import Numbered, split_rows, unquoted
from charrnn.files.rows import Table, folded
from charrnn.system.errors import Note, UsageError

DELIMITERS = "\t;,"  # in order of preference
TOP = 20  # A header starts within this many lines. With none, this many rows are looked at.
MOST_LINES = 2000  # in those rows. The wrong delimiter can open a quote that never closes.


class Top:
    """The start of a table, which can be read again and again."""

    def __init__(self, groups: Iterator[Numbered], source: str, has_quotes: bool) -> None:
        self._groups, self._source, self._has_quotes = groups, source, has_quotes
        self.numbers, self.lines = list[int](), list[str]()  # those taken from `groups` so far

    def _has(self, index: int) -> bool:
        while index >= len(self.lines) and (group := next(self._groups, None)):
            self.numbers += group[0]
            self.lines += group[1]
        return index < len(self.lines)

    def _places(self) -> Iterator[int]:
        return takewhile(self._has, count())

    def _rows(self, delimiter: str, places: Iterable[int]) -> Iterator[list[str]]:
        """The cells of each row in the lines at these places."""
        groups = (([self.numbers[at]], [self.lines[at]]) for at in takewhile(self._has, places))
        table = Table([], delimiter, self._has_quotes)
        for rows in split_rows(groups, table, self._source):
            for raw, cells in zip(rows.raws, rows.cells, strict=True):
                yield (unquoted(raw, delimiter) or []) if cells is None else cells

    def _cells(self, at: int, delimiter: str) -> list[str]:
        return next(self._rows(delimiter, range(at, at + TOP)), [])

    def header(self, name: str, delimiters: str) -> tuple[int, Table]:
        """Returns the number of lines above the header, and the header.

        If no row has `name`, it is the fullest, whose names the user will want to see.
        """
        first = next((at for at in self._places() if self.lines[at].strip()), 0)
        found, seen = None, [(0, Table([], ","))]
        for at in takewhile(self._has, range(first, first + TOP)):
            tables = [Table(self._cells(at, one), one, self._has_quotes) for one in delimiters]
            seen += [(at, table) for table in tables]
            named = [table for table in tables if folded(name) in map(folded, table.names)]
            table = max(named, key=lambda table: len(table.names), default=None)
            if table and not found:
                self._require_title_above(first, at, table, name)
                found = at, table
                if not table.names[0].strip(" "):  # pandas wrote it. No title starts so.
                    break
            elif found and table and self._takes_over(at, table, found[1]):
                found = at, table
            elif found and _filled(self._cells(at, found[1].delimiter)) >= max(
                2, _filled(found[1].names)
            ):
                break  # It is a full row of data.
        if not found:
            return max(seen, key=lambda pair: _filled(pair[1].names))
        return found[0], self._with_row_names(*found, delimiters)

    def _takes_over(self, at: int, table: Table, earlier: Table) -> bool:
        """Whether it is fuller, heads a row as wide, and is no sentence with the column's name."""
        return (
            _filled(table.names) > _filled(earlier.names)
            and f"{table.delimiter} " not in self.lines[at]
            and len(self._cells(at + 1, table.delimiter)) == len(table.names)
        )

    def _require_title_above(self, first: int, at: int, table: Table, name: str) -> None:
        above = max(
            (_filled(self._cells(line, table.delimiter)) for line in range(first, at)), default=0
        )
        if above >= max(2, _filled(table.names)) and not is_blank(self.lines[at - 1]):
            raise UsageError(
                f"{self._source} has no column {name} in its first row, but line "
                f"{self.numbers[at]} has one. If that is the header, delete the lines above it."
            )

    def _with_row_names(self, at: int, table: Table, delimiters: str) -> Table:
        """R's write.table starts each row with its name, in quotes, and the header with nothing."""
        if all(self._has(line) and self.lines[line][:1] == '"' for line in (at, at + 1)):
            for delimiter in delimiters if len(table.names) == 1 else table.delimiter:
                cells = self._cells(at + 1, delimiter)
                if _filled(cells[len(table.names) :]) and f'"{delimiter}' in self.lines[at + 1]:
                    return Table(["", *table.names], delimiter, self._has_quotes, True)
        return table

    def _is_cut(self, cell: str) -> bool:
        """The wrong delimiter cuts a quoted cell, and leaves its opening quote alone in a part."""
        opens_a_quote = re.search('(^|[\t;,])"[^"]*$', cell) and cell.count('"') % 2
        return self._has_quotes and bool(opens_a_quote)

    def numbered(self, delimiters: str, note: Note) -> Table:
        """With no header, the columns are named 1, 2, ... If nothing divides them, there is one."""

        def rows(delimiter: str) -> list[list[str]]:
            filled = (at for at in self._places() if self.lines[at].strip())
            return list(islice(self._rows(delimiter, islice(filled, MOST_LINES)), TOP))

        def divided(delimiter: str) -> float:
            good = [len(row) > 1 and not any(map(self._is_cut, row)) for row in found[delimiter]]
            return sum(good) / max(1, len(good))

        found = {delimiter: rows(delimiter) for delimiter in delimiters}
        best = max(delimiters, key=divided)
        if divided(best) > 0.5 and [*map(divided, delimiters)].count(divided(best)) > 1:
            note(f"{self._source} is cut at {best!r}. If that is wrong, name its --delimiter.")
        columns = (
            max([1, *map(len, found[best])]) if divided(best) > 0.5 or len(delimiters) == 1 else 1
        )
        return Table([str(number) for number in range(1, columns + 1)], best, self._has_quotes)


def is_blank(line: str) -> bool:
    return not line.strip(DELIMITERS + '" \r\n')


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
