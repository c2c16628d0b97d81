"""The matrix unit. Most processors lack it, so these run on its emulation unless there is one."""

import os
import subprocess
import sys

import pytest

from charrnn.engine.backends.compiled.host import FEATURES, TILE_NAME
from tests.support import CORPORA, ROOT

pytestmark = pytest.mark.slow
AMX = {"CHARRNN_TILE": "amx" if TILE_NAME == "amx" else "amx-emulated"}
START = """
import numpy as np
from charrnn.engine.backends.compiled import amx, backend
from charrnn.engine.backends.loading import compiled_backend
"""


def python(*arguments, **env):
    done = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | AMX | {"PYTHONPATH": str(ROOT)} | env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def test_every_ragged_product_is_right():
    tests = ROOT / "tests" / "engine" / "backends" / "test_mixed.py"
    assert "deselected" not in python(
        "-m", "pytest", "-q", "-m", "", "-p", "no:cacheprovider", tests
    )


def test_auto_takes_it_and_trains_as_the_vectors_do_on_threads_and_after_a_fork():
    code = f"""{START}
import multiprocessing, charrnn
def loss(**options):
    options |= dict(cell="lstm", layers=2, hidden=50, batch=50, steps=8, threads=2, seed=1)
    model = charrnn.train({str(CORPORA / "cuentos.txt")!r}, backend="compiled", **options)
    assert model.training["settings"]["precision"] == "mixed"
    return model.training["val_loss"]
with_it = loss(out="m")
assert amx.IS_ON[0]
if "fork" in multiprocessing.get_all_start_methods():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(loss) == with_it
amx.IS_ON[0] = 0
assert 0 < abs(loss() - with_it) < 1e-3
"""
    python("-c", code)
    resume = ["-m", "charrnn", "train", "--resume", "m", "--steps", "10", "--json"]
    assert '"steps": 10' in python(*resume, CHARRNN_TILE="avx2")


@pytest.mark.parametrize(
    "fault",
    [
        "amx.has_permission = lambda: False",
        "real = backend.MixedBackend.matmul\n"
        "def wrong(self, a, b, out): real(self, a, b, out); out[-1, -1] += amx.IS_ON[0]\n"
        "backend.MixedBackend.matmul = wrong",
    ],
)
def test_it_stays_off_without_permission_or_after_a_wrong_product(fault):
    code = f"""{START}
from charrnn.engine.backends.compiled import host
host.IS_BFLOAT16_FASTER = False
{fault}
assert compiled_backend("auto", hidden=128).precision == "float32"
ones, out = np.ones((20, 20), "f4"), np.zeros((20, 20), "f4")
compiled_backend("mixed").matmul(ones, ones, out)
assert (out == 20).all() and not amx.IS_ON[0]
"""
    python("-c", code)


@pytest.mark.skipif("+sse2" not in FEATURES, reason="needs LLVM for x86")
def test_the_real_instructions_compile_for_a_xeon():
    code = f"""{START}
import numba
from charrnn.engine.backends.compiled import kernels, mixed
kernels._allow_calls_from(mixed.PAIRED_PRODUCT)
signature = mixed.PAIRED, mixed.PANELS, mixed.MATRIX
print(numba.njit(signature, **kernels.OPTIONS)(mixed.PAIRED_PRODUCT).inspect_asm(signature))
"""
    features = "+avx,+avx512f,+avx512bf16,+amx-tile,+amx-bf16"
    xeon = {"NUMBA_CPU_NAME": "sapphirerapids", "NUMBA_CPU_FEATURES": features}
    assembly = python("-c", code, CHARRNN_TILE="", **xeon)
    assert all(name in assembly for name in ("ldtilecfg", "tileloadd", "tdpbf16ps", "tilestored"))
