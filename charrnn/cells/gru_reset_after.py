"""The GRU of PyTorch and cuDNN, which resets after the recurrent product instead of before it.

z = σ(Wz x + Uz h_prev + bz)
r = σ(Wr x + Ur h_prev + br)
u = Uu h_prev + bu
n = tanh(Wn x + bn + r ⊙ u)
h = z ⊙ h_prev + (1 − z) ⊙ n
"""

from typing import NamedTuple

from charrnn.backends.primitives import each, matmul_add
from charrnn.cells.cell import Cell
from charrnn.cells.gru import blend, blend_back, reset, reset_back
from charrnn.system.arrays import Array


class Slabs(NamedTuple):
    z: Array  # update gate: 1 keeps the old state
    r: Array  # reset gate
    n: Array  # candidate
    u: Array  # what the old state offers the candidate: it has a bias and no input
    h: Array  # state


def update(z: Array, r: Array, n: Array, u: Array, h_prev: Array) -> tuple[Array, ...]:
    r, ru = reset(r, u)
    z, n, h = blend(z, n + ru, h_prev)
    return z, r, n, h


def forward(U: Array, now: Slabs, before: Slabs) -> None:
    Uz, Ur, Uu = U
    z, r, n, u, h = now
    matmul_add(before.h, Uz, z)
    matmul_add(before.h, Ur, r)
    matmul_add(before.h, Uu, u)
    each(update, (z, r, n, u, before.h), (z, r, n, h))


def update_back(
    dh: Array, z: Array, r: Array, n: Array, u: Array, h_prev: Array, dh_prev: Array
) -> tuple[Array, ...]:
    dz, dn, dh_prev = blend_back(dh, z, n, h_prev, dh_prev)
    dr, du = reset_back(dn, r, u, 0)
    return dz, dr, dn, du, dh_prev


def backward(Ut: Array, now: Slabs, before: Slabs, d_now: Slabs, d_before: Slabs) -> None:
    Uz, Ur, Uu = Ut
    z, r, n, u, _ = now
    dz, dr, dn, du, dh = d_now
    each(update_back, (dh, z, r, n, u, before.h, d_before.h), (dz, dr, dn, du, d_before.h))
    matmul_add(dz, Uz, d_before.h)
    matmul_add(dr, Ur, d_before.h)
    matmul_add(du, Uu, d_before.h)


CELL = Cell(
    Slabs,
    inputs=("z", "r", "n"),
    biases=("z", "r", "n", "u"),
    recurrent={"z": "h", "r": "h", "u": "h"},
    carried=("h",),
    gates={"z": "update", "r": "reset"},
    candidate="n",
    keep="z",
    forward=forward,
    backward=backward,
)
