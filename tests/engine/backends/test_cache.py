import importlib
import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from numba import config
from numba.core import caching

from charrnn.engine.backends.compiled import cache, helper, kernels
from charrnn.engine.backends.compiled.backend import build_for
from charrnn.engine.backends.compiled.kernels import COMPILING, COMPILING_AGAIN
from charrnn.engine.backends.primitives import each
from charrnn.engine.optimizers import rmsprop, sgd
from tests.support import ROOT, TINY, finish, spawn, wait_until


def doubled(x):
    return 2 * x


def halved(x):
    return x / 2


def kernel_of(rule):
    def kernel(x):
        each(rule, (x,), (x,))

    return kernel


@pytest.fixture
def build(compiled, tmp_path, monkeypatch):
    """Builds afresh with the cache in tmp_path. Gives the result for 4, and its announcements."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))

    def attempt(rule):
        x, announced = np.full(3, 4, "f4"), []
        kernels.build(kernel_of(rule), kernels.signature_of((x,)), announced.append)(x)
        return x[0], announced

    return attempt


@pytest.mark.slow
def test_closures_over_different_rules_never_share_code(build):
    results = [build(rule) for rule in (doubled, halved, doubled, halved)]
    assert results == [(8, [COMPILING]), (2, [COMPILING]), (8, []), (2, [])]


@pytest.mark.parametrize("pattern", ["*.nbc", "*.nbi", "*.sha256"])
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:20] + b[:19:-1]])
@pytest.mark.slow
def test_a_damaged_cache_is_rebuilt(build, tmp_path, pattern, damage):
    build(doubled)
    [path] = tmp_path.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert [build(doubled), build(doubled)] == [(8, [COMPILING]), (8, [])]


@pytest.mark.slow
def test_with_no_folder_to_write_to_it_says_that_nothing_is_kept(build, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "file"))
    for _ in range(2):
        result, [note] = build(doubled)
        assert result == 8 and "cannot be written" in note and "kept" not in note


@pytest.mark.slow
def test_the_cache_is_outside_the_package(compiled, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", "")
    x = np.ones(3, "f4")
    built = kernels.build(kernel_of(doubled), kernels.signature_of((x,)), print)
    assert Path(built.stats.cache_path).is_relative_to(cache.root())
    assert not cache.root().is_relative_to(ROOT)
    assert config.CACHE_DIR == ""


@pytest.mark.slow
def test_compiling_clears_out_kernels_that_are_old_or_too_many(build, monkeypatch):
    monkeypatch.setattr(cache, "KEEP_KERNELS", 3)
    for name, days in (("a" * 16, 40), ("b" * 16, 3), ("c" * 16, 2), ("d" * 16, 1), ("own", 99)):
        (cache.root() / name).mkdir(parents=True)
        os.utime(cache.root() / name, (time.time() - 86400 * days,) * 2)
    build(doubled)
    assert len(kept := set(os.listdir(cache.root()))) == 4
    assert kept >= {"c" * 16, "d" * 16, "own"}


@pytest.mark.parametrize("use", ["helpers.scaled(x)", "helpers.FACTOR * x", "FACTOR * x", "g(x)"])
@pytest.mark.slow
def test_editing_anything_that_a_rule_names_compiles_it_again(build, monkeypatch, tmp_path, use):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    imports = "import helpers\nfrom helpers import FACTOR, g\n"
    Path("rules.py").write_text(f"{imports}def rule(x):\n    return {use}\n")
    for factor in (2, 3):
        Path("helpers.py").write_text(
            f"import functools\nFACTOR = {factor}\ndef scaled(x):\n    return {factor} * x\n"
            "g = functools.partial(scaled)\n"
        )
        importlib.invalidate_caches()
        rule = importlib.import_module("rules").rule
        del sys.modules["rules"], sys.modules["helpers"]
        assert build(rule)[0] == 4 * factor


@pytest.mark.slow
def test_a_full_disk_does_not_stop_compiling(build, monkeypatch):
    def refuse(self, key, data):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "save", refuse)
    assert build(halved) == (2, [COMPILING, COMPILING_AGAIN])


@pytest.mark.parametrize("kind", [float, np.float32, np.atleast_1d])
def test_the_key_holds_each_constant_that_a_kernel_uses(kind):
    def digest(constant):
        return cache.digest(kernel_of(lambda x: constant * x), ())

    assert digest(kind(1)) == digest(kind(1)) != digest(kind(2))


@pytest.mark.slow
def test_cells_that_separate_processes_compiled_can_run_in_one(story, tmp_path):
    """Numba tells two functions of one name apart by a counter, which each process starts anew."""
    env = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    cells = ("rnn", "lstm", "gru-reset-after")  # The first compiles the kernels that all share.
    options = f"story.txt {TINY} --steps 9 --backend compiled"

    def result(words):
        status, out, err = finish(spawn(f"{words} {options} --json", env=env))
        assert status == 0, err
        return json.loads(out)

    alone = [result(f"train --cell {cell}")["val_loss"] for cell in cells]
    together = result(f"compare --cell {','.join(cells)}")["runs"]
    assert [run["val_loss"] for run in together] == alone


def rehearse(backend):
    for kernel in (sgd, rmsprop):
        w = np.ones(3, "f4")
        backend.compile(kernel)(w, w, w[None], 1.0, 0.0, 0.0, 1)


@pytest.mark.slow
def test_a_helper_leaves_kernels_in_the_cache_for_its_job(compiled, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(helper, "core_count", lambda: 2)
    with helper.Helper(rehearse, lambda _: None) as helping:
        helping.precision = "float32"
        helping.note(COMPILING)
        wait_until(lambda: len(list(tmp_path.rglob(cache.CHECKSUM))) == 2)
    w, announced = np.ones(3, "f4"), []
    arguments = w, w.copy(), w[None], 1.0, 0.5, 0.0, 1
    build_for(sgd, arguments, announced.append)(*arguments)
    assert (w.tolist(), announced) == ([0.5] * 3, [])


def test_a_helper_that_cannot_start_is_no_error(monkeypatch):
    monkeypatch.setattr(sys, "executable", "python-that-is-missing")
    monkeypatch.setattr(helper, "core_count", lambda: 2)  # With one core, it would not try.
    with helper.Helper(rehearse, (heard := []).append) as helping:
        helping.precision = "float32"
        helping.note(COMPILING)
    assert heard == [COMPILING]


@pytest.mark.slow
def test_a_lock_that_is_never_let_go_only_delays_compiling(build, monkeypatch):
    build(doubled)
    [folder] = (path.parent for path in cache.root().rglob(cache.CHECKSUM))
    cache.discard(folder)
    monkeypatch.setattr(cache, "LOCK_SECONDS", 0.01)
    with cache.locked(folder):
        assert build(doubled) == (8, [COMPILING])
