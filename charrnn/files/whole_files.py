"""With --label-by-folder, a whole file is one example.

Such a model is one of records, whose --record-separator is a line that no ordinary file has. So it
later reads each file whole too, and the samples that it writes can be told apart.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from charrnn.files.rows import Row

END_OF_FILE = "<end of file>"
GROUP = 200_000  # characters


class WholeFile(Row):
    """A file that is one example. Its `raw` is its name, which is printed in its place."""


def whole_file_rows(path: str, records: Iterator[tuple[int, str]]) -> Iterator[list[Row]]:
    """Only a file of such a model's samples has several records."""
    first = list(itertools.islice(records, 2))
    if len(first) < 2:
        yield [WholeFile(1, path, "".join(raw for _, raw in first).strip("\r\n"))]
        return
    for line, raw in itertools.chain(first, records):
        yield [Row(line, raw, raw.strip("\r\n"))]


def files_together(groups: Iterable[list[Row]]) -> Iterator[list[Row]]:
    """Whole files come one to a group, which is slow. A pipe's rows must not wait."""
    held, size = list[Row](), 0
    for rows in groups:
        held += rows
        is_file = bool(rows) and isinstance(rows[0], WholeFile)
        size += len(rows[0].text or "") if is_file else GROUP
        if size >= GROUP:
            yield held
            held, size = [], 0
    yield held


def with_files(documents: list[dict[str, Any]], rows: list[Row]) -> list[dict[str, Any]]:
    """Adds `file` to the document of each whole file. A header has no document."""
    pairs = zip(documents, (row for row in rows if row.text is not None), strict=True)
    return [one | {"file": row.raw} if isinstance(row, WholeFile) else one for one, row in pairs]
