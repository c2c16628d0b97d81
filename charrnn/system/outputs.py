"""Output files that appear whole or not at all, and that only one process writes."""

import contextlib
import errno
import itertools
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from charrnn.system.errors import Note, ResourceError, UsageError, ignore, reason
from charrnn.system.limits import IN_BROWSER

if TYPE_CHECKING:
    from filelock import BaseFileLock

READER_SECONDS = 5.0  # A save waits this long at most for another program to close the file.


class Output:
    """A path that this process has claimed."""

    def __init__(self, path: Path, shown_as: Path | None = None) -> None:
        self.path = shown_as or path
        with _explained(path):
            self.target = Path(os.path.realpath(path))  # Write through a link, not over it.
        self._partial = self._hidden("partial")

    def _hidden(self, suffix: str) -> Path:
        return self.target.parent / f".{self.target.name}.{suffix}"

    def write(self, content: bytes) -> None:
        with self.opened() as file:
            file.write(content)

    @contextlib.contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        """Yields a file beside the target. If all goes well, it then takes the target's place."""
        with self._staged() as file:
            yield file
            file.flush()
            _flush_to_disk(file.fileno())
            file.close()
            self._rename()

    def _rename(self) -> None:
        deadline = time.monotonic() + READER_SECONDS
        while True:
            try:
                return os.replace(self._partial, self.target)
            except PermissionError:  # Windows refuses while a reader has the target open.
                if sys.platform != "win32" or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def require_space(self, size: int) -> None:
        """Check that `size` bytes can be written, without changing the target."""
        with self._staged() as file:
            file.write(bytes(size))

    @contextlib.contextmanager
    def _staged(self) -> Iterator[BinaryIO]:
        """Yields a hidden file beside the target, and afterwards removes it if it is left."""
        with _explained(self.path):
            try:
                self.target.parent.mkdir(parents=True, exist_ok=True)
                self._partial.unlink(missing_ok=True)  # A killed process may have left one.
                with self._partial.open("xb") as file:
                    with contextlib.suppress(OSError):  # A private file stays private.
                        shutil.copymode(self.target, self._partial)
                    yield file
            finally:
                self._partial.unlink(missing_ok=True)

    def acquire(self) -> bool:
        """Locks the path, or returns False if another run has locked it.

        The system drops the lock when its process dies, so a kill leaves no stale claim.
        """
        with _explained(self.path):
            self.target.parent.mkdir(parents=True, exist_ok=True)
            if IN_BROWSER:  # There is no other process.
                return True
            from filelock import FileLock, SoftFileLock  # It is slow to import, and rarely needed.

            try:
                return self._try(FileLock(self._hidden("lock"), timeout=0))
            except OSError as error:
                if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
                    raise
            # This file system has no locks, as on some NFS mounts. A file that names its owner
            # stands in, and is cleared if that process has died on this host.
            self._hidden("lock").unlink(missing_ok=True)
            return self._try(SoftFileLock(self._hidden("owner"), timeout=0.2))

    def _try(self, lock: "BaseFileLock") -> bool:
        try:
            lock.acquire()
        except TimeoutError:
            # The lock also times out where no file can be made. Then this raises the reason.
            tempfile.TemporaryFile(dir=self.target.parent).close()
            return False
        self._lock = lock
        return True

    def release(self) -> None:
        if IN_BROWSER:
            return
        with contextlib.suppress(OSError):  # Windows refuses, and removes it on release instead.
            os.unlink(self._lock.lock_file)
        self._lock.release()


@contextlib.contextmanager
def claim(name: str, force: bool, inputs: Iterable[object] = ()) -> Iterator[Output]:
    """Lock this path for writing. Refuses one of `inputs`, and an existing file without `force`."""
    if name.endswith(("/", os.sep)):  # Path() would drop the slash.
        raise UsageError(f"{name} is a folder. Give the output a file name.")
    path = Path(name)
    require_free([path], True, inputs)
    with _locked(path) as output:
        require_free([path], force, ())
        yield output


