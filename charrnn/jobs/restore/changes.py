"""The words that restoring has changed, and where each stands in its file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from charrnn.files.decoding import is_mark
from charrnn.files.rows import Row, position
from charrnn.jobs.restore.restore import Restored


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
    """Each change in the column or field of this name.

    Quotes and escapes move a word to the right, so it is sought from its place without them.
    """
    if row.table:
        cells = row.cells[: position(name, row.table.names, "")]
        cell_start = sum(len(cell) + 1 for cell in cells)
    else:
        key = re.search(rf'"{re.escape(name)}"\s*:', row.raw, re.IGNORECASE)
        cell_start = key.end() if key else 0
    raw = re.sub("\r\n?", "\n", row.raw.removeprefix("\ufeff"))
    for change in changes_in(restored):
        expected = cell_start + change.start
        found = max(expected, raw.find(change.before, expected))
        cell_start += found - expected
        yield Place(row.line).after(raw[:found]), change
