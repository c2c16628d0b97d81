"""The GRU with z = 0: it can ignore its state, but has no way to keep it.

r = σ(Wr x + Ur h_prev + br)
h = tanh(Wn x + Un (r ⊙ h_prev) + bn)
"""

from typing import NamedTuple

from charrnn.backends.primitives import each, matmul, matmul_add
from charrnn.cells.cell import Cell
from charrnn.cells.gru import reset, reset_back
from charrnn.cells.rnn import squash, squash_back
from charrnn.system.arrays import Array


class Slabs(NamedTuple):
    r: Array  # reset gate: 0 hides the old state
    n: Array  # the sum inside tanh
    rh: Array  # r ⊙ h_prev
    h: Array  # state


def forward(U: Array, now: Slabs, before: Slabs) -> None:
    Ur, Un = U
    r, n, rh, h = now
    matmul_add(before.h, Ur, r)
    each(reset, (r, before.h), (r, rh))
    matmul_add(rh, Un, n)
    each(squash, (n,), (h,))


def backward(Ut: Array, now: Slabs, before: Slabs, d_now: Slabs, d_before: Slabs) -> None:
    Ur, Un = Ut
    dr, dn, drh, dh = d_now
    each(squash_back, (dh, now.h), (dn,))
    matmul(dn, Un, drh)
    each(reset_back, (drh, now.r, before.h, d_before.h), (dr, d_before.h))
    matmul_add(dr, Ur, d_before.h)


CELL = Cell(
    Slabs,
    inputs=("r", "n"),
    biases=("r", "n"),
    recurrent={"r": "h", "n": "rh"},
    carried=("h",),
    gates={"r": "reset"},
    candidate="h",
    keep=None,
    forward=forward,
    backward=backward,
)
