import os
import pickle
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import charrnn
from charrnn.api.model import checkpoint_of
from tests.support import ROOT, SMALL, TINY, same_tensors

DOCS = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")


@pytest.fixture
def model(story):
    return charrnn.train(text=story, steps=30, **SMALL)


def test_the_docs_list_all_that_is_public():
    members = [name for name in vars(charrnn.Model) if not name.startswith("_")]
    for name in [*charrnn.__all__, *members]:
        assert re.search(rf"`(\w+\.)?{name}\b", DOCS), name
    assert all(getattr(charrnn, name) for name in charrnn.__all__)


@pytest.mark.slow
def test_a_string_a_path_and_the_command_line_train_the_same_model(cli, story):
    cli(f"train story.txt {TINY} --steps 30 --out cli")
    charrnn.train(Path("story.txt"), steps=30, out="path", **SMALL)
    charrnn.train(text="\ufeff" + story.replace("\n", "\r\n"), steps=30, **SMALL).save("string")
    assert same_tensors("cli", "path")
    assert same_tensors("cli", "string")
    model = charrnn.load("string")
    assert model.sample("it", seed=3) + "\n" == cli("sample -m cli --prefix it --seed 3").out
    assert model.score(story).loss == cli("score story.txt -m cli --json").json["loss"]
    assert charrnn.train(text=story, resume="string", steps=35).training["steps"] == 35


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numpy", "compiled"])
def test_it_prints_nothing_writes_nothing_and_leaves_the_process_as_found(story, capfd, backend):
    pools = ThreadpoolController()  # those loaded so far: compiling makes Numba load SciPy's too

    def settings():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, pools.info(), np.geterr(), np.float32(1e-30) * np.float32(1e-10) > 0

    before, during = settings(), []
    model = charrnn.train(
        "story.txt",
        steps=3,
        backend=backend,
        on_progress=lambda _: during.append(settings()[0]),
        **SMALL,
    )
    model.sample("ж", backend=backend)
    model.score("abc", adapt=True, backend=backend)
    half_read = model.stream(length=10**9, backend=backend)
    next(half_read)
    assert settings() == before
    del half_read
    assert settings() == before
    assert during[0] == before[0]
    assert capfd.readouterr() == ("", "")
    assert os.listdir() == ["story.txt"]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numpy", "compiled"])
def test_one_model_samples_from_several_threads(model, backend):
    def sample(seed):
        return model.sample(length=100, seed=seed, backend=backend)

    pools = ThreadpoolController()
    before = pools.info()
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(sample, range(24))) == list(map(sample, range(24)))
    assert pools.info() == before


def test_progress_reports_each_step_and_can_stop_the_run(story):
    seen = []

    def watch(progress):
        seen.append(progress)
        if progress.step == 12:
            progress.stop()

    model = charrnn.train(text=story, steps=100, val_every=5, out="m", on_progress=watch, **SMALL)
    assert sorted({p.step for p in seen}) == list(range(1, 13))
    assert (seen[0].val_loss, seen[-1].fraction) == (None, 0.12)
    assert seen[-1].val_loss == model.training["last_val_loss"]
    assert charrnn.load("m").training["steps"] == 12


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_hands_over_the_model_and_it_resumes_exactly(story):
    def interrupt_soon(progress):
        if progress.step == 1:
            main = threading.main_thread().ident
            threading.Timer(0.02, signal.pthread_kill, (main, signal.SIGINT)).start()

    options = SMALL | {
        "lr": 0.01,
        "warmup": 0,
        "schedule": "constant",
        "val_fraction": 0,
        "backend": "numpy",
    }
    with pytest.raises(KeyboardInterrupt) as raised:
        charrnn.train("story.txt", steps=10**8, on_progress=interrupt_soon, **options)
    raised.value.model.save("m")
    total = raised.value.model.training["steps"] + 3
    charrnn.train(resume="m", steps=total)
    charrnn.train("story.txt", steps=total, out="whole", **options)
    assert same_tensors("m", "whole")


