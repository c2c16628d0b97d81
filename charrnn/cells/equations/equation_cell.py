"""Equations as an ordinary `Cell`, for the one BPTT engine."""

import hashlib
import sys
import threading
from types import ModuleType
from typing import Any

from charrnn.cells.cell import Cell
from charrnn.cells.equations.kernels import write_kernels
from charrnn.cells.equations.parser import Equations
from charrnn.system.arrays import Array

_loading = threading.Lock()


def equation_cell(text: str) -> Cell:
    equations = Equations(text, "Its cell")
    source, slab_count, slabs, products = write_kernels(equations)
    module, candidate = _module(source), equations.candidate
    Ws = [W for W, _ in _products_in(equations, candidate or "h") if W is not None]
    Us = [U for _, matrices in _products_in(equations, candidate) for U in matrices]
    return Cell(
        step_of=step_of,
        forward=module.forward,
        backward=module.backward,
        slab_count=slab_count,
        slabs=slabs,
        carried=tuple(equations.carried),
        gates=dict.fromkeys(equations.gates, "gate"),
        candidate=candidate,
        keep=equations.keep,
        is_keep_inverted=equations.is_keep_inverted,
        W=equations.W,
        U=equations.U,
        b=equations.vectors,
        biases=0,
        products=products,
        candidate_W=max(Ws, default=len(equations.W) - 1),
        candidate_U=Us[-1] if Us else None,
        keep_bias=_keep_bias(equations),
        unused=_unused(equations),
    )


def step_of(tape: Array, t: int, b: Array) -> tuple[Array, Array]:
    """Slabs go by number here, since a long named tuple takes minutes to compile."""
    return tape[:, t], b


def _products_in(equations: Equations, name: str | None) -> list[Any]:
    """The W and each U of every sum that this value uses, other than through a gate."""
    graph, values = equations.graph, equations.values
    nodes = (
        graph.reached([values[name]], {values[gate] for gate in equations.gates}) if name else []
    )
    return [graph[node].detail for node in nodes if graph[node].kind == "products"]


def _keep_bias(equations: Equations) -> tuple[int, int] | None:
    """A b… that is a term of the sum inside the keep gate."""
    graph, terms = equations.graph, {}
    if equations.keep:
        terms[graph[equations.values[equations.keep]].operands[0]] = (
            -1 if equations.is_keep_inverted else 1
        )
    while terms:
        kind, operands, row = graph[node := max(terms)]
        sign = terms.pop(node)
        if kind == "vector" and equations.vectors[row].startswith("b"):
            return row, sign
        signs = {"+": (sign, sign), "-": (sign, -sign), "negative": (-sign,)}
        terms |= zip(operands, signs.get(kind, ()), strict=False)
    return None


def _unused(equations: Equations) -> list[str]:
    graph, values = equations.graph, equations.values
    live = [values["h"]]
    for _ in equations.carried:  # Each round may bring in another state.
        live = graph.reached(live)
        live += [values[graph[node].detail] for node in live if graph[node].kind == "previous"]
    live = graph.reached(live)
    return [
        name for name in values if values[name] not in live and name not in ("keep", "candidate")
    ]


def _module(source: str) -> ModuleType:
    """Named after its source, so that Numba finds its machine code again in a later process."""
    name = "charrnn_cell_" + hashlib.sha256(source.encode()).hexdigest()[:32]
    with _loading:
        if name not in sys.modules:
            module = ModuleType(name)
            module.__file__ = f"<{name}>"
            exec(compile(source, module.__file__, "exec"), vars(module))
            sys.modules[name] = module
    return sys.modules[name]
