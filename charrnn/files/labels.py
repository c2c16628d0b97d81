"""Labels that are in no column: a file's name, a folder's name, or the first word of a line."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from charrnn.files.decoding import as_label
from charrnn.files.lines import Lines
from charrnn.files.rows import Row
from charrnn.system.errors import TextError

SUFFIXES = r"(?<=.)(\.([a-z][a-z0-9]*|[A-Z][A-Z0-9]{1,3}))+$"  # such as .txt.gz or .TXT
FASTTEXT = "__label__"


def folder_of(path: str) -> str:
    return os.path.dirname(os.path.abspath(path))


def label_of_file(path: str) -> str:
    stem = re.sub(SUFFIXES, "", os.path.basename(path))
    return as_label(stem, "A file's name") or stem


def label_of_folder(path: str) -> str:
    return as_label(os.path.basename(folder_of(path)), "A folder's name")


def beside_the_folders(files: Sequence[str]) -> set[str]:
    """The files, such as a README, whose own folder holds the folders of several labels."""
    below = Counter[str]()
    for folder in set(map(folder_of, files)):
        while (parent := os.path.dirname(folder)) != folder:
            below[parent] += 1
            folder = parent
    return {path for path in files if below[folder_of(path)] > 1}


def label_first_rows(groups: Iterable[Lines], source: str) -> Iterator[list[Row]]:
    """After a line that has fastText's mark, a line without it has no label.

    If the first line has a tab and no such mark, a label ends at a tab, and so may hold spaces.
    """
    is_marked, is_tabbed = False, None
    for first, lines in groups:
        rows = []
        for number, raw in enumerate(lines, first):
            line = raw.strip()
            if line and is_tabbed is None:
                is_tabbed = "\t" in line and not line.startswith(FASTTEXT)
            separator = "\t" if is_tabbed and "\t" in raw else None
            label, text, *_ = *map(str.strip, raw.split(separator, 1)), "", ""
            is_marked = is_marked or label.startswith(FASTTEXT)
            if FASTTEXT in text and any(word.startswith(FASTTEXT) for word in text.split()):
                raise TextError(
                    f"Line {number:,} of {source} has a {FASTTEXT} after its first word. "
                    "An example has one label, at the start of its line."
                )
            if is_marked and not label.startswith(FASTTEXT):
                label, text = "", line
            rows.append(Row(number, raw, text, label.removeprefix(FASTTEXT)))
        yield rows