def test_an_error_in_the_callback_does_not_cost_the_run(story):
    with pytest.raises(ZeroDivisionError):
        charrnn.train(
            text=story, steps=50, out="m", on_progress=lambda p: 1 / (p.step - 9), **SMALL
        )
    assert charrnn.load("m").training["steps"] == 9


def test_mistakes_raise_the_packages_own_errors_at_once(model):
    model.save("m")
    for error, call in [
        (charrnn.UsageError, lambda: charrnn.train(text="abc", hiden=3)),
        (charrnn.UsageError, lambda: charrnn.train(text="abc", hidden=2.5)),
        (charrnn.UsageError, lambda: charrnn.train()),
        (charrnn.UsageError, lambda: model.stream(temperature=-1)),
        (charrnn.UsageError, lambda: model.sample(length=1.5)),
        (charrnn.UsageError, lambda: model.sample(backend="gpu")),
        (charrnn.UsageError, lambda: model.sample("\ud800")),
        (charrnn.UsageError, lambda: model.score_lines("one string")),
        (charrnn.UsageError, lambda: charrnn.train("a text,\nwhere a path should be")),
        (charrnn.UsageError, lambda: charrnn.train("nul\0")),
        (charrnn.UsageError, lambda: charrnn.train(text=b"bytes")),
        (charrnn.UsageError, lambda: charrnn.train(resume="m")),
        (charrnn.UsageError, lambda: charrnn.load(None)),
        (charrnn.UsageError, lambda: model.sample(100)),
        (charrnn.UsageError, lambda: model.sample(count=3)),
        (charrnn.UsageError, lambda: model.sample(temperature="hot")),
        (charrnn.UsageError, lambda: model.sample(top_p="0.9")),
        (charrnn.UsageError, lambda: model.score(Path("story.txt"))),
        (charrnn.UsageError, lambda: model.score("abc", window=True)),
        (charrnn.UsageError, lambda: model.save("folder/")),
        (charrnn.TextError, lambda: charrnn.train(text="")),
        (charrnn.CheckpointError, lambda: charrnn.load("story.txt")),
        (charrnn.ResourceError, lambda: model.save("m")),
        (charrnn.DivergenceError, lambda: charrnn.train(text="abc" * 99, lr=1e30, steps=5)),
    ]:
        with pytest.raises(error):
            call()


def test_a_callers_floating_point_traps_do_not_reach_in(model):
    checkpoint_of(model).weights["output.b"][1] = -1000
    with np.errstate(all="raise"):
        assert model.score("ab").loss and model.score_lines(["ab"]) and model.gates("ab")
        assert model.next("a") and model.sample(top_k=3) and model.sample(temperature=1e-40)


def test_a_prefix_starts_afresh_after_each_whole_example():
    lines = charrnn.train(text="ab\nba\n" * 20, lines=True, steps=5, **SMALL)
    assert lines.next("ba\na") == lines.next("a")
    records = charrnn.train(text="a\nb\n\nba\n\n" * 20, records=True, steps=5, **SMALL)
    assert records.next("ba\n\na") == records.next("a") != records.next("ba\na")
    assert records.sample("ba\n\na", length=0) == "ba\n\na"


def test_notes_go_to_whoever_asks(model):
    notes = []
    model.save("m")
    charrnn.load("m", on_note=notes.append).next("ж")
    assert "'ж'" in notes[0]


def test_a_model_can_be_pickled_whatever_hears_its_notes(story):
    model = charrnn.train(text=story, steps=2, on_note=lambda note: None, **SMALL)
    copy = pickle.loads(pickle.dumps(charrnn.Interrupted(model))).model
    assert copy.sample(seed=1) == model.sample(seed=1)
    model.save("m")
    copy.save("copy")
    assert same_tensors("m", "copy")
