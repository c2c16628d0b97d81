"""A pool of threads, with BLAS held to one thread in each."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from threading import Event, RLock
from typing import Self, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from charrnn.backends.backend import Backend
from charrnn.system.errors import Stopped

Item = TypeVar("Item")
Result = TypeVar("Result")

POLL_SECONDS = 0.1


def split(total: int, parts: int, first: int = 0) -> list[slice]:
    """`total` items from `first`, cut as evenly as they can be into at most `parts` slices."""
    parts = max(1, min(parts, total))
    cuts = [first + total * part // parts for part in range(parts + 1)]
    return [slice(start, stop) for start, stop in itertools.pairwise(cuts)]


class _OneBlasThread:
    """The limit is for the whole process, so the first to come sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._users = RLock(), 0

    @functools.cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController()

    def enter(self) -> None:
        with self._lock:
            if not self._users:
                self._limits = self._controller.limit(limits=1, user_api="blas")
            self._users += 1

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limits.restore_original_limits()


_BLAS = _OneBlasThread()


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    """For work on the caller's thread. On small products, BLAS's own threads are slower."""
    _BLAS.enter()
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _BLAS.leave()


class Workers:
    """A pool of threads for one backend. Inside `with`, BLAS starts no threads of its own."""

    def __init__(self, backend: Backend, count: int, stop: Event | None = None) -> None:
        self.backend, self.count = backend, count
        self.stop = stop or Event()
        self._closed = False

    def __enter__(self) -> Self:
        _BLAS.enter()
        self._pool = ThreadPoolExecutor(self.count, "charrnn")
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed = True
        self._pool.shutdown(wait=False, cancel_futures=True)
        _BLAS.leave()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Gives BLAS its threads back, while a caller has control."""
        _BLAS.leave()
        try:
            yield
        finally:
            _BLAS.enter()

    def _run(self, work: Callable[[Item], Result], item: Item) -> Result:
        with self.backend.arithmetic():
            return work(item)

    def abandoned(self) -> bool:
        """Whether nobody waits for results any more. Long work should ask now and then."""
        return self._closed or self.stop.is_set()

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`work` on every item at once, while this thread watches `stop`.

        However long the work takes, it may be abandoned, so it must change nothing lasting.
        """
        futures = [self._pool.submit(self._run, work, item) for item in items]
        results: list[Result] = []
        while len(results) < len(futures):
            with contextlib.suppress(TimeoutError):
                results.append(futures[len(results)].result(POLL_SECONDS))
            if self.stop.is_set():
                raise Stopped
        return results

    def complete(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """As `map`, for brief work that must not be left half done. This thread joins in."""
        first, *others = items
        futures = [self._pool.submit(self._run, work, item) for item in others]
        return [self._run(work, first), *(future.result() for future in futures)]
