"""Arguments of the Python API that are paths, lists, or options for reading."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from charrnn.files.decoding import as_label, clean
from charrnn.files.reading import LABELLING, Reader
from charrnn.files.sources import Inline
from charrnn.settings.options import read_settings
from charrnn.settings.recipe import READING
from charrnn.system.errors import Note, UsageError
from charrnn.system.words import flag

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
Texts = str | Iterable[str]
WeightedText = tuple[str, str, float]  # a text, its label, and how much it counts
LONGEST_PATH = 4096


def path_of(path: object) -> str:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str) or "\0" in name:
        raise UsageError(f"Expected a path, not {path!r:.60}.")
    if len(name) > LONGEST_PATH or ("\n" in name and not os.path.exists(name)):
        raise UsageError(f"{name!r:.40}... is no path. To give the text itself, use text=.")
    return name


def several(values: Any) -> list[Any]:
    """Makes a list from an argument that takes none, one, or several."""
    if hasattr(values, "__array__") and not isinstance(values, Iterable | np.generic):
        values = np.asarray(values)
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [] if values is None else [values]
    shape: tuple[int, ...] = getattr(values, "shape", ())
    if len(shape) == 2:  # A DataFrame would give its columns.
        if shape[1] != 1:
            raise UsageError(f"Give one column, as in df['text'], not a table of {shape[1]}.")
        values = np.asarray(values, object).ravel()
    return list(values)


def is_missing(value: object) -> bool:
    """Whether it is None, or what NumPy and pandas put in an empty cell."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def texts_of(values: Any) -> list[str]:
    """Clean strings, from an argument that takes none, one, or several. Some may be missing."""
    return ["" if is_missing(one) else clean(one, "A text") for one in several(values)]


def label_name(value: object) -> str:
    return "" if is_missing(value) else as_label(str(value), "A label")


def weighted_texts(
    text: Texts | None, labels: Iterable[object] | None, sample_weight: Any
) -> list[WeightedText]:
    """A row whose weight is 0 is left out."""
    texts, names = texts_of(text), list(map(label_name, several(labels)))
    weights = np.asarray(sample_weight, float)
    if not (weights.shape == (len(texts),) == (len(names),)):
        raise UsageError("sample_weight needs one number for each text and its label.")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise UsageError("sample_weight needs finite numbers, none negative and not all zero.")
    return [row for row in zip(texts, names, weights.tolist(), strict=True) if row[2]]


def labelled_sources(
    files: Paths | None,
    text: Texts | None,
    labels: Iterable[object] | None,
    options: dict[str, Any],
) -> tuple[list[str], dict[str, Any]]:
    """Returns the `sources`, and the options with any that are needed to read them.

    Texts that have `labels` become JSON Lines.
    """
    if labels is None:
        return sources(files, text), options
    of_files = "column", "field", "val_file", "test_file", *LABELLING
    clashes = [key for key in of_files if options.get(key)]
    if several(files):
        clashes.insert(0, "files")
    if clashes:
        raise UsageError(f"labels= goes with text=, and reads no file. Leave out {clashes[0]}.")
    texts, names = texts_of(text), list(map(label_name, several(labels)))
    if len(texts) != len(names):
        raise UsageError(f"There are {len(texts):,} texts, but {len(names):,} labels.")
    rows = (
        json.dumps({"text": one, "label": name}) for one, name in zip(texts, names, strict=True)
    )
    return [Inline("\n".join(rows))], options | {"field": "text", "label_column": "label"}


def sources(files: Paths | None, text: Texts | None = None) -> list[str]:
    """Returns the paths and then the strings, each in the form that a `Reader` takes."""
    return [*map(path_of, several(files)), *map(Inline, texts_of(text))]


def reader_for(
    note: Note, options: Mapping[str, Any], has_files: bool = True, **purpose: Any
) -> Reader:
    """Makes a reader with the caller's options. Refuses them if there are no files to read."""
    if unknown := options.keys() - {*READING, *LABELLING}:
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    reader = Reader(note=note, **read_settings(options) | purpose)
    given = [key for key, value in options.items() if value]
    if given and not has_files:
        raise UsageError(f"{flag(given[0])} says how to read a file, and none was given.")
    return reader
