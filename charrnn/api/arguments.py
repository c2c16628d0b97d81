"""Checks on a caller's arguments, and the work that several methods share."""

import numbers
import os
from collections.abc import Callable, Iterable
from typing import Any

from charrnn.backends.choice import backend_for, load_backend
from charrnn.backends.workers import Workers, usable_cores
from charrnn.errors import UsageError
from charrnn.model.config import ModelConfig
from charrnn.text.reading import Inline
from charrnn.training.recipe import read_setting

PathLike = str | os.PathLike[str]
MOST = 10**12
LONGEST_PATH = 4096


def whole(name: str, value: object, low: int, high: int = MOST) -> int:
    if not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise UsageError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}.")
    return int(value)


def path_of(path: object) -> str:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str) or "\0" in name:
        raise UsageError(f"Expected a path, not {path!r:.60}.")
    if len(name) > LONGEST_PATH or ("\n" in name and not os.path.exists(name)):
        raise UsageError(f"{name!r:.40}... is no path. To give the text itself, use text=.")
    return name


def several(values: Any) -> list[Any]:
    """An argument that takes none, one, or a list."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [] if values is None else [values]
    return list(values)


def sources(files: PathLike | Iterable[PathLike], text: str | Iterable[str] | None) -> list[str]:
    """Paths, then strings, each in the form that a `Reader` takes."""
    return [*map(path_of, several(files)), *map(Inline, several(text))]


def workers_for(
    config: ModelConfig,
    characters: float,
    rows: int,
    backend: str,
    threads: int | None,
    note: Callable[[str], None],
) -> Workers:
    """For reading or writing this many characters, `rows` of them at a time."""
    # The wider the batch, the less NumPy lags: at 1,024 rows, compiling saves a fifth as much.
    work = config.count() * characters / (1 + rows / 256)
    time_steps = characters / rows * config.layers
    name = backend_for(read_setting("backend", backend), work, time_steps)
    count = len(usable_cores()) if threads is None else read_setting("threads", threads)
    return Workers(load_backend(name, note), count)
