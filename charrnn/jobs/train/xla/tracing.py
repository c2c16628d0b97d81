"""A cell's forward step becomes a JAX function, by calling the cell's own code on stand-ins."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from charrnn.engine.backends.primitives import NORM_EPSILON
from charrnn.engine.cells.cell import Cell

# A zero state lands exactly on a corner. With these, the slopes there are the engine's: 0 for relu,
# and a half for softplus, which is the only user of a sign.
AT_CORNERS = {
    "maximum": lambda a, b: jnp.where(a <= b, b, a),
    "sign": lambda x: jnp.where(x > 0, 1.0, -1.0),
}


class Box(np.lib.mixins.NDArrayOperatorsMixin):
    """It stands for a slab. A JAX value cannot change, so writing to a slab swaps the value."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any) -> "Box":
        function: Any = AT_CORNERS.get(ufunc.__name__) or getattr(jnp, ufunc.__name__)
        return Box(function(*map(_value, inputs)))


def _value(x: Any) -> Any:
    return x.value if isinstance(x, Box) else x


def traced(rule: Callable[..., Any], *inputs: Any) -> list[Any]:
    """Returns the results of a rule for `each`, for these JAX values."""
    results = rule(*map(Box, inputs))
    return list(map(_value, results if isinstance(results, tuple) else [results]))


def _each(rule: Callable[..., Any], inputs: tuple[Any, ...], outputs: tuple[Box, ...]) -> None:
    for out, result in zip(outputs, traced(rule, *map(_value, inputs)), strict=True):
        out.value = jnp.broadcast_to(result, out.value.shape)


def _matmul(x: Box, weight: Any, out: Box) -> None:
    out.value = x.value @ weight


def _matmul_add(x: Box, weight: Any, out: Box) -> None:
    out.value += x.value @ weight


def _normalize(x: Box, out: Box) -> None:
    out.value = jax.nn.standardize(x.value, variance=x.value.var(1)[:, None], epsilon=NORM_EPSILON)


PRIMITIVES = {"each": _each, "matmul": _matmul, "matmul_add": _matmul_add, "normalize": _normalize}


def cell_step(
    cell: Cell, U: Sequence[Any], b: Sequence[Any], state: Sequence[Any], sums: Sequence[Any]
) -> tuple[list[Any], Any]:
    """Returns the next state and h. `state` has the carried slabs, and `sums` has each Wx."""
    zeros = jnp.zeros_like(state[0])
    tape = np.array([[Box(zeros), Box(zeros)] for _ in range(cell.slab_count)])
    (before, now), carried = tape.T, [cell.slabs[name] for name in cell.carried]
    for box, value in (*zip(before[carried], state, strict=True), *zip(now, sums, strict=False)):
        box.value = value

    cell.trace(PRIMITIVES, U, b, tape)
    return [box.value for box in now[carried]], now[cell.slabs["h"]].value
