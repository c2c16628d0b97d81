"""Compiled kernels are kept on disk. Each has a folder inside the user's cache folder.

They stay out of the package, because pip would not remove them when it uninstalls it.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

import numba
import numpy as np
import platformdirs
from numba import config

from charrnn.engine.backends import primitives
from charrnn.engine.backends.compiled.host import PROCESSOR, TILE_NAME

KEEP_SECONDS = 30 * 86400  # since a kernel's last use
KEEP_KERNELS = 400  # One release has about 30, of some 100 kB each.
LOCK_SECONDS = 10  # A process that holds a lock for longer may have been suspended.
CHECKSUM = "files.sha256"
MACHINE_CODE = "*.nb[ic]"  # the files that Numba writes
LIBRARIES = {*sys.stdlib_module_names, "numpy", "numba", "llvmlite"}


def reached(value: Any, seen: dict[int, Any] | None = None) -> list[Any]:
    """Returns `value`, and every function, class and constant that it names, directly or not."""
    seen = {} if seen is None else seen
    if id(value) not in seen:
        seen[id(value)] = value
        for part in _parts(value):
            reached(part, seen)
    return list(seen.values())


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, dict | list | tuple):
        yield from value.values() if isinstance(value, dict) else value
    elif inspect.isfunction(value) and is_ours(value):
        names = _names(value.__code__)
        found = [value.__globals__[name] for name in names if name in value.__globals__]
        found += [cell.cell_contents for cell in value.__closure__ or ()]
        for part in found:  # This list grows, for a name such as package.module.function.
            if inspect.ismodule(part) and is_ours(part):
                inside = (vars(part)[name] for name in names if name in vars(part))
                found += [item for item in inside if not any(item is old for old in found)]
        yield from (*found, value.__defaults__, value.__kwdefaults__)


def _names(code: CodeType) -> list[str]:
    inner = (name for part in code.co_consts if inspect.iscode(part) for name in _names(part))
    return [*code.co_names, *inner]


def is_ours(value: Any) -> bool:
    module = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return (module or "builtins").split(".")[0] not in LIBRARIES


def digest(kernel: Any, signature: Any) -> str:
    """Returns a hash of everything that the kernel's machine code depends on."""
    sources = {*Path(__file__).parent.glob("*.py"), Path(primitives.__file__)}
    facts: list[Any] = [
        str(signature),
        TILE_NAME,
        PROCESSOR,
        numba.__version__,
        sys.version_info[:2],
    ]
    for value in reached(kernel):
        if isinstance(value, int | float | complex | str | bytes):
            facts.append(value)
        elif isinstance(value, np.generic | np.ndarray):
            facts.append((value.dtype.str, value.shape, value.tobytes()))
        elif (inspect.isfunction(value) or inspect.isclass(value)) and is_ours(value):
            facts.append(value.__qualname__)
            file = inspect.getfile(value)
            if file.startswith("<"):  # Generated code has the hash of its source as its name.
                facts.append(file)
            else:
                sources.add(Path(file))
    contents = sorted(source.read_bytes() for source in sources)
    return hashlib.sha256(b"".join([repr(facts).encode(), *contents])).hexdigest()[:16]


def root() -> Path:
    if config.CACHE_DIR:  # NUMBA_CACHE_DIR
        return Path(config.CACHE_DIR, "charrnn")
    return platformdirs.user_cache_path("charrnn", appauthor=False)


@contextlib.contextmanager
def directed_to(name: str) -> Iterator[None]:
    """A function that Numba is given in this block is cached in the folder of this name."""
    folder, before = root().absolute() / name, config.CACHE_DIR
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()  # Or Numba would fall back on the package's folder.
    with contextlib.suppress(OSError):
        os.utime(folder)
    config.CACHE_DIR = str(folder)
    try:
        yield
    finally:
        config.CACHE_DIR = before


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The lock only saves work. So if it cannot be had, the block runs all the same."""
    from filelock import FileLock  # It is slow to import.

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):  # A timeout is an OSError too.
            stack.enter_context(FileLock(folder / "lock", LOCK_SECONDS))
        yield


def prune() -> None:
    """Remove the kernels that have gone unused longest, such as those of earlier releases."""
    with contextlib.suppress(OSError):  # Another process may be doing the same.
        ours = (path for path in root().iterdir() if re.fullmatch("[0-9a-f]{16}", path.name))
        newest_first = sorted(((path.stat().st_mtime, path) for path in ours), reverse=True)
        for place, (used, path) in enumerate(newest_first):
            if place >= KEEP_KERNELS or time.time() - used > KEEP_SECONDS:
                shutil.rmtree(path, ignore_errors=True)


def is_intact(folder: Path) -> bool:
    """Whether a kernel's files match their checksum. Numba would run damaged machine code."""
    return (folder / CHECKSUM).exists() and (folder / CHECKSUM).read_bytes() == _checksum(folder)


def discard(folder: Path) -> None:
    for path in folder.glob(MACHINE_CODE):
        path.unlink(missing_ok=True)


def write_checksum(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Without it, the kernel is compiled again next time.
        (folder / CHECKSUM).write_bytes(_checksum(folder))


def _checksum(folder: Path) -> bytes:
    files = sorted(folder.glob(MACHINE_CODE))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).digest()
