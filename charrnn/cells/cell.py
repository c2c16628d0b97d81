"""What a cell tells the engine about itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from charrnn.system.arrays import Array


@dataclass(frozen=True, eq=False)
class Cell:
    """One time step of a recurrent layer, forward and backward.

    A *slab* is one value of the equations, such as a gate or the state, for every row of a batch:
    an array (rows, hidden). `now` and `before` are this step's and the last step's slabs.

    forward(U, now, before)
        On entry each slab in `biases` holds its Wx + b. Fills in the rest of `now`.
    backward(Ut, now, before, d_now, d_before)
        `Ut` is U transposed, and dv stands for ∂loss/∂v. On entry `d_now` holds the gradient of
        each carried slab. Leaves in each gate's slab the gradient of the sum *inside* its σ or
        tanh, adds to `d_before.h`, and sets any other carried slab of `d_before`.

    The engine derives the parameters, and their gradients, from the names below.
    """

    slabs: Any
    """A NamedTuple class with a field for each slab, those of `biases` first. The output is `h`."""
    inputs: tuple[str, ...]
    """The slabs that have an input matrix W."""
    biases: tuple[str, ...]
    """The slabs that have a bias b: those of `inputs`, then any others."""
    recurrent: Mapping[str, str]
    """The slabs that have a recurrent matrix U, each with the slab that the matrix multiplies.
    That is the last step's value for a carried slab, and this step's for any other."""
    carried: tuple[str, ...]
    """The slabs that make up the state."""
    gates: Mapping[str, str]
    """The slabs that have been through σ, each with its usual name."""
    candidate: str
    """The slab that holds the new content, after its tanh."""
    keep: str | None
    """The gate that preserves the state when it is near 1."""
    forward: Callable[..., None]
    backward: Callable[..., None]

    def index(self, slab: str) -> int:
        return self.slabs._fields.index(slab)


def sigmoid(x: Array) -> Array:
    """σ(x) = 1 / (1 + e⁻ˣ), in a form that cannot overflow. Its derivative is σ(1 − σ)."""
    return 0.5 * np.tanh(0.5 * x) + 0.5
