"""Finding a table's header and its delimiter, by the rule in docs/reading.md.

It waits for the lines that the rule needs. So a slow pipe gets the same answer as a file.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice, takewhile

from charrnn.system.errors import Note, UsageError
from charrnn.text.cells import Line, split_rows, unquoted
from charrnn.text.rows import Table, folded

DELIMITERS = "\t;,"  # in order of preference
TOP = 20  # A header starts within this many lines. With none, this many rows are looked at.


class Top:
    """The start of a table, which can be read again and again."""

    def __init__(self, groups: Iterator[list[Line]], source: str, has_quotes: bool) -> None:
        self._groups, self._source, self._has_quotes = groups, source, has_quotes
        self.lines: list[Line] = []  # those that have been taken from `groups`

    def _has(self, index: int) -> bool:
        while index >= len(self.lines) and (group := next(self._groups, None)):
            self.lines += group
        return index < len(self.lines)

    def _rows(self, delimiter: str, places: Iterable[int]) -> Iterator[list[str]]:
        """The cells of each row in the lines at these places."""
        groups = ([self.lines[at]] for at in takewhile(self._has, places))
        table = Table([], delimiter, self._has_quotes)
        for _, raw, cells in chain.from_iterable(split_rows(groups, table, self._source)):
            yield (unquoted(raw, delimiter) or []) if cells is None else cells

    def _cells(self, at: int, delimiter: str) -> list[str]:
        return next(self._rows(delimiter, range(at, at + TOP)), [])

    def header(self, name: str, delimiters: str) -> tuple[int, Table]:
        """Returns the number of lines above the header, and the header.

        If no row has `name`, it is the fullest, whose names the user will want to see.
        """
        found, seen = None, [(0, Table([], ","))]
        for at in takewhile(self._has, range(TOP)):
            tables = [Table(self._cells(at, one), one, self._has_quotes) for one in delimiters]
            seen += [(at, table) for table in tables]
            named = [table for table in tables if folded(name) in map(folded, table.names)]
            if not (table := max(named, key=lambda table: len(table.names), default=None)):
                continue
            is_sentence = f"{table.delimiter} " in self.lines[at][1]
            if not found:
                self._require_title_above(at, table, name)
            elif is_sentence or _filled(table.names) <= _filled(found[1].names):
                continue
            found = at, table
            if len(table.names) > 1 and table.names[-1].strip():  # It cannot be a title.
                return at, self._with_row_names(at, table)
        return found or max(seen, key=lambda pair: _filled(pair[1].names))

    def _require_title_above(self, at: int, table: Table, name: str) -> None:
        above = max((_filled(self._cells(line, table.delimiter)) for line in range(at)), default=0)
        if above >= max(2, _filled(table.names)) and not is_blank(self.lines[at - 1][1]):
            raise UsageError(
                f"{self._source} has no column {name} in its first row, but line "
                f"{self.lines[at][0]} has one. If that is the header, delete the lines above it."
            )

    def _with_row_names(self, at: int, table: Table) -> Table:
        """R's write.table starts each row with its name, in quotes, and the header with nothing."""
        are_quoted = all(self._has(n) and self.lines[n][1][0] == '"' for n in (at, at + 1))
        if are_quoted and _filled(self._cells(at + 1, table.delimiter)[len(table.names) :]):
            return table._replace(names=["", *table.names])
        return table

    def numbered(self, delimiters: str, note: Note) -> Table:
        """With no header, the columns are named 1, 2, ... If nothing divides them, there is one."""

        def width(cells: list[str]) -> int:
            """The wrong delimiter cuts a quoted cell, and leaves one of its quotes in each part."""
            is_cut = self._has_quotes and sum(cell.count('"') % 2 for cell in cells) > 1
            return 0 if is_cut else len(cells)

        def widths(delimiter: str) -> list[int]:
            filled = (at for at in takewhile(self._has, count()) if self.lines[at][1].strip())
            return list(map(width, islice(self._rows(delimiter, filled), TOP)))

        def divided(delimiter: str) -> float:
            return sum(width > 1 for width in found[delimiter]) / max(1, len(found[delimiter]))

        found = {delimiter: widths(delimiter) for delimiter in delimiters}
        best = max(delimiters, key=divided)
        if divided(best) > 0.5 and [*map(divided, delimiters)].count(divided(best)) > 1:
            note(f"{self._source} is cut at {best!r}. If that is wrong, name its --delimiter.")
        columns = max([1, *found[best]]) if divided(best) > 0.5 or len(delimiters) == 1 else 1
        return Table([str(number) for number in range(1, columns + 1)], best, self._has_quotes)


def is_blank(line: str) -> bool:
    return not line.strip(DELIMITERS + " \r\n")


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
