"""Long short-term memory (Hochreiter and Schmidhuber, 1997), with a forget gate.

i = σ(Wi x + Ui h_prev + bi)
f = σ(Wf x + Uf h_prev + bf)
g = tanh(Wg x + Ug h_prev + bg)
o = σ(Wo x + Uo h_prev + bo)
c = f ⊙ c_prev + i ⊙ g
h = o ⊙ tanh(c)
"""

from typing import NamedTuple

import numpy as np

from charrnn.engine.backends.primitives import each, matmul_add
from charrnn.engine.cells.cell import hand_written, sigmoid
from charrnn.system.arrays import Array


class Slabs(NamedTuple):
    i: Array  # input gate
    f: Array  # forget gate: 1 keeps the memory
    g: Array  # candidate
    o: Array  # output gate
    c: Array  # memory
    h: Array  # output


def step_of(tape: Array, t: int, b: Array) -> Slabs:
    i, f, g, o, c, h = tape[:, t]
    return Slabs(i, f, g, o, c, h)


def update(i: Array, f: Array, g: Array, o: Array, c_prev: Array) -> tuple[Array, ...]:
    i = sigmoid(i)
    f = sigmoid(f)
    g = np.tanh(g)
    o = sigmoid(o)
    c = f * c_prev + i * g
    h = o * np.tanh(c)
    return i, f, g, o, c, h


def forward(U: Array, now: Slabs, before: Slabs) -> None:
    i, f, g, o, c, h = now
    for gate in range(4):
        matmul_add(before.h, U[gate], now[gate])
    each(update, (i, f, g, o, before.c), (i, f, g, o, c, h))


def update_back(
    dh: Array, dc: Array, i: Array, f: Array, g: Array, o: Array, c: Array, c_prev: Array
) -> tuple[Array, ...]:
    shown = np.tanh(c)
    dc = dc + dh * o * (1 - shown * shown)
    di = dc * g * i * (1 - i)
    df = dc * c_prev * f * (1 - f)
    dg = dc * i * (1 - g * g)
    do = dh * shown * o * (1 - o)
    dc_prev = dc * f
    return di, df, dg, do, dc_prev


def backward(Ut: Array, now: Slabs, before: Slabs, d_now: Slabs, d_before: Slabs) -> None:
    i, f, g, o, c, _ = now
    di, df, dg, do, dc, dh = d_now
    each(update_back, (dh, dc, i, f, g, o, c, before.c), (di, df, dg, do, d_before.c))
    for gate in range(4):
        matmul_add(d_now[gate], Ut[gate], d_before.h)


CELL = hand_written(
    Slabs._fields,
    multiplied_by_U={"i": "h", "f": "h", "g": "h", "o": "h"},
    carried=("h", "c"),
    gates={"i": "input", "f": "forget", "o": "output"},
    candidate="g",
    keep="f",
    step_of=step_of,
    forward=forward,
    backward=backward,
)
