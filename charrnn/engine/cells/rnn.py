"""The vanilla recurrent network (Elman, 1990).

h = tanh(Wx + U h_prev + b)
"""

from typing import NamedTuple

import numpy as np

from charrnn.engine.backends.primitives import each, matmul_add
from charrnn.engine.cells.cell import hand_written
from charrnn.system.arrays import Array


class Slabs(NamedTuple):
    a: Array  # the sum inside tanh
    h: Array  # state


def step_of(tape: Array, t: int, b: Array) -> Slabs:
    a, h = tape[:, t]
    return Slabs(a, h)


def squash(a: Array) -> Array:
    return np.tanh(a)


def forward(U: Array, now: Slabs, before: Slabs) -> None:
    matmul_add(before.h, U[0], now.a)
    each(squash, (now.a,), (now.h,))


def squash_back(dh: Array, h: Array) -> Array:
    return dh * (1 - h * h)


def backward(Ut: Array, now: Slabs, before: Slabs, d_now: Slabs, d_before: Slabs) -> None:
    each(squash_back, (d_now.h, now.h), (d_now.a,))
    matmul_add(d_now.a, Ut[0], d_before.h)


CELL = hand_written(
    Slabs._fields,
    multiplied_by_U={"a": "h"},
    carried=("h",),
    gates={},
    candidate="h",
    keep=None,
    step_of=step_of,
    forward=forward,
    backward=backward,
)
