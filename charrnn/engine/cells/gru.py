"""The gated recurrent unit (Cho et al., 2014).

z = σ(Wz x + Uz h_prev + bz)
r = σ(Wr x + Ur h_prev + br)
n = tanh(Wn x + Un (r ⊙ h_prev) + bn)
h = z ⊙ h_prev + (1 − z) ⊙ n
"""

from typing import NamedTuple

import numpy as np

from charrnn.engine.backends.primitives import each, matmul, matmul_add
from charrnn.engine.cells.cell import hand_written, sigmoid
from charrnn.system.arrays import Array


class Slabs(NamedTuple):
    z: Array  # update gate: 1 keeps the old state
    r: Array  # reset gate: 0 hides the old state from the candidate
    n: Array  # candidate
    rh: Array  # r ⊙ h_prev
    h: Array  # state


def step_of(tape: Array, t: int, b: Array) -> Slabs:
    z, r, n, rh, h = tape[:, t]
    return Slabs(z, r, n, rh, h)


def reset(r: Array, h_prev: Array) -> tuple[Array, Array]:
    r = sigmoid(r)
    return r, r * h_prev


def blend(z: Array, n: Array, h_prev: Array) -> tuple[Array, Array, Array]:
    z = sigmoid(z)
    n = np.tanh(n)
    h = z * h_prev + (1 - z) * n
    return z, n, h


def forward(U: Array, now: Slabs, before: Slabs) -> None:
    """On entry z, r and n hold Wx + b. Each gets its product with U, and then its σ or tanh."""
    Uz, Ur, Un = U
    z, r, n, rh, h = now
    matmul_add(before.h, Uz, z)
    matmul_add(before.h, Ur, r)
    each(reset, (r, before.h), (r, rh))
    matmul_add(rh, Un, n)
    each(blend, (z, n, before.h), (z, n, h))


def blend_back(dh: Array, z: Array, n: Array, h_prev: Array, dh_prev: Array) -> tuple[Array, ...]:
    dz = dh * (h_prev - n) * z * (1 - z)
    dn = dh * (1 - z) * (1 - n * n)
    return dz, dn, dh_prev + dh * z


def reset_back(drh: Array, r: Array, h_prev: Array, dh_prev: Array) -> tuple[Array, Array]:
    dr = drh * h_prev * r * (1 - r)
    return dr, dh_prev + drh * r


def backward(Ut: Array, now: Slabs, before: Slabs, d_now: Slabs, d_before: Slabs) -> None:
    """dz, dr and dn are the gradients of the sums inside σ and tanh. `Ut` is U transposed."""
    Uzt, Urt, Unt = Ut
    dz, dr, dn, drh, dh = d_now
    each(blend_back, (dh, now.z, now.n, before.h, d_before.h), (dz, dn, d_before.h))
    matmul(dn, Unt, drh)
    each(reset_back, (drh, now.r, before.h, d_before.h), (dr, d_before.h))
    matmul_add(dz, Uzt, d_before.h)
    matmul_add(dr, Urt, d_before.h)


CELL = hand_written(
    Slabs._fields,
    multiplied_by_U={"z": "h", "r": "h", "n": "rh"},
    carried=("h",),
    gates={"z": "update", "r": "reset"},
    candidate="n",
    keep="z",
    step_of=step_of,
    forward=forward,
    backward=backward,
)
