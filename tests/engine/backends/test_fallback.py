"""Whatever is wrong with Numba, `auto` goes on with NumPy and says so."""

import json
import os
from pathlib import Path

import pytest

import charrnn
from charrnn.api.model import checkpoint_of
from charrnn.engine.backends.compiled import backend as compiled_backend
from charrnn.engine.backends.compiled import kernels
from charrnn.predict.predictor import Predictor
from charrnn.settings import hardware
from tests.support import ROOT, SMALL, TINY, finish, same_tensors, spawn, town_rows

pytestmark = pytest.mark.slow

TOWNS = {key: column[::12] for key, column in zip(("text", "labels"), town_rows(), strict=True)}
JOBS = {
    "train": lambda model: charrnn.train(
        **TOWNS, init_from=model, steps=3, seed=1, dropout=0.1, weight_dropout=0.1, threads=2
    ).training["val_loss"],
    "sample": lambda model: model.samples(40, "Ka", seed=1, top_k=5),
    "steer": lambda model: model.samples(2, seed=1, match="zz.*"),
    "complete": lambda model: model.complete("Ka", length=4),
    "next": lambda model: model.next("Ka"),
    "score": lambda model: model.score("Kemi").nats,
    "adapt": lambda model: model.score("Kemi", adapt=True, label="Finland").nats,
    "classify": lambda model: without_its_bag(model).classify("Kemi"),  # A bag has no kernels.
    "restore": lambda model: model.restore("kemi", case=True),
}


@pytest.fixture
def every_job_is_large(monkeypatch):
    monkeypatch.setattr(hardware, "WORTH_COMPILING", 1e-9)


@pytest.fixture(scope="module")
def model():
    options = SMALL | {"layers": 2, "ngrams": True, "steps": 20, "backend": "numpy"}
    return charrnn.train(**TOWNS, **options)


def without_its_bag(model):
    return charrnn.Model(checkpoint_of(model)._replace(bag=None))


def name_of(key):
    """The key of a kernel is a tuple. That of a shared product is the function that links it."""
    return (key[0] if isinstance(key, tuple) else key).__name__


def break_kernel(monkeypatch, name):
    """Returns a list, which gets each kernel that then fails to build."""
    failed = []

    def build(kernel, *arguments, **options):
        failed.append(kernel)
        raise NotImplementedError(f"Failed in nopython mode\nand more about {kernel}")

    built = compiled_backend._built.items()
    others = {key: code for key, code in built if not name_of(key).startswith(name)}
    monkeypatch.setattr(compiled_backend, "_built", others)
    monkeypatch.setattr(kernels, "build", build)
    return failed


@pytest.mark.parametrize("job", JOBS)
def test_no_kernel_of_a_job_can_fail_once_the_job_has_begun(model, monkeypatch, job):
    on_numpy = JOBS[job](model)
    monkeypatch.setattr(hardware, "WORTH_COMPILING", 1e-9)
    JOBS[job](model)
    names = set(map(name_of, compiled_backend._built))
    after_a_failure = []
    for name in sorted(names):
        with monkeypatch.context() as patch:
            failed, result = break_kernel(patch, name), JOBS[job](model)
        after_a_failure += [result] * bool(failed)
    assert len(after_a_failure) >= 5 and after_a_failure == [on_numpy] * len(after_a_failure)


def test_writing_is_rehearsed_even_after_reading_was(model, monkeypatch, every_job_is_large):
    predictor = Predictor(checkpoint_of(model), hardware.Hardware())
    assert predictor.start(1, 1).backend.name == "compiled"
    break_kernel(monkeypatch, "generate")
    assert predictor.start_writing(1, 1).backend.name == "numpy"


@pytest.mark.parametrize("budget", ["--steps 9", "--time 0.5"])
def test_training_says_so_once_and_records_what_ran(
    cli, story, monkeypatch, every_job_is_large, budget
):
    cli(f"train story.txt {TINY} --steps 1")
    break_kernel(monkeypatch, "adamw")
    outcome = cli(f"train story.txt {TINY} --hidden 32 {budget} --json")
    assert (outcome.json["backend"], outcome.json["precision"]) == ("numpy", "float32")
    assert outcome.err.count("cannot run: Failed in nopython mode. Going on with NumPy") == 1
    for option in ("--backend compiled", "--precision mixed"):
        assert cli(f"train story.txt {TINY} {option}").refused(1, "nopython", "--backend numpy")


def test_a_compiled_run_resumes_on_numpy(cli, story, monkeypatch):
    cli(f"train story.txt {TINY} --steps 4 --precision mixed --out m")
    cli("train --resume m --steps 8 --backend numpy --out asked")
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    assert cli("train --resume m --steps 8 --backend compiled").refused(1, "NUMBA_DISABLE_JIT")
    assert "Going on with NumPy" in cli("train --resume m --steps 8").err
    assert same_tensors("m", "asked")


def test_the_main_job_needs_neither_numba_nor_the_private_parts_of_re(story):
    Path("numba.py").write_text("raise ImportError('Numba needs NumPy 2.4 or less')")
    Path("sitecustomize.py").write_text("import re, sys; sys.modules['re._parser'] = None")
    env = {"PYTHONPATH": f"{Path.cwd()}{os.pathsep}{ROOT}"}
    status, out, err = finish(spawn(f"train story.txt {TINY} --steps 500 --json", env=env))
    assert (status, json.loads(out)["backend"], "Going on with NumPy" in err) == (0, "numpy", True)
    Path("numba.py").write_text("raise OSError()")
    status, out, err = finish(spawn("sample --length 21000 --seed 1", env=env))
    assert (status, len(out), "Going on with NumPy" in err) == (0, 21_001, True)
    assert finish(spawn("info", env=env))[0] == 0
