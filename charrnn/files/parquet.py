"""A Parquet file, read a piece at a time as CSV."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

from charrnn.files.cell_text import cell_text, csv_chunks
from charrnn.files.rows import folded, listed, position
from charrnn.files.sources import CHUNK_BYTES, SUSPECT_RATIO, SUSPECT_SIZE
from charrnn.system.errors import TextError, UsageError, missing_extra

PIECE = 1024  # rows


def parquet_chunks(
    path: str,
    wanted: Sequence[str],
    no_header: bool,
    every_column: bool,
    advance: Callable[[int], None],
    require_space: Callable[[float, float], None],
) -> Iterator[str]:
    """Without `every_column`, only those `wanted` are read. See `blocks` for the last two."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise missing_extra("parquet", f"Reading {path}") from error
    try:
        with open(path, "rb") as opened:
            file = pyarrow.parquet.ParquetFile(opened, buffer_size=CHUNK_BYTES, pre_buffer=False)
            names, rows = file.schema_arrow.names, file.metadata.num_rows
            chosen = None
            if not no_header:
                _require_columns(path, wanted, names)
                if not every_column:
                    chosen = [name for name in names if folded(name) in map(folded, wanted)]
                yield from csv_chunks([chosen or names])
            size = os.path.getsize(path)
            pieces = file.iter_batches(PIECE, columns=chosen, use_threads=False)
            for number, piece in enumerate(pieces):
                columns = list(map(_texts, piece.columns))
                if not number:
                    unpacked = sum(map(len, chain(*columns))) * rows / len(piece)
                    if unpacked > max(SUSPECT_SIZE, SUSPECT_RATIO * size):
                        require_space(unpacked, rows)
                yield from csv_chunks(zip(*columns, strict=True))
                advance(size * len(piece) // rows)
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise TextError(f"{path} is Parquet, but may be damaged or cut short: {cause}") from error


def _require_columns(path: str, wanted: Sequence[str], names: Sequence[str]) -> None:
    """Its names are known, so no row of data may be taken for the header."""
    for name in wanted:
        if position(name, names, path) is None:
            raise UsageError(f"{path} has no column {name}. It has: {listed(names)}.")


def _texts(column: Any) -> list[str]:
    """Arrow writes numbers and times itself, since Python lacks its float32 and its nanoseconds."""
    from pyarrow import compute, types

    kind = column.type
    if types.is_primitive(kind) and not (types.is_duration(kind) or types.is_boolean(kind)):
        column = column.cast("string")
    if types.is_floating(kind):
        column = compute.replace_substring_regex(column, "^nan$", "")
    elif types.is_timestamp(kind) or types.is_time(kind):
        column = compute.replace_substring_regex(column, r"\.0+(Z|[-+]\d+)?$", r"\1")
        column = compute.replace_substring_regex(column, " 00:00:00$", "")
    return list(map(cell_text, column.to_pylist()))
