"""The array type, and memory laid out for vector code."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(shape)


class Scratch:
    """Named buffers that one thread uses again and again, sparing it the page faults of new ones.

    A buffer grows to the largest shape asked of it. It holds whatever its last user left there.
    """

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype = dtype
        self._buffers: dict[str, Array] = {}

    def array(self, name: str, *shape: int) -> Array:
        size = math.prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers[name] = aligned_zeros((size,), self._dtype)
        return self._buffers[name][:size].reshape(shape)
