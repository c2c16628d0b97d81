"""The files that a command writes beside its result: claimed first, so that no work is wasted."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator

from charrnn.cli import terminal
from charrnn.errors import UsageError

Save = Callable[[str | None, Callable[[], bytes]], None]


@contextlib.contextmanager
def saving(paths: Iterable[str | None], force: bool, inputs: Iterable[str]) -> Iterator[Save]:
    """Yields save(path, make_content), which does nothing for a path that is None."""
    from charrnn.outputs import claim, output_path  # Its lock is slow to import.

    wanted, read = [path for path in paths if path is not None], list(inputs)
    if len(set(map(os.path.realpath, wanted))) < len(wanted):
        raise UsageError("Two outputs have the same name. Give each its own.")
    with contextlib.ExitStack() as stack:
        outputs = {p: stack.enter_context(claim(output_path(p), force, read)) for p in wanted}
        written = {}

        def save(path: str | None, content: Callable[[], bytes]) -> None:
            if path is not None:
                outputs[path].write(content())
                written[path] = True

        yield save
    for path in written:
        terminal.note(f"Wrote {path}")