@contextlib.contextmanager
def claim_folder(folder: Path) -> Iterator[Path]:
    """Yields a hidden folder to fill. If all goes well, its files then move into `folder`."""
    with _locked(folder) as output:
        target = output.target
        # A folder that exists may be on a disk of its own, and no file can be renamed across two.
        staging = (target if target.exists() else target.parent) / f".{target.name}.partial"
        shutil.rmtree(staging, ignore_errors=True)  # A killed process may have left one.
        try:
            yield staging
            with _explained(folder):
                if not target.exists():
                    staging.rename(target)
                for file in [path for path in staging.rglob("*") if path.is_file()]:
                    new = target / file.relative_to(staging)
                    new.parent.mkdir(parents=True, exist_ok=True)
                    with contextlib.suppress(OSError):  # A private file stays private.
                        shutil.copymode(new, file)
                    file.replace(new)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def require_free(paths: Iterable[Path], force: bool, inputs: Iterable[object]) -> None:
    """Refuses a path that is no ordinary file, is an input or, without `force`, exists."""
    read = {_identity(str(source)) for source in inputs if source}
    for path in paths:
        with _explained(path):
            if not path.exists():
                continue
            if not path.is_file():
                raise UsageError(f"{path} is not an ordinary file. Give the output a file name.")
            if _identity(os.path.abspath(path)) in read:
                raise UsageError(f"{path} is also an input. Give the output another name.")
        if not force:
            raise ResourceError(
                f"{path} exists. Add --force to replace it, or choose another name."
            )


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[Output]:
    output = Output(path)
    if not output.acquire():
        raise ResourceError(f"Another run is writing {path}. Wait for it, or choose another name.")
    try:
        yield output
    finally:
        output.release()


def _flush_to_disk(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # There, fsync leaves the data in the drive's own cache.
        import fcntl

        with contextlib.suppress(OSError):  # Some file systems cannot do more.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _identity(name: str) -> tuple[int, int] | None:
    """What all the names of one file share. Standard input may have been redirected from one."""
    source = 0 if name == "-" else name
    if not os.path.exists(source):
        return None
    status = os.stat(source)
    return status.st_dev, status.st_ino


def is_stdout(name: str) -> bool:
    """Whether this input is the ordinary file that is being printed to, as after `>> name`."""
    with contextlib.suppress(OSError, ValueError):
        output = os.fstat(sys.stdout.fileno())
        return stat.S_ISREG(output.st_mode) and _identity(name) == (output.st_dev, output.st_ino)
    return False


@dataclass(frozen=True)
class Outputs:
    """The files to make from a result. Each has a path, and a function that gives its content."""

    files: Sequence[tuple[str, Callable[[Any], bytes]]] = ()
    force: bool = False
    note: Note = ignore

    @contextlib.contextmanager
    def claimed(self, inputs: Sequence[object]) -> Iterator[Callable[[Any], None]]:
        """Locks the paths, so that no work is wasted on a bad one. Yields the function to save."""
        if len({Output(Path(path)).target for path, _ in self.files}) < len(self.files):
            raise UsageError("Two outputs have the same name. Give each its own.")
        written = {}
        with contextlib.ExitStack() as stack:
            outputs = [
                stack.enter_context(claim(path, self.force, inputs)) for path, _ in self.files
            ]

            def save(result: Any) -> None:
                for output, (path, content) in zip(outputs, self.files, strict=True):
                    output.write(content(result))
                    written[path] = True

            yield save
        for path in written:
            self.note(f"Wrote {path}")


@contextlib.contextmanager
def claim_numbered(path: Path) -> Iterator[Output]:
    """Claims the first of name, name-2, name-3, ... that neither exists nor is being written."""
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
    """Turns a failure to write `path` into an error that names it."""
    try:
        yield
    except OSError as error:
        raise ResourceError(
            f"Cannot write {path}: {reason(error)}. Put that right, or choose another name."
        ) from error
