"""The files and texts that a caller names, to read or to write."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from charrnn.settings.options import LABELLING, READING, read_settings
from charrnn.system.errors import UsageError
from charrnn.system.outputs import Output, claim
from charrnn.text.reading import Reader, ignore
from charrnn.text.sources import Inline, expand

Result = TypeVar("Result")
PathLike = str | os.PathLike[str]
Note = Callable[[str], None]  # called with each warning
LONGEST_PATH = 4096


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


def sources(
    files: PathLike | Iterable[PathLike] | None, text: str | Iterable[str] | None
) -> list[str]:
    """Paths, then strings, each in the form that a `Reader` takes."""
    return [*map(path_of, several(files)), *map(Inline, several(text))]


def require_files(paths: Sequence[str], options: Mapping[str, Any]) -> None:
    """For a command to report a missing text before it looks for a model."""
    expand(paths, options.get("include", ()))


def reader_for(note: Note, options: Mapping[str, Any], keeps: bool = False) -> Reader:
    """From the options for reading that a caller gave."""
    if unknown := options.keys() - {*READING, *LABELLING}:
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    return Reader(note=note, keeps=keeps, **read_settings(options))


@dataclass(frozen=True)
class Outputs(Generic[Result]):
    """Files to make from a result: for each, its path and a function for its content."""

    files: Sequence[tuple[str, Callable[[Result], bytes]]] = ()
    force: bool = False
    note: Note = ignore

    @contextlib.contextmanager
    def claimed(self, inputs: Iterable[object]) -> Iterator[Callable[[Result], Result]]:
        """Locks the paths, so that no work is wasted on a bad one. Yields the function to save."""
        if len({Output(Path(path)).target for path, _ in self.files}) < len(self.files):
            raise UsageError("Two outputs have the same name. Give each its own.")
        read, written = [str(path) for path in inputs if path], {}
        with contextlib.ExitStack() as stack:
            outputs = [stack.enter_context(claim(path, self.force, read)) for path, _ in self.files]

            def save(result: Result) -> Result:
                for output, (path, content) in zip(outputs, self.files, strict=True):
                    output.write(content(result))
                    written[path] = True
                return result

            yield save
        for path in written:
            self.note(f"Wrote {path}")
