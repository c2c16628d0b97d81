"""The size that a workbook will have in memory, found before it is opened.

A sheet is held as a rectangle, so one far-off cell makes it huge. A file can also store a text once
for a million cells. An .xls file is not measured: its sheets end at 65,536 rows of 256 cells.
"""

import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple

from charrnn.system.errors import TextError
from charrnn.system.limits import require_memory

MAX_CELLS = 20_000_000  # from A1 to the last row and column with a value, in all sheets together
MAX_BYTES = 1_000_000_000  # of the unpacked file, and of the text of its cells
CELL_BYTES = 64  # in memory

# In .xlsx, these find a cell with a value, the number of a cell's shared text, and such a text.
_FILLED = re.compile(rb'c(?: [^>]*)? r="([A-Z]{1,3})(\d+)"[^>/]*>(?!</)')
_SHARED = re.compile(rb' t="s"[^>]*>\s*<(?:\w+:)?v>(\d+)<')
_SHARED_TEXT = re.compile(rb"(?s)<((?:\w+:)?si)(?: ?/>|>.*?</\1>)")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class Size(NamedTuple):
    cells: int
    text: int


def require_small_workbook(path: str) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
        unpacked = sum(part.file_size for part in parts)
        _require(Size(0, unpacked), path)
        is_ods = "content.xml" in archive.namelist()
        cells, text = 0, 0
        for sheet in _ods_sizes(archive) if is_ods else _xlsx_sizes(archive):
            cells, text = cells + sheet.cells, text + sheet.text
            _require(Size(cells, text), path)


def too_large(path: str) -> TextError:
    return TextError(
        f"{path} is over the limit for a workbook: {MAX_BYTES / 1e9:g} GB unpacked, and "
        f"{MAX_CELLS:,} cells, with the empty ones. Delete any far-off cell, or save it as CSV."
    )


def _require(size: Size, path: str) -> None:
    if size.cells > MAX_CELLS or size.text > MAX_BYTES:
        raise too_large(path)
    require_memory(CELL_BYTES * size.cells + 2 * size.text, path, "Save its sheet as CSV.")


def _xlsx_sizes(archive: zipfile.ZipFile) -> Iterator[Size]:
    """Patterns are several times as fast here as a parser of XML."""
    lengths = list[int]()
    for name in archive.namelist():
        if name.lower().endswith("sharedstrings.xml"):
            texts = _SHARED_TEXT.finditer(archive.read(name))
            lengths = [text.end() - text.start() for text in texts]
    for name in archive.namelist():
        if re.search(r"worksheets/[^/]*\.xml$", name):
            xml, columns, height = archive.read(name), set[bytes](), 0
            for cell in _FILLED.finditer(xml):
                columns.add(cell[1])
                height = max(height, int(cell[2]))
            numbers = (int(cell[1]) for cell in _SHARED.finditer(xml))
            text = sum(lengths[number] for number in numbers if number < len(lengths))
            yield Size(height * max(map(_column_number, columns), default=0), text)


def _column_number(letters: bytes) -> int:
    """A is 1, Z is 26, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _ods_sizes(archive: zipfile.ZipFile) -> Iterator[Size]:
    """A row or a cell says how many times it is repeated."""
    from xml.etree import ElementTree  # It is slow to import.

    rows = height = width = text = 0
    with archive.open("content.xml") as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag == _TABLE + "table-row":
                times = int(element.get(_TABLE + "number-rows-repeated", 1))
                rows, column = rows + times, 0
                for cell in element:
                    copies = int(cell.get(_TABLE + "number-columns-repeated", 1))
                    column += copies
                    if len(cell) or any(key.endswith("value-type") for key in cell.attrib):
                        height, width = rows, max(width, column)
                        text += times * copies * sum(map(len, cell.itertext()))
                element.clear()
            elif element.tag == _TABLE + "table":
                yield Size(height * width, text)
                rows = height = width = text = 0
