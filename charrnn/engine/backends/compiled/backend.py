"""This backend compiles kernels with Numba."""

import contextlib
import functools
import os
from collections.abc import Iterator
from threading import RLock, local
from typing import Any, cast

import numpy as np

from charrnn.engine.backends.backend import Backend, Kernel
from charrnn.engine.backends.compiled import (
    amx,
    denormals,
    kernels,
    mixed,
    ngram_rows,  # noqa: F401 (These five are imported to give Numba the other primitives.)
    norms,  # noqa: F401
    products,
    softmax,
    spinning,
    truncation,  # noqa: F401
    views,  # noqa: F401
    votes,  # noqa: F401
)
from charrnn.engine.backends.compiled.host import HAS_AMX
from charrnn.system.arrays import Array
from charrnn.system.errors import Note

_built: dict[Any, Any] = {}  # Machine code lasts as long as the process, whichever backend asked.
_building = RLock()
if hasattr(os, "register_at_fork"):  # A child must not inherit the lock while it is held.
    os.register_at_fork(
        before=_building.acquire,
        after_in_parent=_building.release,
        after_in_child=_building.release,
    )


def build_for(kernel: Any, arguments: tuple[Any, ...], note: Note) -> Any:
    """Returns the machine code of a kernel that Python calls with such arguments."""
    signature = kernels.signature_of(arguments)
    return kernels.build(kernel, signature, note, pipeline_class=spinning.SpinningCompiler)


class CompiledBackend(Backend):
    """It works in float32. A kernel is built at its first call, for the types that it is given."""

    name = "compiled"
    _links = products.LINKS

    def __init__(self, note: Note) -> None:
        super().__init__()
        self._note = functools.cache(note)  # Each note is given once.

    def compile(self, kernel: Kernel) -> Kernel:
        def run(*arguments: Any) -> None:
            key = kernel, self.precision, *map(type, arguments)  # An argument may be None.
            if key not in _built:
                self._build(key, arguments)
            _built[key](*arguments)

        return cast(Kernel, run)

    def _build(self, key: tuple[Any, ...], arguments: tuple[Any, ...]) -> None:
        with _building:
            if key not in _built:
                for link in self._links:
                    if link not in _built:
                        _built[link] = link(self._note)
                _built[key] = build_for(key[0], arguments, self._note)

    def packed_zeros(self, *shape: int) -> Array:
        *stack, depth, columns = shape
        return self.zeros(*stack, -(-columns // products.WIDTH), depth, products.WIDTH)

    def pack(self, weights: Array, out: Array) -> None:
        self.compile(products.pack)(weights, out)

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        spinning.IN_PYTHON[0] = 0  # NumPy gives up the GIL for a product, as a kernel does.
        super().matmul(a, b, out)

    def spin(self, word: Array, value: int) -> None:
        self.compile(spinning.wait_for_change)(word, value)

    def cross_entropy(self, logits: Array, targets: Array, scale: Array | None = None) -> Array:
        chosen, totals = np.empty((2, len(logits)), self.dtype)
        scale = totals[:0] if scale is None else scale
        targets = targets.astype(np.intp, copy=False)
        self.compile(softmax.cross_entropy)(logits, targets, scale, chosen, totals)
        return np.log(totals).astype(float) - chosen

    @contextlib.contextmanager
    def arithmetic(self) -> Iterator[None]:
        swap = self.compile(denormals.swap_flush_bits) if denormals.IS_X86 else lambda bits: None
        bits = np.array([denormals.FLUSH_BITS], np.uint32)
        swap(bits)
        try:
            with super().arithmetic():
                yield
        finally:
            swap(bits)


class MixedBackend(CompiledBackend):
    """Its products round their operands to 16 bits. Everything else stays in float32."""

    precision = "mixed"
    _links = mixed.LINKS

    def __init__(self, note: Note) -> None:
        super().__init__(note)
        self._thread = local()

    def packed_zeros(self, *shape: int) -> Array:
        *stack, depth, columns = shape
        return super().packed_zeros(*stack, mixed.packed_depth(depth), columns).view(np.uint32)

    def pack(self, weights: Array, out: Array) -> None:
        self.compile(mixed.pack)(weights, out)

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        if b.ndim == 2:
            b, out = b[None], out[None]
        buffers, shape = vars(self._thread).setdefault("buffers", {}), out.shape[1:]
        if shape not in buffers:
            a_panels, b_panels = (self.packed_zeros(mixed.LARGE_DEPTH, n) for n in shape)
            a_rows = a_panels.transpose(0, 2, 1)
            if HAS_AMX:  # It reads only rows that are contiguous.
                a_rows = self.zeros(*a_rows.shape).view(np.uint32)
            buffers[shape] = a_panels, a_rows, b_panels
        self.compile(mixed.large_product)(a, b, out, *buffers[shape])


def uses_amx(note: Note) -> bool:
    """The first call switches it on, if it can. Every mixed product must come after that."""
    with _building:
        if amx.Unit not in _built:
            _built[amx.Unit] = HAS_AMX and _switch_amx_on(note)
    return bool(_built[amx.Unit])


def _switch_amx_on(note: Note) -> bool:
    """It takes permission, and one product that the vector tile confirms."""
    if not amx.has_permission():
        return False
    a, b = np.random.default_rng(0).standard_normal((2, 57, 75), np.float32)  # with ragged edges
    backend, results = MixedBackend(note), np.zeros((2, 57, 57), np.float32)
    try:
        for is_on, out in enumerate(results):
            amx.IS_ON[0] = is_on
            backend.matmul(a, b.T, out)
    finally:
        amx.IS_ON[0] = results.any() and np.allclose(results[0], results[1], atol=1e-3)
    return bool(amx.IS_ON[0])


BACKENDS = {kind.precision: kind for kind in (CompiledBackend, MixedBackend)}
