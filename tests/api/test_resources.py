"""What a call holds on to, and what it waits for."""

import gc

import pytest

import charrnn
from charrnn.network.network import Network
from tests.support import SMALL

CALLS = {
    "train": lambda model: charrnn.train("story.txt", steps=4, val_every=1, out="new", **SMALL),
    "resume": lambda model: charrnn.train(resume="m", steps=4),
    "compare": lambda model: charrnn.compare("story.txt", steps=2, seeds=2, **SMALL),
    "sample": lambda model: model.sample(length=5),
    "steer": lambda model: model.sample(length=5, avoid="e"),
    "score": lambda model: model.score("the cat"),
    "adapt": lambda model: model.score("the cat", adapt=True),
    "score_lines": lambda model: model.score_lines(["the cat"]),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_call_frees_its_networks_without_the_garbage_collector(story, call):
    """Large arrays do not bring a collection any sooner, so a cycle could hold many of them."""
    model = charrnn.train("story.txt", steps=2, out="m", **SMALL)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        CALLS[call](model)
        gc.collect()
        assert not any(type(one) is Network for one in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
