"""The backend that compiles kernels with Numba."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Iterator
from threading import Lock
from typing import Any, cast

import numpy as np

from charrnn.backends.backend import Backend, Kernel
from charrnn.backends.compiled import denormals, each, kernels, norms, products, tables, views  # noqa: F401
from charrnn.system.arrays import Array

# Importing each, norms, products, tables and views is what teaches Numba the primitives.

_built: dict[Any, Any] = {}  # Machine code lasts as long as the process, whichever backend asked.
_building = Lock()
if hasattr(
    os, "register_at_fork"
):  # Or a child could inherit the lock from a thread that it lacks.
    os.register_at_fork(
        before=_building.acquire,
        after_in_parent=_building.release,
        after_in_child=_building.release,
    )


class CompiledBackend(Backend):
    """float32 only. A kernel is built at its first call, for the types that it is given then."""

    name = "compiled"

    def __init__(self, on_compile: Callable[[bool], None]) -> None:
        self._announce = functools.cache(on_compile)

    def compile(self, kernel: Kernel) -> Kernel:
        def run(*arguments: Any) -> None:
            if kernel not in _built:
                self._build(kernel, arguments)
            _built[kernel](*arguments)

        return cast(Kernel, run)

    def _build(self, kernel: Any, arguments: tuple[Any, ...]) -> None:
        with _building:
            if kernel not in _built:
                start = time.perf_counter()
                if not _built:
                    _built[products.tiled_matmul_add] = products.link(self._announce)
                signature = kernels.signature_of(arguments)
                _built[kernel] = kernels.build(kernel, signature, self._announce)
                self.seconds_compiling += time.perf_counter() - start

    def packed_zeros(self, *shape: int) -> Array:
        *stack, depth, columns = shape
        return self.zeros(*stack, -(-columns // products.WIDTH), depth, products.WIDTH)

    def pack(self, weights: Array, out: Array) -> None:
        self.compile(products.pack)(weights, out)

    @contextlib.contextmanager
    def arithmetic(self) -> Iterator[None]:
        swap = self.compile(denormals.swap_flush_bits) if denormals.IS_X86 else lambda bits: None
        bits = np.array([denormals.FLUSH_BITS], np.uint32)
        swap(bits)
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            swap(bits)
