"""The rows of JSON Lines. One whole JSON document is first turned into those."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from charrnn.files.decoding import BOM
from charrnn.files.lines import Lines
from charrnn.files.rows import Row, listed, position
from charrnn.system.errors import Note, TextError, UsageError
from charrnn.system.limits import require_memory

PATIENCE = 1000  # So many objects are held back, while a key may be the wrong one.
TWO_OBJECTS = re.compile(r"\s*\{.*\}\s*[\r\n]\ufeff?\{")  # the start of JSON Lines


def as_json_lines(chunks: Iterator[str], source: str, key: str) -> Iterable[str]:
    """The text of a .json file, which may be JSON Lines already, or one document."""
    parts, size = list[str](), 0
    for chunk in chunks:
        parts.append(chunk)
        size += len(chunk)
        if len(parts).bit_count() == 1:  # Looking ever less often keeps this linear.
            if TWO_OBJECTS.match("".join(parts)):
                return itertools.chain(parts, chunks)
            require_memory(10 * size, source, "Save it as JSON Lines.")
    try:
        text = "".join(parts).rstrip() or "[]"
        document = json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") == "Extra data":
            return parts
        place = f" at line {getattr(error, 'lineno', 1):,}, column {getattr(error, 'colno', 1):,}"
        raise TextError(f"{source} is not valid JSON{place}.") from error
    text = re.sub(r"[\r\n]\s*", " ", text.lstrip())  # No string of JSON holds a line break.
    if isinstance(document, dict):
        at = position(key, list(document), source)
        items = None if at is None else list(document.values())[at]
        if not isinstance(items, list):
            return [text]
    elif key == "." and isinstance(document, list):
        items = document
    elif isinstance(document, list) and all(isinstance(item, dict) for item in document):
        return ["\n".join(_objects(text, len(document)))]
    else:
        raise UsageError(f"{source} is no array of objects. For one of strings, use --field .")
    if any(isinstance(item, dict) for item in items):
        raise UsageError(
            f"{source} has objects under {key}, not strings. `jq -c '.{key}[]'` makes JSON Lines."
        )
    return ["".join(json.dumps({key: item}, ensure_ascii=False) + "\n" for item in items)]


def _objects(array: str, count: int) -> Iterator[str]:
    """The text of each object of an array, as it stands, so that numbers keep their digits."""
    decoder, end = json.JSONDecoder(parse_int=str), 0
    for _ in range(count):
        start = array.index("{", end)
        end = decoder.raw_decode(array, start)[1]
        yield array[start:end]


def json_rows(
    groups: Iterable[Lines], source: str, wanted: Sequence[str], note: Note, nan: str
) -> Iterator[list[Row]]:
    """`wanted` names the key of the text, and then any of the label. Some objects may lack them.

    `nan` is the text that NaN stands for.
    """
    missing, keys, count = list(wanted), dict[str, Any](), 0
    rows: list[Row] = []
    for first, lines in groups:
        for number, line in enumerate(lines, first):
            if not line.strip():
                rows.append(Row(number, line, ""))
                continue
            where = f"Line {number:,} of {source}"
            line = line.removeprefix(BOM)
            cells, values = _json_object(line, where), []
            for name in wanted:
                at = None if name in cells else position(name, list(cells), source)
                key = name if at is None else list(cells)[at]
                values.append(_json_text(cells.get(key), f"{where} has a {name} that", nan))
                if key in cells and name in missing:
                    missing.remove(name)
            if missing and count < PATIENCE:
                keys |= cells
            rows.append(Row(number, line, values[0], "".join(values[1:]), cells))
            count += 1
            if count == PATIENCE and missing:
                note(f"The first {count:,} rows of {source} have no field {missing[0]}.")
        if not missing or count >= PATIENCE:
            yield rows
            rows = []
    if missing and count:
        raise UsageError(f"{source} has no field {missing[0]}. It has: {listed(list(keys))}.")
    yield rows


def _json_object(line: str, where: str) -> dict[str, Any]:
    try:
        value = json.loads(line, parse_int=str, parse_float=str)
        if isinstance(value, dict):
            return value
        fault = "is not a JSON object"
    except (ValueError, RecursionError) as error:
        fault = f"is not valid JSON at column {getattr(error, 'colno', 1)}"
    raise TextError(
        f"{where} {fault}. JSON Lines have one object on each line. "
        "A file that is one JSON document needs a name that ends in .json."
    )


def _json_text(value: object, subject: str, nan: str) -> str:
    if isinstance(value, list | dict):
        raise TextError(f"{subject} is a list or an object. It must be a string.")
    if not isinstance(value, str):  # It is null, true, false, NaN or Infinity.
        word = json.dumps(value)
        return {"null": "", "NaN": nan}.get(word, word)
    if not value.isascii() and re.search("[\ud800-\udfff]", value):
        raise TextError(f"{subject} holds half of a surrogate pair, which is not a character.")
    return value
