"""A `Cell` is all that the network needs to know about one kind of cell."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from charrnn.system.arrays import Array


class Product(NamedTuple):
    """A product Uv is added into a sum."""

    matrix: int  # its place in U
    source: int  # the slab of v
    is_previous: bool  # whether v is from the step before
    sum: int  # the slab that holds the gradient of the sum


@dataclass(frozen=True, eq=False, kw_only=True)
class Cell:
    """A cell computes one time step of a recurrent layer, forward and backward.

    A *slab* is one value of the equations, such as a gate or the state, for every row of a batch:
    an array (rows, hidden). Every cell has these three functions:

    step_of(tape, t, b)
        Returns step t of a tape, in the form that the next two take as `now` or as `before`. It is
        given the layer's b, or db for a tape of gradients, in case the cell applies that itself.
    forward(U, now, before)
        On entry the first slabs hold each Wx, plus any of its `biases`. Fills in the rest.
    backward(Ut, now, before, d_now, d_before)
        `Ut` is U transposed, and dv stands for ∂loss/∂v. On entry `d_now` holds the gradient of
        each carried slab. Leaves in the first slabs the gradient of the sums that they held, adds
        to `d_before.h`, and sets any other carried slab of `d_before`.
    """

    step_of: Callable[[Array, int, Array], Any]
    forward: Callable[..., None]
    backward: Callable[..., None]

    slab_count: int
    slabs: Mapping[str, int]
    """The place of each slab that has a name. The output is `h`."""
    carried: tuple[str, ...]
    """The slabs that make up the state."""
    recurrent: str = "h"
    """The part of the state that the next step reads, which is usually h."""
    gates: Mapping[str, str]
    """The slabs that have been through σ, each with its usual name."""
    candidate: str | None
    """The slab that holds the new content, after its tanh."""
    keep: str | None
    """The gate that preserves the state when it is near 1."""
    is_keep_inverted: bool = False
    """Whether the state is preserved by 1 − `keep` instead."""

    W: Sequence[str]
    """The names of the input matrices. `U` has the recurrent ones, and `b` the vectors."""
    U: Sequence[str]
    b: Sequence[str]
    biases: int
    """The number of biases that the engine adds to Wx. It is 0 if the cell adds its own."""
    products: tuple[Product, ...]
    """Every use of a U, from which the engine computes its gradient."""
    candidate_W: int
    """The place of the W whose sum goes into the candidate. N-gram rows are added to it."""
    candidate_U: int | None
    keep_bias: tuple[int, int] | None
    """The place in b of the keep gate's bias, and the sign that makes the gate keep more."""
    unused: Sequence[str] = ()
    """Names in its equations that cannot affect h, which is likely to be a mistake."""

    def trace(self, primitives: Mapping[str, Any], U: Any, b: Any, tape: Array) -> None:
        """Call `forward` with other functions in place of the primitives, on a tape of two steps.

        The tape holds stand-ins for slabs. So an export, or JAX, can follow what the cell does.
        """
        forward = FunctionType(self.forward.__code__, {**self.forward.__globals__, **primitives})
        forward(U, self.step_of(tape, 1, b), self.step_of(tape, 0, b))

    def stacked_products(self) -> list[tuple[Product, int]]:
        """Products of one v, with neighbouring matrices and sums, can be computed as one stack.

        Returns the first product of each stack, and how many it has. A GRU has two stacks: Uz and
        Ur, which both multiply h_prev, and Un alone.
        """
        stacks: list[tuple[Product, int]] = []
        for product in self.products:
            if stacks:
                first, count = stacks[-1]
                follower = first._replace(matrix=first.matrix + count, sum=first.sum + count)
                if product == follower:
                    stacks[-1] = first, count + 1
                    continue
            stacks.append((product, 1))
        return stacks

    def titles(self) -> dict[str, str]:
        """Returns the slabs that are worth looking at, each with its letter and what it is."""
        titles = {name: f"{name} {kind}" for name, kind in self.gates.items()}
        if self.keep:
            titles[self.keep] += " (1 - keep)" if self.is_keep_inverted else " (keep)"
        for name in filter(None, [self.candidate, *reversed(self.carried)]):
            kind = "candidate" if name not in self.carried else "memory" if name == "c" else "state"
            titles.setdefault(name, f"{name} {kind}")
        return titles

    def kept(self, gate: Array) -> Array:
        """Returns the share of the state that is preserved, given the values of `keep`."""
        return 1 - gate if self.is_keep_inverted else gate


def hand_written(slabs: tuple[str, ...], multiplied_by_U: Mapping[str, str], **fields: Any) -> Cell:
    """Describe a cell whose first slabs each start as Wx + Uv + b.

    `multiplied_by_U` names the v of each. That is the last step's value for a carried slab,
    and this step's for any other.
    """
    sums, keep = list(multiplied_by_U), fields["keep"]
    candidate = next(place for place, name in enumerate(sums) if name not in fields["gates"])
    products = (
        Product(place, slabs.index(source), source in fields["carried"], place)
        for place, source in enumerate(multiplied_by_U.values())
    )
    W, U, b = ([letter + name for name in sums] for letter in "WUb")
    return Cell(
        slab_count=len(slabs),
        slabs={name: place for place, name in enumerate(slabs)},
        W=W,
        U=U,
        b=b,
        biases=len(sums),
        products=tuple(products),
        candidate_W=candidate,
        candidate_U=candidate,
        keep_bias=keep and (sums.index(keep), 1),
        **fields,
    )


def sigmoid(x: Array) -> Array:
    """σ(x) = 1 / (1 + e⁻ˣ), in a form that cannot overflow. Its derivative is σ(1 − σ)."""
    return 0.5 * np.tanh(0.5 * x) + 0.5
