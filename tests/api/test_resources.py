"""What a call holds on to, and what it waits for."""

import gc
import signal
import threading

import numpy as np
import pytest

import charrnn
from charrnn.api.comparing import run_grid
from charrnn.engine.backends.workers import Workers
from charrnn.engine.network.network import Network
from charrnn.files.text_options import TextOptions
from charrnn.jobs.train.monitor import Monitor
from charrnn.settings.hardware import Hardware
from charrnn.system.errors import ignore
from tests.support import SMALL, as_model, random_model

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
    gc.freeze()  # The collector now looks only at what the call makes.
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        CALLS[call](model)
        gc.collect()
        assert not any(type(one) is Network for one in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.unfreeze()


def test_blas_is_given_back_once_for_all_the_samples_that_are_ready(monkeypatch):
    pauses, paused = [], Workers.paused
    monkeypatch.setattr(Workers, "paused", lambda self: pauses.append(1) or paused(self))
    model = as_model(random_model(text=TextOptions("lines")))
    for options in ({}, {"unique": True}, {"min_length": 1}):
        pauses.clear()
        assert len(model.samples(500, seed=1, length=20, backend="numpy", **options)) == 500
        assert 0 < len(pauses) < 100


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        pytest.param("lines", {"match": ".*dddd"}, marks=pytest.mark.slow),
        ("text", {"avoid": "a", "top_k": 2, "length": 60}),
    ],
)
def test_steering_ignores_the_callers_settings_for_floating_point_errors(mode, options):
    labels = {"x": 1, "y": 1} if mode == "lines" else {}
    model = as_model(random_model(text=TextOptions(mode), labels=labels))
    options = options | {"seed": 1, "temperature": 0.001, "backend": "numpy"}
    expected = model.samples(3, "ab", **options)
    with np.errstate(all="raise"):
        assert model.samples(3, "ab", **options) == expected and len(expected) == 3


@pytest.mark.parametrize("paths", [[], ["story.txt"]])
def test_a_prefix_file_is_one_path(story, paths):
    with pytest.raises(charrnn.UsageError, match="Expected a path"):
        as_model(random_model()).next(prefix_file=paths)


def test_stopping_a_grid_does_not_wait_for_the_next_run_to_compile(story, monkeypatch):
    monitor, load, loads = Monitor(signals=[]), Hardware.load, []
    release, finished = threading.Event(), threading.Event()

    def slowly(self, *arguments, **keywords):
        loads.append(1)
        if len(loads) == 3:  # The first run loads a backend to train, and one for its sample.
            monitor.signals.append(signal.SIGINT)
            monitor.stop.set()
            release.wait(20)
            finished.set()
        return load(self, *arguments, **keywords)

    monkeypatch.setattr(Hardware, "load", slowly)
    result = run_grid(["story.txt"], SMALL | {"steps": 1}, monitor, 2, ignore)
    assert (len(result.trials), finished.is_set()) == (1, False)
    release.set()
