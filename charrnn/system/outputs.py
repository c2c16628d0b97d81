"""Output files that appear whole or not at all, and that only one process writes."""

import contextlib
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from charrnn.system.errors import ResourceError, UsageError, reason


class Output:
    """A path that this process has claimed."""

    def __init__(self, path: Path) -> None:
        from filelock import FileLock  # Slow to import, and most commands write no file.

        self.path = path
        self._target = Path(os.path.realpath(path))  # Write through a link, not over it.
        self._partial = self._target.with_name(f".{self._target.name}.partial")
        self._lock = FileLock(self._target.with_name(f".{self._target.name}.lock"), timeout=0)

    def write(self, content: bytes) -> None:
        """Write beside the target, flush to the disk, then rename over it."""
        with self._staged(content):
            os.replace(self._partial, self._target)

    def require_space(self, size: int) -> None:
        """Check that `size` bytes can be written, without changing the target."""
        with self._staged(bytes(size)):
            pass

    @contextlib.contextmanager
    def _staged(self, content: bytes) -> Iterator[None]:
        with _explained(self.path):
            try:
                self._partial.unlink(missing_ok=True)  # A killed process may have left one.
                with self._partial.open("xb") as file:
                    with contextlib.suppress(OSError):  # A private file stays private.
                        shutil.copymode(self._target, self._partial)
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                yield
            finally:
                self._partial.unlink(missing_ok=True)

    def acquire(self) -> bool:
        """The system drops the lock when its process dies, so a kill leaves no stale claim."""
        with _explained(self.path):
            self._target.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except TimeoutError:
                # The lock also times out where no file can be made. Then this raises the reason.
                tempfile.TemporaryFile(dir=self._target.parent).close()
                return False
        return True

    def release(self) -> None:
        with contextlib.suppress(OSError):  # Windows refuses, and removes it on release instead.
            os.unlink(self._lock.lock_file)
        self._lock.release()


@contextlib.contextmanager
def claim(name: str, force: bool, inputs: Iterable[str] = ()) -> Iterator[Output]:
    """Lock this path for writing. Refuses one of `inputs`, and an existing file without `force`."""
    if name.endswith(("/", os.sep)):  # Path() would drop the slash.
        raise UsageError(f"{name} is a folder. Give the output a file name.")
    path = Path(name)
    with _explained(path):
        if path.exists():
            if not path.is_file():
                raise UsageError(f"{path} is not an ordinary file. Give the output a file name.")
            if any(_is_read_as(path, source) for source in inputs):
                raise UsageError(f"{path} is also an input. Give the output another name.")
    output = Output(path)
    if not output.acquire():
        raise ResourceError(f"Another run is writing {path}. Wait for it, or choose another name.")
    try:
        if path.exists() and not force:
            raise ResourceError(
                f"{path} exists. Add --force to replace it, or choose another name."
            )
        yield output
    finally:
        output.release()


def _is_read_as(path: Path, name: str) -> bool:
    source = 0 if name == "-" else name  # Standard input may have been redirected from it.
    return os.path.exists(source) and os.path.samestat(path.stat(), os.stat(source))


@contextlib.contextmanager
def claim_numbered(path: Path) -> Iterator[Output]:
    """The first of name, name-2, name-3, ... that neither exists nor is being written."""
    for number in itertools.count(1):
        output = Output(path if number == 1 else path.with_stem(f"{path.stem}-{number}"))
        if not os.path.lexists(output.path) and output.acquire():
            try:
                if not output.path.exists():  # Its last holder may have finished just now.
                    yield output
                    return
            finally:
                output.release()


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ResourceError(
            f"Cannot write {path}: {reason(error)}. Put that right, or choose another name."
        ) from error
