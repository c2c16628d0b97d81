"""CSV files that a spreadsheet opens as they were meant."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

from charrnn.system.escaping import escaped


def as_csv(rows: Sequence[Mapping[str, object]]) -> bytes:
    """The first row's keys are the header. None is an empty cell."""
    file = io.StringIO()
    writer = csv.DictWriter(file, rows[0])
    writer.writeheader()
    writer.writerows({key: as_cell(value) for key, value in row.items()} for row in rows)
    text = file.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")  # Excel needs the BOM.


def as_cell(value: object) -> object:
    """Text goes on one line, with its control characters escaped."""
    return never_a_formula(escaped(value, one_line=True)) if isinstance(value, str) else value


def never_a_formula(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = text.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return (
        "'" + text if is_formula and not re.fullmatch(r"[+-]\d+(\.\d+)?(e[+-]\d+)?", text) else text
    )
