"""Hands a function, and all that it calls, to Numba."""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
from numba import types
from numba.extending import overload

from charrnn.backends import primitives
from charrnn.backends.compiled import cache

# Kernels allocate nothing, so they can do without Numba's reference counts (_nrt).
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def build(
    kernel: Any, signature: tuple[Any, ...], on_compile: Callable[[bool], None], **more: Any
) -> Any:
    """Machine code for `kernel` on arguments of these types, from the cache if it is there.

    Otherwise `on_compile` is called, with whether the code will be kept. `more` is for Numba.
    """
    for value in cache.reached(kernel)[1:]:
        if inspect.isfunction(value) and cache.is_ours(value):
            _allow(value)

    digest = cache.digest(kernel, signature)
    entry = _renamed(kernel, digest)
    try:
        with cache.directed_to(digest):
            dispatcher = numba.njit(nogil=True, cache=True, **OPTIONS, **more)(entry)
        checksum = cache.Checksum(dispatcher.stats.cache_path)
        if not (intact := checksum.is_intact()):
            on_compile(True)
            checksum.discard()
        dispatcher.compile(signature)
        if not intact or dispatcher.stats.cache_misses:
            checksum.renew()
            cache.prune()
    except (RuntimeError, OSError):  # The folder cannot be written, or the disk is full.
        on_compile(False)
        dispatcher = numba.njit(nogil=True, **OPTIONS, **more)(entry)
        dispatcher.compile(signature)
    dispatcher.disable_compile()  # From here on, a wrong dtype is a TypeError.
    return dispatcher


@functools.cache
def _allow(function: Any) -> None:
    if function.__module__ != primitives.__name__:  # Those have bodies of their own.
        body = _renamed(function, cache.digest(function, ())) if function.__closure__ else function
        overload(function, jit_options=OPTIONS, strict=False)(lambda *arguments: body)


def _renamed(function: Any, digest: str) -> Any:
    """Numba links machine code by __qualname__, so closures over two cells need two names."""
    copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    copy.__qualname__ = f"{function.__name__}_{digest}"
    return copy


def signature_of(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """One kernel serves every layout of array; the primitives check strides as they run."""
    kinds = map(numba.typeof, arguments)
    return tuple(kind.copy(layout="A") if isinstance(kind, types.Array) else kind for kind in kinds)
