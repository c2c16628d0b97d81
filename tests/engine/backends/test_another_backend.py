"""A new backend needs no change to the engine: it is handed all allocation and every product."""

import numpy as np
import pytest

from charrnn.engine.backends.backend import Backend
from charrnn.engine.backends.workers import Workers
from tests.support import random_batch, random_weights, stepped, trainer_for


class Guarded(np.ndarray):
    """Stands for memory on another device. It counts products, and refuses any from outside."""

    is_open, products = False, 0

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if ufunc is np.matmul:
            assert Guarded.is_open, "a product went round the backend"
            assert isinstance(inputs[1], Guarded), "an operand was not allocated by the backend"
            Guarded.products += 1
        outs = options.get("out")
        if outs:
            options["out"] = tuple(map(np.asarray, outs))
        plain = [np.asarray(x) if isinstance(x, Guarded) else x for x in inputs]
        result = getattr(ufunc, method)(*plain, **options)
        return outs[0] if outs else result


def opened(function):
    def call(*arguments):
        Guarded.is_open = True
        try:
            return function(*arguments)
        finally:
            Guarded.is_open = False

    return call


class GuardedBackend(Backend):
    matmul = opened(Backend.matmul)
    sum_rows = opened(Backend.sum_rows)
    sum_squares = opened(Backend.sum_squares)

    def zeros(self, *shape):
        return super().zeros(*shape).view(Guarded)

    def compile(self, kernel):
        return opened(kernel)


@pytest.mark.parametrize("embed", [0, 3])
def test_a_step_runs_on_a_backend_with_arrays_of_its_own(embed):
    results, Guarded.products = [], 0
    for backend in (Backend(), GuardedBackend()):
        weights = random_weights("lstm", embed=embed).copy(backend)
        with Workers(backend, 1) as workers:
            trainer = trainer_for(weights, workers, dropout=(0.2, 0.2))
            stepped(trainer, random_batch(5, 4, 7), rate=0.1)
        results.append(np.asarray(weights.flat))
    np.testing.assert_array_equal(*results)
    assert Guarded.products > 80
