"""The GRU with r = 1: it can keep its state, but the candidate always sees all of it.

z = σ(Wz x + Uz h_prev + bz)
n = tanh(Wn x + Un h_prev + bn)
h = z ⊙ h_prev + (1 − z) ⊙ n
"""

from typing import NamedTuple

from charrnn.backends.primitives import each, matmul_add
from charrnn.cells.cell import Cell
from charrnn.cells.gru import blend, blend_back
from charrnn.system.arrays import Array


class Slabs(NamedTuple):
    z: Array  # update gate: 1 keeps the old state
    n: Array  # candidate
    h: Array  # state


def forward(U: Array, now: Slabs, before: Slabs) -> None:
    Uz, Un = U
    z, n, h = now
    matmul_add(before.h, Uz, z)
    matmul_add(before.h, Un, n)
    each(blend, (z, n, before.h), (z, n, h))


def backward(Ut: Array, now: Slabs, before: Slabs, d_now: Slabs, d_before: Slabs) -> None:
    Uz, Un = Ut
    dz, dn, dh = d_now
    each(blend_back, (dh, now.z, now.n, before.h, d_before.h), (dz, dn, d_before.h))
    matmul_add(dz, Uz, d_before.h)
    matmul_add(dn, Un, d_before.h)


CELL = Cell(
    Slabs,
    inputs=("z", "n"),
    biases=("z", "n"),
    recurrent={"z": "h", "n": "h"},
    carried=("h",),
    gates={"z": "update"},
    candidate="n",
    keep="z",
    forward=forward,
    backward=backward,
)
