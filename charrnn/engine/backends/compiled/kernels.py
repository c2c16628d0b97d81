"""This file hands a function, and all that it calls, to Numba."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload

from charrnn.engine.backends import primitives, truncation, votes
from charrnn.engine.backends.compiled import cache
from charrnn.system.errors import Note

# Kernels allocate nothing, so they can do without Numba's reference counts (_nrt).
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

COMPILING = "Compiling for this processor. That takes 5 to 20 seconds, and is kept for later."
COMPILING_AGAIN = (
    "Compiling for this processor, as every run must: the cache folder cannot be written. "
    "Set NUMBA_CACHE_DIR to one that can."
)


def build(kernel: Any, signature: tuple[Any, ...], note: Note, **more: Any) -> Any:
    """Compile `kernel` for arguments of these types, or load it from the cache if it is there.

    `more` has further options for Numba.
    """
    _allow_calls_from(kernel)
    digest = cache.digest(kernel, signature)
    jit = functools.partial(numba.njit, _renamed(kernel, digest), nogil=True, **OPTIONS, **more)
    try:
        with cache.directed_to(digest):
            dispatcher = jit(cache=True)
        folder = Path(dispatcher.stats.cache_path)
        if not (cache.is_intact(folder) and _load(dispatcher, signature)):
            _compile(dispatcher, signature, folder, note)
    except (RuntimeError, OSError):  # The folder cannot be written, or the disk is full.
        note(COMPILING_AGAIN)
        dispatcher = jit()
        dispatcher.compile(signature)
    dispatcher.disable_compile()  # From here on, a wrong dtype is a TypeError.
    return dispatcher


def _load(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """Numba's public way to load first imports its whole compiler, which takes half a second."""
    # Another release of Numba may lack this way. On Windows, a file may be busy.
    with global_compiler_lock, contextlib.suppress(AttributeError, OSError):
        if found := dispatcher._cache._load_overload(signature, dispatcher.targetctx):
            dispatcher.add_overload(found)
    return bool(dispatcher.overloads)


def _compile(dispatcher: Any, signature: tuple[Any, ...], folder: Path, note: Note) -> None:
    """If another process is compiling this kernel, it waits for that one, and loads the result."""
    with cache.locked(folder):
        is_intact = cache.is_intact(folder)
        if not is_intact:
            note(COMPILING)
            cache.discard(folder)
        dispatcher.compile(signature)
        if not is_intact or dispatcher.stats.cache_misses:
            cache.write_checksum(folder)
            cache.prune()


def body_of(function: Any) -> Callable[[Any], None]:
    """With this decorator, `function` has the decorated function's body in compiled code."""

    def register(body: Any) -> None:
        _allow_calls_from(body)
        overload(function, jit_options=OPTIONS, strict=False)(lambda *_: body)

    return register


def _allow_calls_from(caller: Any) -> None:
    """Numba refuses a call of a plain Python function, unless it has been told of that function."""
    for value in cache.reached(caller)[1:]:
        if inspect.isfunction(value) and cache.is_ours(value):
            _allow(value)


@functools.cache
def _allow(function: Any) -> None:
    if inspect.getmodule(function) not in (primitives, truncation, votes):  # See `body_of`.
        body = _renamed(function, cache.digest(function, ())) if function.__closure__ else function
        body_of(function)(body)


def _renamed(function: Any, digest: str) -> Any:
    """Numba links machine code by __qualname__, so closures over two cells need two names."""
    copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    copy.__qualname__ = f"{function.__name__}_{digest}"
    return copy


def signature_of(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """One kernel serves every layout of array; the primitives check strides as they run.

    Numba does not convert the members of a named tuple, so those must always be contiguous.
    """
    kinds = map(numba.typeof, arguments)
    return tuple(kind.copy(layout="A") if isinstance(kind, types.Array) else kind for kind in kinds)
