"""NumPy's BLAS is held to one thread. On small products, its own threads are slower than ours.

OpenBLAS usually has one limit for the whole process. MKL, and OpenBLAS built on OpenMP, have one
for each thread. Apple's Accelerate has none that can be set.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

from charrnn.system.limits import IN_BROWSER

if not IN_BROWSER:
    import threadpoolctl

Limits = list[tuple[Any, int]]  # Each pair is a library and its number of threads.


@functools.cache
def _libraries() -> tuple[list[Any], list[Any]]:
    """Returns the libraries that have a limit for the process, and those with one per thread."""
    if IN_BROWSER:
        return [], []
    found = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
    local = [
        library
        for library in found
        if library.internal_api == "mkl"
        or (library.internal_api, getattr(library, "threading_layer", "")) == ("openblas", "openmp")
    ]
    return [library for library in found if library not in local], local


def _swap(limits: Limits) -> Limits:
    """Set these limits, and return those that they replace."""
    before = [(library, library.num_threads) for library, _ in limits]
    for library, threads in limits:
        # threadpoolctl ignores every thread but the first to set a limit, until this is called.
        threadpoolctl.OpenBLASController.clear_controlling_thread(force=True)
        library.set_num_threads(threads)
        threadpoolctl.OpenBLASController.clear_controlling_thread(force=True)
    return before


class _ProcessLimit:
    """The first user to enter sets it, and the last to leave lifts it, on whichever threads."""

    def __init__(self) -> None:
        self._lock, self._users, self._before = threading.RLock(), 0, Limits()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=lambda: self._lock.acquire(),
                after_in_parent=lambda: self._lock.release(),
                after_in_child=self._forget_users,
            )

    def enter(self) -> None:
        with self._lock:
            if not self._users:
                self._before = _swap([(library, 1) for library in _libraries()[0]])
            self._users += 1

    def leave(self) -> None:
        with self._lock:
            if self._users == 1:
                _swap(self._before)
            self._users = max(0, self._users - 1)

    def _forget_users(self) -> None:
        """A forked child has none of the threads that were using BLAS."""
        self._lock, self._users = threading.RLock(), min(1, self._users)
        self.leave()


PROCESS_LIMIT = _ProcessLimit()


@contextlib.contextmanager
def thread_limit() -> Iterator[None]:
    before = _swap([(library, 1) for library in _libraries()[1]])
    try:
        yield
    finally:
        _swap(before)
