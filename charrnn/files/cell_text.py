"""The values of a workbook or a Parquet file become CSV, for the one reader of tables."""

import csv
import datetime
import json
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace

from charrnn.files.sources import CHUNK_BYTES

LARGEST_WHOLE = 1e16  # A float above this has digits that mean nothing.


def cell_text(value: object) -> str:
    """A value as a spreadsheet would save it, but with every digit, and with dates as in ISO."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return "TRUE" if value else "FALSE"
        case float() if value.is_integer() and abs(value) < LARGEST_WHOLE:
            return str(int(value))
        case datetime.timedelta():
            minutes, seconds = divmod(abs(value).total_seconds(), 60)
            sign = "-" if value.days < 0 else ""
            clock = f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
            return clock.removesuffix(".000000")
        case bytes():
            return value.decode(errors="backslashreplace")
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=cell_text)
    return str(value)


def csv_chunks(rows: Iterable[Sequence[str]]) -> Iterator[str]:
    # `writerow` returns what its file's `write` returns. With CRLF, it quotes a cell that has a CR.
    writer = csv.writer(SimpleNamespace(write=lambda line: line.removesuffix("\r\n") + "\n"))
    lines, size = list[str](), 0
    for line in map(writer.writerow, rows):
        if lines and size + len(line) > CHUNK_BYTES:
            yield "".join(lines)
            lines, size = [], 0
        lines.append(line)
        size += len(line)
    yield "".join(lines)
