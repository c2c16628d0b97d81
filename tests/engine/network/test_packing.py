"""The packed copies of a network's matrices."""

import multiprocessing
import os
import threading
import warnings

import pytest

from charrnn.engine.backends.backend import NUMPY, Scratch
from charrnn.engine.backends.workers import Workers
from charrnn.engine.network.network import Network
from tests.support import random_batch, random_weights, stepped, trainer_for


def test_a_forward_pass_packs_nothing_so_threads_cannot_race_to_do_it(monkeypatch):
    network = Network(random_weights(dtype="f4"), NUMPY)
    monkeypatch.setattr(NUMPY, "pack", lambda *_: pytest.fail("it packed a matrix"))
    network.forward(random_batch(4, 2, 7).inputs, network.zero_state(2), Scratch(NUMPY))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.slow
def test_a_child_forked_while_another_thread_packs_does_not_hang(monkeypatch):
    """In Python 3.11, a `cached_property` holds one lock for all objects of its class."""
    network, parent = Network(random_weights(dtype="f4"), NUMPY), os.getpid()
    is_packing, has_forked = threading.Event(), threading.Event()

    def pack(*_):
        if os.getpid() == parent:
            is_packing.set()
            has_forked.wait(20)

    monkeypatch.setattr(NUMPY, "pack", pack)
    thread = threading.Thread(target=network.packing_tasks)
    thread.start()
    assert is_packing.wait(20)
    child = multiprocessing.get_context("fork").Process(target=network.packing_tasks)
    child.start()
    has_forked.set()
    child.join(20)
    child.kill()
    thread.join()
    assert child.exitcode == 0


def test_dropping_weights_that_have_diverged_gives_no_numpy_warning():
    weights, batch = random_weights(dtype="f4"), random_batch(4, 2, 7)
    with Workers(NUMPY, 1) as workers, warnings.catch_warnings(action="error"):
        trainer = trainer_for(weights, workers, dropout=(0, 0.5))
        stepped(trainer, batch)
        weights["layers.0.U"][...] = 3e38
        stepped(trainer, batch)
