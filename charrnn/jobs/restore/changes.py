"""The words that restoring has changed, and where each stands in its file."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from charrnn.files.decoding import BOM, clean, is_mark
from charrnn.files.rows import Row, Table, folded, position
from charrnn.jobs.restore.restore import Restored

_STRING = r'"(?:\\.|[^"\\])*"'
_JSON_CHARACTER = re.compile(r"(?i)\\ud[89ab]..\\u....|\\r\\n|\\u....|\\.|.")


class Change(NamedTuple):
    start: int  # in the text as it came
    before: str
    after: str
    probability: float  # that `after` is right


class Place(NamedTuple):
    """Both count from 1."""

    line: int = 1
    column: int = 1

    def after(self, text: str) -> "Place":
        _, line_break, last_line = text.rpartition("\n")
        return Place(
            self.line + text.count("\n"), len(last_line) + (1 if line_break else self.column)
        )


def changes_in(restored: Restored) -> Iterator[Change]:
    """A word is a run of letters and changed characters. With spaces, it may become several."""
    text, shown, sure = restored
    flags = (
        "c" if new != old else "w" if old.isalpha() or is_mark(old) else " "
        for old, new in zip(text, shown.tolist(), strict=True)
    )
    for found in re.finditer("(?<!w)w*c[wc]*", "".join(flags)):
        start, end = found.span()
        # The doubts about one word are mostly the same doubt, and those about two are not.
        starts = [at for at in range(end - start) if not at or shown[start + at][:1] == " "]
        probability = float(np.minimum.reduceat(sure[start:end], starts).prod())
        yield Change(start, text[start:end], str(restored.cut(start, end)), probability)


def placed(restored: Restored, place: Place) -> Iterator[tuple[Place, Change]]:
    """Each change in some running text, which starts at `place`."""
    done = 0
    for change in changes_in(restored):
        place, done = place.after(restored.text[done : change.start]), change.start
        yield place, change


def placed_in_row(restored: Restored, row: Row, name: str) -> Iterator[tuple[Place, Change]]:
    """Each change in the column or field of this name."""
    changes = list(changes_in(restored))
    if changes:
        raw = clean(row.raw.removeprefix(BOM), "A row")
        starts = _in_cell(raw, row.table, name) if row.table else _in_field(raw, name)
        for change in changes:
            yield Place(row.line).after(raw[: starts[min(change.start, len(starts) - 1)]]), change


def _in_cell(raw: str, table: Table, name: str) -> list[int]:
    """Where each character of the cell stands in the row, and then where the cell ends."""
    delimiter = re.escape(table.delimiter)
    quoted = r' *"((?:""|[^"])*)"' if table.has_quotes else "(?!)()"
    cells = re.finditer(rf"(?:\A|(?<={delimiter}))(?:{quoted}|([^{delimiter}\n]*))", raw)
    cell = next(itertools.islice(cells, position(name, table.names, ""), None))
    start, end = cell.span(cell.lastindex or 0)
    character = re.compile('""|.' if cell.lastindex == 1 else ".", re.DOTALL)
    return [found.start() for found in character.finditer(raw, start, end)] + [end]


def _in_field(raw: str, name: str) -> list[int]:
    """Likewise for the value of a key of the outermost object."""
    depth, start, end = 0, 0, 0
    for found in re.finditer(rf"({_STRING})\s*:\s*({_STRING})?|{_STRING}|[][{{}}]", raw):
        depth += (found[0] in ("{", "[")) - (found[0] in ("}", "]"))
        if depth == 1 and found[2] and folded(json.loads(found[1])) == folded(name):
            start, end = found.start(2) + 1, found.end(2) - 1
    return [found.start() for found in _JSON_CHARACTER.finditer(raw, start, end)] + [end]
