"""What a cell tells the engine about itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from charrnn.system.arrays import Array


class Product(NamedTuple):
    """Uv, added into a sum."""

    matrix: int  # its place in U
    source: int  # the slab of v
    is_previous: bool  # whether v is from the step before
    sum: int  # the slab that holds the gradient of the sum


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

    A generated cell has no `biases`, and applies its `vectors` itself. It gets them as `b`, after
    `U` or `Ut`, and `backward` adds their gradients to a last argument, `db`. It takes its slabs by
    number, from an array (slab, rows, hidden).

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
    candidate: str | None
    """The slab that holds the new content, after its tanh."""
    keep: str | None
    """The gate that preserves the state when it is near 1."""
    forward: Callable[..., None]
    backward: Callable[..., None]
    vectors: tuple[str, ...] = ()
    """Parameters with one number a unit. They stand in b, in place of `biases`."""
    is_keep_inverted: bool = False
    """Whether the state is preserved by 1 − `keep` instead."""

    def index(self, slab: str) -> int:
        return self.slabs._fields.index(slab)

    @property
    def filled(self) -> int:
        """The number of slabs that hold Wx, b or both when a step begins."""
        return max(len(self.inputs), len(self.biases))

    def products(self) -> tuple[Product, ...]:
        return tuple(
            Product(matrix, self.index(source), source in self.carried, self.index(name))
            for matrix, (name, source) in enumerate(self.recurrent.items())
        )

    def parameter_names(self) -> tuple[list[str], list[str], list[str]]:
        """Those of the equations, for each entry of W, of U and of b."""
        W, U, b = (
            [letter + slab for slab in slabs]
            for letter, slabs in zip("WUb", (self.inputs, self.recurrent, self.biases), strict=True)
        )
        return W, U, b

    def titles(self) -> dict[str, str]:
        """The slabs that are worth looking at, each with its letter and what it is."""
        titles = {name: f"{name} {kind}" for name, kind in self.gates.items()}
        if self.keep:
            titles[self.keep] += " (1 - keep)" if self.is_keep_inverted else " (keep)"
        for name in filter(None, [self.candidate, *reversed(self.carried)]):
            kind = "candidate" if name not in self.carried else "memory" if name == "c" else "state"
            titles.setdefault(name, f"{name} {kind}")
        return titles

    def warnings(self) -> list[str]:
        """Of what is allowed in its equations, but is likely to be a mistake."""
        return []

    def kept(self, gate: Array) -> Array:
        """The share of the state that is preserved, given the values of the slab `keep`."""
        return 1 - gate if self.is_keep_inverted else gate

    def keep_bias(self) -> tuple[int, int] | None:
        """The keep gate's place in b, and the sign of a bias that makes it keep more."""
        return (self.biases.index(self.keep), 1) if self.keep else None

    def candidate_input(self) -> int:
        """The slab of its Wx, which n-gram tables add to."""
        return max(slab for slab, name in enumerate(self.inputs) if name not in self.gates)

    def candidate_matrix(self) -> int | None:
        """Its place in U."""
        return max(
            (U for U, name in enumerate(self.recurrent) if name not in self.gates), default=None
        )


def sigmoid(x: Array) -> Array:
    """σ(x) = 1 / (1 + e⁻ˣ), in a form that cannot overflow. Its derivative is σ(1 − σ)."""
    return 0.5 * np.tanh(0.5 * x) + 0.5
