"""A row of a file. It keeps its raw text, to be printed again."""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from charrnn.files.decoding import BOM, as_label, clean
from charrnn.system.errors import TextError

NO_DELIMITER = "\x1f"  # for a table of one column, whose cells may hold any of the usual ones


class Table(NamedTuple):
    names: list[str]
    delimiter: str
    has_quotes: bool = True
    has_row_names: bool = False  # If so, the file's header lacks the first name, which is empty.

    def is_headed_by(self, cells: Sequence[str]) -> bool:
        names = self.names[1:] if self.has_row_names else self.names
        return list(map(folded, cells)) == list(map(folded, names))

    def is_like(self, other: "Table") -> bool:
        return self[1:] == other[1:] and [*map(folded, self.names)] == [*map(folded, other.names)]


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


def cleaned_cells(
    texts: list[Any], labels: list[str], file_label: str | None, source: str
) -> tuple[list[Any], list[str]]:
    """Most groups of rows are clean already, which one look at all their text shows."""
    new = {own: file_label or as_label(own, source) for own in set(labels)}
    if list(new) != list(new.values()):
        labels = [new[own] for own in labels]
    whole = "\n".join(filter(None, texts))
    if clean(whole, source) != whole:
        texts = [text and clean(text, source) for text in texts]
    return texts, labels


def folded(name: str) -> str:
    """A name without its letter case, or any spaces or BOM around it."""
    return _exact(name).casefold()


def _exact(name: str) -> str:
    return unicodedata.normalize("NFC", name.removeprefix(BOM)).strip()


def position(name: str, names: Sequence[str], source: str) -> int | None:
    """Returns the index of a column or a key. Case matters only if two names differ in it alone."""
    for fold in (_exact, folded):
        wanted, *found = map(fold, (name, *names))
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


def listed(names: Sequence[str]) -> str:
    return ", ".join(name.strip()[:30] for name in names[:30])
