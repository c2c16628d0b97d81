"""Hands a function, and all that it calls, to Numba, and guards the cache on disk."""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba import types
from numba.extending import register_jitable

from charrnn.backends import primitives
from charrnn.backends.compiled.host import TILE

# Kernels allocate nothing, so they can do without Numba's reference counts (_nrt).
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def build(kernel: Any, signature: tuple[Any, ...], on_compile: Callable[[], None]) -> Any:
    """Machine code for `kernel` on arguments of these types, from the cache if it is there."""
    called = _called_by(kernel)
    for function in called:
        _allow(function)

    # Numba names its files after __qualname__ and notices no edit in another file, so closures
    # over two cells, or two versions of one, would otherwise be handed each other's code.
    entry: Any = FunctionType(kernel.__code__, kernel.__globals__, closure=kernel.__closure__)
    entry.__qualname__ = f"{kernel.__name__}_{_digest([kernel, *called], signature)}"
    try:
        dispatcher = numba.njit(nogil=True, cache=True, **OPTIONS)(entry)
        checksum = _Checksum(Path(dispatcher.stats.cache_path), entry.__qualname__)
        if not (intact := checksum.is_intact()):
            on_compile()
            checksum.discard()
        dispatcher.compile(signature)
        if not intact or dispatcher.stats.cache_misses:
            checksum.renew()
    except (RuntimeError, OSError):  # No folder can be written, or the disk is full.
        on_compile()
        dispatcher = numba.njit(nogil=True, **OPTIONS)(entry)
        dispatcher.compile(signature)
    dispatcher.disable_compile()  # From here on, a wrong dtype is a TypeError.
    return dispatcher


def _called_by(function: Any) -> list[Any]:
    """The Python functions that `function` names, directly or not, short of the primitives."""
    scope = inspect.getclosurevars(function)
    found = []
    for value in (*scope.nonlocals.values(), *scope.globals.values()):
        if inspect.isfunction(value) and value.__module__ != primitives.__name__:
            found += [value, *_called_by(value)]
    return found


@functools.cache
def _allow(function: Any) -> None:
    register_jitable(**OPTIONS)(function)


def signature_of(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """One kernel serves every layout of array; the primitives check strides as they run."""
    kinds = map(numba.typeof, arguments)
    return tuple(kind.copy(layout="A") if isinstance(kind, types.Array) else kind for kind in kinds)


def _digest(functions: list[Any], signature: Any) -> str:
    sources = {Path(inspect.getfile(function)) for function in functions}
    sources.update(Path(__file__).parent.glob("*.py"))
    names = [(function.__module__, function.__qualname__) for function in functions]
    digest = hashlib.sha256(repr((names, str(signature), TILE, numba.__version__)).encode())
    for source in sorted(sources):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


class _Checksum:
    """A checksum beside a kernel's cache files. Numba itself would run damaged machine code."""

    def __init__(self, folder: Path, name: str) -> None:
        self._path = folder / f"{name}.sha256"
        self._pattern = f"*.{name}-*.nb[ic]"

    def _files(self) -> list[Path]:
        return sorted(self._path.parent.glob(self._pattern))

    def _computed(self) -> bytes:
        return hashlib.sha256(b"".join(path.read_bytes() for path in self._files())).digest()

    def is_intact(self) -> bool:
        return self._path.exists() and self._path.read_bytes() == self._computed()

    def discard(self) -> None:
        for path in self._files():
            path.unlink(missing_ok=True)

    def renew(self) -> None:
        with contextlib.suppress(OSError):  # Without it, the kernel is compiled again next time.
            self._path.write_bytes(self._computed())
