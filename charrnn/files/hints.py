"""Likely mistakes in how a file is being read. Each gets a note, and nothing is guessed."""

import contextlib
import csv
import json
import re
import unicodedata
from collections.abc import Collection, Iterator

from charrnn.files.headers import DELIMITERS
from charrnn.files.labels import FASTTEXT
from charrnn.files.lines import GUTENBERG
from charrnn.files.suffixes import has_suffix
from charrnn.system.errors import Note

SAMPLE, SAMPLE_LINES = 30_000, 200  # Only this many characters and lines are looked at.
SHORT_LINE, SHORT_WORDS = 55, 3  # An item of a list has at most this many characters and words.


def likely_mistakes(source: str, start: str, learns_prose: bool) -> Iterator[tuple[str, str, str]]:
    """Yields each option that may have been forgotten, what suggests it, and some advice.

    `start` is the start of the file. `learns_prose` says that a list of examples would be
    learned as running text.
    """
    lines = re.split(r"\r\n?|\n", start[:SAMPLE])[:-1][:SAMPLE_LINES]
    filled = [line for line in lines if line.strip()]
    if GUTENBERG.search("\n".join(lines)):
        yield "gutenberg", "is from Project Gutenberg", "--gutenberg leaves its licence out."
    if start.lstrip().startswith(FASTTEXT):
        yield "label_first", "has fastText's labels", "To train or measure, add --label-first."
    elif has_suffix(source, ".json"):
        yield "field", "looks like JSON", "To read one of its fields or arrays, use --field."
    elif _is_json_object(start.lstrip()[:SAMPLE].partition("\n")[0]):
        yield "field", "looks like JSON Lines", "To read one of its fields, use --field."
    elif has_suffix(source, ".csv", ".tsv") or _is_table(lines):
        yield "column", "looks like a table", "To read one of its columns, use --column."
    elif learns_prose and len(filled) >= max(10, 0.9 * len(lines)):
        short = sum(len(line) <= SHORT_LINE and len(line.split()) <= SHORT_WORDS for line in filled)
        if short >= 0.9 * len(filled):
            yield "lines", "looks like a list", "To learn each line apart, add --lines."


def warn_of_odd_labels(labels: Collection[str], note: Note) -> None:
    """Names the first two labels that are nearly the same, and the first that lists others."""
    seen: dict[str, str] = {}
    for label in labels:
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".,;:")
        twin = seen.setdefault(plain, label)
        if twin != label:
            note(f"Warning: {twin} and {label} are two labels. If they are one, spell them alike.")
            break
    for label in labels:
        parts = [part.strip() for part in re.split("[|,;]", label)]
        if len(parts) > 1 and any(part in labels for part in parts):
            note(
                f"Warning: {label} is one label, since an example has only one. For several, train "
                "a model for each, with a column that says yes or no."
            )
            break


def _is_json_object(line: str) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        return isinstance(json.loads(line), dict)
    return False


def _is_table(lines: list[str]) -> bool:
    """In a table, nearly all rows are as wide as the first, where no space follows a delimiter."""
    for delimiter in DELIMITERS:
        with contextlib.suppress(csv.Error):
            rows = [cells for cells in csv.reader(lines, delimiter=delimiter) if cells]
            if len(rows) >= 4 and len(rows[0]) > 1 and all(map(str.strip, rows[0][1:])):
                even = sum(len(cells) == len(rows[0]) for cells in rows) >= 0.9 * (len(rows) - 1)
                if even and (delimiter == "\t" or not rows[0][1].startswith(" ")):
                    return True
    return False
