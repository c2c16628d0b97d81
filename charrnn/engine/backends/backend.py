"""A backend does what the network asks of the hardware. This one does it in plain NumPy.

Every array of weights, activations or gradients is allocated here, and every matrix product is
computed here or in `primitives`. So another precision or device needs only another backend.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from charrnn.system.arrays import Array, aligned_zeros

Kernel = TypeVar("Kernel", bound=Callable[..., None])
LEVELS = 1 << 16  # A dropout mask takes 16 random bits for each value.


def same(x: Array) -> Array:
    """With this rule, `each(same, (x,), (out,))` copies an array or a number into `out`."""
    return x


class Backend:
    """It runs kernels as plain Python, in float32 or float64. Other backends extend it."""

    name = "numpy"
    precision = "float32"  # in which the products are computed

    def __init__(self, dtype: DTypeLike = np.float32) -> None:
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    def compile(self, kernel: Kernel) -> Kernel:
        """Returns a runnable form of `kernel`, which is a function of loops and `primitives`."""
        return kernel

    def packed_zeros(self, *shape: int) -> Array:
        """Returns memory for `pack` to fill, for matrices of the shape (..., depth, columns)."""
        return self.zeros(*shape)

    def pack(self, weights: Array, out: Array) -> None:
        """Copy a stack of matrices into the layout that a kernel's products read."""
        out[...] = weights

    def arithmetic(self) -> AbstractContextManager[object]:
        """Set this thread's floating-point mode for one piece of work.

        Overflow is silent: callers test their results for finiteness instead.
        """
        return np.errstate(all="ignore")

    def spin(self, word: Array, value: int) -> None:
        """A backend may keep this thread awake here for a moment, while word[0] has this value."""

    def zeros(self, *shape: int) -> Array:
        return aligned_zeros(shape, self.dtype)

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        """out = a @ b, where neither is packed. `b` and `out` may be stacks of matrices."""
        np.matmul(a, b, out=out)

    def sum_rows(self, x: Array, out: Array) -> None:
        np.matmul(np.ones(x.shape[-2], x.dtype), x, out=out)  # BLAS is faster than x.sum(-2).

    def sum_squares(self, x: Array) -> float:
        return float(x @ x)

    def cross_entropy(self, logits: Array, targets: Array, scale: Array | None = None) -> Array:
        """Returns −ln softmax(logits)[target] for each row, and overwrites the logits.

        Given a scale for each row, they are left holding scale × (softmax − one-hot target), which
        is the gradient of scale × loss.
        """
        places = np.arange(len(logits)), targets
        logits -= logits.max(axis=1)[:, None]  # so that eˣ cannot overflow
        chosen = logits[places]
        totals = np.exp(logits, out=logits).sum(axis=1)
        if scale is not None:
            logits *= (scale / totals)[:, None]
            logits[places] -= scale
        return np.log(totals).astype(float) - chosen

    def dropout_mask(self, out: Array, rate: float, key: tuple[int, ...], first: int = 0) -> None:
        """Set out (..., rows, hidden) to 0 with probability `rate`, else to 1 / (1 − rate).

        A row's values depend only on `key` and on its number, which counts from `first`. So the
        masks of a batch are the same however its rows are divided among threads.
        """
        by_row = np.moveaxis(out, -2, 0)
        rows, size = len(by_row), by_row[0].size
        words = -(-size // 4)  # One 64-bit draw gives four values.
        source = np.random.PCG64(key).advance(first * words)
        noise = source.random_raw(rows * words).view(np.uint16).reshape(rows, -1)[:, :size]
        kept = noise >= min(round(rate * LEVELS), LEVELS - 1)
        np.multiply(kept.reshape(by_row.shape), out.dtype.type(1 / (1 - rate)), out=by_row)


NUMPY = Backend()


class Scratch:
    """One thread reuses these named buffers, since new ones would cost page faults at every step.

    A buffer grows to the largest shape asked of it. It holds whatever its last user left there.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._buffers: dict[str, Array] = {}

    def array(self, name: str, *shape: int, dtype: DTypeLike | None = None) -> Array:
        """Without a `dtype`, it holds the backend's floats."""
        size = math.prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers[name] = np.zeros(size, dtype) if dtype else self._backend.zeros(size)
        return self._buffers[name][:size].reshape(shape)
