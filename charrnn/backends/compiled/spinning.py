"""Waiting without sleeping. To wake a thread can take as long as a small layer's whole kernel.

A thread also sleeps when it leaves a kernel while another has Python's lock, the GIL. So each says
when it runs Python, and a kernel spins for a moment before it returns into that. This is only
advice: no result depends on it, and every spin ends.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import register_jitable

from charrnn.system.arrays import Array

IN_PYTHON = np.zeros(1, np.int64)  # 1 while a thread is between two kernels
TRIES_FOR_PYTHON, TRIES_FOR_WORK = 300, 3000  # Each takes about half a microsecond.

if sys.platform == "win32":
    _function = ctypes.windll.kernel32.SwitchToThread
else:
    _function = ctypes.CDLL(None).sched_yield
binding.add_symbol("charrnn_yield", ctypes.cast(_function, ctypes.c_void_p).value)
_yield = types.ExternalFunction("charrnn_yield", types.void())  # to any thread that needs the core


@register_jitable(_nrt=False)
def _while_equal(word: Array, value: int, tries: int) -> None:
    while word[0] == value and (tries := tries - 1):
        _yield()


def wait_for_change(word: Array, value: int) -> None:
    _while_equal(word, value, TRIES_FOR_WORK)


def taking_turns(kernel: Any) -> Callable[..., None]:
    """The kernel, with IN_PYTHON as its first argument and its own as a tuple."""

    def entry(in_python: Array, arguments: Any) -> None:
        in_python[0] = 0
        kernel(*arguments)
        _while_equal(in_python, 1, TRIES_FOR_PYTHON)
        in_python[0] = 1

    return entry
