"""With --label-by-folder, a whole file is one example.

Such a model is one of records, whose --record-separator is a line that no ordinary file has. So it
later reads each file whole too, and the samples that it writes can be told apart.
"""

import itertools
from collections.abc import Iterator

from charrnn.files.rows import Row

END_OF_FILE = "<end of file>"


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
