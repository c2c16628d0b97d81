"""Arguments of the Python API that are paths, lists, or options for reading."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from charrnn.settings.options import read_settings
from charrnn.settings.recipe import LABELLING, READING
from charrnn.system.errors import Note, UsageError
from charrnn.system.words import flag
from charrnn.text.reading import Reader
from charrnn.text.sources import Inline

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
Texts = str | Iterable[str]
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
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [] if values is None else [values]
    return list(values)


def sources(files: Paths | None, text: Texts | None = None) -> list[str]:
    """Returns the paths and then the strings, each in the form that a `Reader` takes."""
    return [*map(path_of, several(files)), *map(Inline, several(text))]


def reader_for(
    note: Note, options: Mapping[str, Any], has_files: bool = True, **purpose: Any
) -> Reader:
    """Makes a reader with the caller's options. Refuses them if there are no files to read."""
    if unknown := options.keys() - {*READING, *LABELLING}:
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    reader = Reader(note=note, **read_settings(options) | purpose)
    if not has_files and (given := [key for key, value in options.items() if value]):
        raise UsageError(f"{flag(given[0])} says how to read a file, and none was given.")
    return reader
