"""What the engine asks of a backend, and the plain NumPy one."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from charrnn.arrays import Array

Kernel = TypeVar("Kernel", bound=Callable[..., None])


class Backend(Protocol):
    name: str
    dtype: np.dtype[Any]
    seconds_compiling: float

    def compile(self, kernel: Kernel) -> Kernel:
        """A runnable form of `kernel`, a function made of loops and `primitives`."""

    def pack(self, weights: Array, reuse: Array | None = None) -> Array:
        """A stack of matrices, each in the form that `matmul` takes as its weight.

        `reuse` is an earlier result for the same shape, whose memory may be written over.
        """

    def arithmetic(self) -> AbstractContextManager[object]:
        """This thread's floating-point settings for one piece of work, put back afterwards.

        Overflow is silent: callers test their results for finiteness instead.
        """


class NumpyBackend:
    """Runs kernels as the Python functions that they are, in float32 or float64."""

    name = "numpy"
    seconds_compiling = 0.0

    def __init__(self, dtype: DTypeLike = np.float32) -> None:
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    def compile(self, kernel: Kernel) -> Kernel:
        return kernel

    def pack(self, weights: Array, reuse: Array | None = None) -> Array:
        return np.ascontiguousarray(weights)

    def arithmetic(self) -> AbstractContextManager[object]:
        return np.errstate(all="ignore")
