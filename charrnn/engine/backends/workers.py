"""Work runs on a pool of threads, and BLAS is held to one thread in each."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue
from threading import Event, Thread
from typing import Any, Self, TypeVar

import numpy as np

from charrnn.engine.backends.backend import Backend
from charrnn.engine.backends.blas import PROCESS_LIMIT, thread_limit
from charrnn.system.errors import Stopped
from charrnn.system.limits import IN_BROWSER

Item = TypeVar("Item")
Answer = TypeVar("Answer")

POLL_SECONDS = 0.1


def divide(total: int, parts: int, first: int = 0) -> list[slice]:
    """Cut `total` items, numbered from `first`, into at most `parts` slices of near-equal size."""
    parts = max(1, min(parts, total))
    cuts = [first + total * part // parts for part in range(parts + 1)]
    return [slice(start, stop) for start, stop in itertools.pairwise(cuts)]


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    """Hold BLAS to one thread, for work that runs on the caller's thread and not in a pool."""
    PROCESS_LIMIT.enter()
    try:
        with thread_limit(), np.errstate(all="ignore"):
            yield
    finally:
        PROCESS_LIMIT.leave()


class _Mailbox:
    """This queue has one writer and one reader. The reader spins for a moment before it sleeps."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._queue = backend, SimpleQueue[Any]()
        self._sent, self._taken = np.zeros(1, np.int64), 0

    def put(self, item: object) -> None:
        self._queue.put(item)
        self._sent[0] += 1

    def get(self) -> Any:
        if self._queue.empty():
            self._backend.spin(self._sent, self._taken)
        self._taken += 1
        return self._queue.get()


def _serve(tasks: _Mailbox) -> None:
    while task := tasks.get():
        work, answers = task
        try:
            answers.put((work(), None))
        except BaseException as error:
            answers.put((None, error))


class Workers:
    """A pool of threads for one backend. Inside `with`, BLAS starts no threads of its own."""

    def __init__(self, backend: Backend, count: int, stop: Event | None = None) -> None:
        self.backend, self.count = backend, count
        self.stop = stop or Event()
        self._closed, self._helpers = False, list[_Mailbox]()

    def __enter__(self) -> Self:
        PROCESS_LIMIT.enter()
        self._pool = ThreadPoolExecutor(self.count, "charrnn")
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed = True
        for tasks in self._helpers:
            tasks.put(None)
        self._pool.shutdown(wait=False, cancel_futures=True)
        PROCESS_LIMIT.leave()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Give BLAS its threads back, while a caller has control."""
        PROCESS_LIMIT.leave()
        try:
            yield
        finally:
            PROCESS_LIMIT.enter()

    def _run(self, work: Callable[[Item], Answer], item: Item) -> Answer:
        with thread_limit(), self.backend.arithmetic():
            return work(item)

    def abandoned(self) -> bool:
        """Whether nobody waits for results any more. Long work should ask now and then."""
        return self._closed or self.stop.is_set()

    def map(self, work: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
        """Run `work` on every item at once, while this thread watches `stop`.

        However long the work takes, it may be abandoned, so it must change nothing lasting.
        """
        if IN_BROWSER:
            return self.map_to_the_end(work, items)
        futures = [self._pool.submit(self._run, work, item) for item in items]
        results: list[Answer] = []
        while len(results) < len(futures):
            with contextlib.suppress(TimeoutError):
                results.append(futures[len(results)].result(POLL_SECONDS))
            if self.stop.is_set():
                raise Stopped
        return results

    def map_to_the_end(self, work: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
        """Run brief work that must not be left half done on every item. This thread joins in."""
        if IN_BROWSER:
            return [self._run(work, item) for item in items]
        first, *others = items
        while len(self._helpers) < len(others):
            self._helpers.append(_Mailbox(self.backend))
            Thread(target=_serve, args=self._helpers[-1:], name="charrnn", daemon=True).start()
        answers = [_Mailbox(self.backend) for _ in others]
        for tasks, item, answer in zip(self._helpers, others, answers, strict=False):
            tasks.put((partial(self._run, work, item), answer))
        results = [self._run(work, first)]
        for result, error in [answer.get() for answer in answers]:
            if error:
                raise error
            results.append(result)
        return results
