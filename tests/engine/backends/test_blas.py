"""BLAS is held to one thread during a call, whichever thread makes it, and is then put back."""

import multiprocessing
import os
import threading
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_limits

import charrnn
from charrnn.engine.backends import blas
from charrnn.engine.backends.backend import NUMPY
from charrnn.engine.backends.workers import Workers, single_threaded
from tests.support import SMALL


def limits():
    return {library.num_threads for library in blas._libraries()[0]}


@pytest.fixture
def two_threads():
    with threadpool_limits(2, "blas"):
        if limits() != {2}:
            pytest.skip("this BLAS has no limit for the process")
        yield


def test_every_run_in_a_process_holds_blas_to_one_thread(two_threads, story):
    seen = []
    for _ in range(2):
        model = charrnn.train(
            text=story, steps=2, on_progress=lambda _: seen.append(limits()), **SMALL
        )
        model.score("abc")
        assert limits() == {2}
    assert seen == [{1}] * 6


def test_calls_that_overlap_put_the_limit_back(two_threads):
    entered, leave, done = threading.Event(), threading.Event(), threading.Event()

    def first():
        with single_threaded():
            entered.set()
            leave.wait(20)
        done.set()
        leave.clear()
        entered.wait(20)

    thread = threading.Thread(target=first)
    thread.start()
    entered.wait(20)
    entered.clear()
    with single_threaded():
        leave.set()
        done.wait(20)
        assert limits() == {1}
    assert limits() == {2}  # The thread that set the limit is still alive here.
    entered.set()
    thread.join()


def test_a_limit_for_each_thread_is_set_in_every_worker(monkeypatch):
    class PerThread(threading.local):
        num_threads = 8

        def set_num_threads(self, count):
            self.num_threads = count

    library = PerThread()
    monkeypatch.setattr(blas, "_libraries", lambda: ([], [library]))
    with Workers(NUMPY, 2) as workers:
        for run in (workers.map, workers.map_to_the_end):
            assert run(lambda _: library.num_threads, [0, 1]) == [1, 1]
    assert library.num_threads == 8


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.slow
def test_a_child_forked_while_another_thread_sets_the_limit_does_not_hang(story, monkeypatch):
    model, busy = charrnn.train(text=story, steps=1, **SMALL), threading.Event()

    def slowly(_):
        busy.set()
        threading.Event().wait(0.1)

    slow = SimpleNamespace(num_threads=1, set_num_threads=slowly)
    monkeypatch.setattr(blas, "_libraries", lambda: ([slow], []))
    thread = threading.Thread(target=model.score, args=["abc"])
    thread.start()
    assert busy.wait(20)
    child = multiprocessing.get_context("fork").Process(target=model.score, args=["abc"])
    child.start()
    child.join(20)
    child.kill()
    thread.join()
    assert child.exitcode == 0
