import os
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.engine.backends.backend import Backend
from charrnn.engine.backends.compiled.denormals import IS_X86
from charrnn.engine.backends.workers import Workers, divide
from charrnn.predict.predictor import Predictor
from charrnn.settings.hardware import Hardware, threads_for
from charrnn.system.errors import Stopped
from charrnn.system.limits import usable_cores
from tests.support import random_model


def test_parts_cover_the_range_evenly_and_none_is_empty():
    assert divide(7, 3) == [slice(0, 2), slice(2, 4), slice(4, 7)]
    assert divide(2, 5) == [slice(0, 1), slice(1, 2)]


def test_a_stop_does_not_wait_for_running_work():
    release, finished = threading.Event(), threading.Event()

    def work(_):
        workers.stop.set()
        release.wait(20)
        finished.set()

    with Workers(Backend(), 1) as workers, pytest.raises(Stopped):
        workers.map(work, [0])
    assert not finished.is_set()
    release.set()


def test_an_error_in_a_thread_reaches_the_caller():
    with Workers(Backend(), 2) as workers, pytest.raises(ZeroDivisionError):
        workers.map(lambda x: 1 / x, [1, 0])


@pytest.mark.slow
def test_blas_threads_and_floating_point_settings_are_left_as_found(compiled):
    def denormal(_=None):
        return np.float32(1e-30) * np.float32(1e-10)

    def threads():
        return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}

    threads_before, errors_before = threads(), np.geterr()
    with Workers(compiled, 2) as workers:
        assert (workers.map(denormal, [0])[0] == 0) == IS_X86
        assert denormal() > 0
        blas = [p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"]
        assert min(blas, default=1) == 1  # SciPy may have brought a second, which we never call.
    assert threads().items() >= threads_before.items()  # Numba loads SciPy's, if it is installed.
    assert np.geterr() == errors_before


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity on this system")
def test_threads_respect_affinity():
    cores = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, {min(cores)})
        assert len(usable_cores()) == threads_for("compiled", 10**6, 32, 64) == 1
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.slow
def test_a_wide_batch_stays_on_numpy_where_one_stream_would_compile():
    model = random_model(hidden=256, layers=1, embed=64, dtype="f4")
    for rows, backend in ((1024, "numpy"), (1, "compiled")):
        predictor = Predictor(Checkpoint(*model), Hardware())
        assert predictor.start(200_000, rows).backend.name == backend


def test_small_jobs_get_numpy_and_one_thread():
    assert Hardware().backend_for(5e7, 200) == "numpy"
    assert Hardware().backend_for(1e12, 200) == "compiled"
    assert Hardware("numpy").backend_for(1e12, 200) == "numpy"
    assert threads_for("compiled", 2000, 4, 16) == 1
