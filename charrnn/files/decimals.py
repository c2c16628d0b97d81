"""Whether a table writes one and a half as 1.5 or as 1,5. A spreadsheet misreads the other."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from charrnn.files.rows import Row

MOST_ROWS = 1000  # that are looked at
UNIT = re.compile(r"^\D{1,4}?(?=\.?\d)|\D{1,4}$")  # a sign, a currency or the like
NUMBERS = {
    ".": re.compile(r"([1-9]\d{0,2}([,'\s]\d{3})+|\d*)(\.\d+)?([eE][-+]?\d+)?"),
    ",": re.compile(r"([1-9]\d{0,2}([.'\s]\d{3})+|\d+)(,\d+)?([eE][-+]?\d+)?"),
}


def decimal_mark(rows: Sequence[Row]) -> str:
    """The mark that most of its columns of numbers have, or "" if these are no table's data.

    If no column shows it, it is a comma where semicolons divide the cells: that is the reason for
    which spreadsheets write those.
    """
    data = [row for row in rows[:MOST_ROWS] if row.table and row.text]
    table = data[0].table if data else None
    if not table:
        return ""
    votes = Counter[str]()
    for column in itertools.zip_longest(*(row.cells for row in data), fillvalue=""):
        cells = [UNIT.sub("", cell) for cell in column if re.search(r"\d", cell)]
        # Whole numbers suit both marks, as do 1,234 and 1.234. Dates and words suit neither.
        marks = [mark for mark, number in NUMBERS.items() if all(map(number.fullmatch, cells))]
        if len(marks) == 1:
            votes[marks[0]] += 1
    if votes["."] != votes[","]:
        return max(votes, key=votes.__getitem__)
    return "," if table.delimiter == ";" else "."
