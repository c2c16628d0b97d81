"""The backend that compiles kernels with Numba."""

import contextlib
import functools
import importlib
import os
from collections.abc import Iterator
from threading import Lock, local
from typing import Any, cast

import numpy as np

from charrnn.backends.backend import Backend, Kernel
from charrnn.backends.compiled import denormals, kernels, mixed, products, softmax, spinning
from charrnn.system.arrays import Array
from charrnn.system.errors import Note

for module in ("each", "ngram_rows", "norms", "views"):  # They teach Numba the other primitives.
    importlib.import_module(f"{__package__}.{module}")

_built: dict[Any, Any] = {}  # Machine code lasts as long as the process, whichever backend asked.
_building = Lock()
if hasattr(os, "register_at_fork"):  # Or a child could inherit the lock, and not its holder.
    os.register_at_fork(
        before=_building.acquire,
        after_in_parent=_building.release,
        after_in_child=_building.release,
    )


class CompiledBackend(Backend):
    """float32 only. A kernel is built at its first call, for the types that it is given then."""

    name = "compiled"
    _bodies = products.BODIES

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
                for body in self._bodies:
                    if body not in _built:
                        _built[body] = body.link(self._note)
                signature, turns = kernels.signature_of(arguments), spinning.TakingTurns
                _built[key] = kernels.build(key[0], signature, self._note, pipeline_class=turns)

    def packed_zeros(self, *shape: int) -> Array:
        *stack, depth, columns = shape
        return self.zeros(*stack, -(-columns // products.WIDTH), depth, products.WIDTH)

    def pack(self, weights: Array, out: Array) -> None:
        self.compile(products.pack)(weights, out)

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        spinning.IN_PYTHON[0] = 0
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
    """Its products round their operands to bfloat16. All else stays float32."""

    precision = "mixed"
    _bodies = mixed.BODIES

    def __init__(self, note: Note) -> None:
        super().__init__(note)
        self._thread = local()

    def packed_zeros(self, *shape: int) -> Array:
        *stack, depth, columns = shape
        return super().packed_zeros(*stack, -(-depth // 2), columns).view(np.uint32)

    def pack(self, weights: Array, out: Array) -> None:
        self.compile(mixed.pack)(weights, out)

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        buffers = vars(self._thread).setdefault("buffers", {})
        if out.shape not in buffers:
            buffers[out.shape] = [self.packed_zeros(2 * mixed.LARGE_PAIRS, n) for n in out.shape]
        self.compile(mixed.large_product)(a, b, out, *buffers[out.shape])
