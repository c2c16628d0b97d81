"""Equations become an ordinary `Cell`, which the network runs like a hand-written one."""

import hashlib
import sys
from types import ModuleType

from charrnn.engine.cells.cell import Cell
from charrnn.engine.cells.equations.kernels import write_kernels
from charrnn.engine.cells.equations.parser import Equations
from charrnn.system.arrays import Array


def equation_cell(text: str) -> Cell:
    equations = Equations(text, "Its cell")
    source, slab_count, slabs, products = write_kernels(equations)
    module, candidate = _module(source), equations.candidate

    # Find the matrices that the candidate, or else h, uses other than through a gate.
    graph, values = equations.graph, equations.values
    used = graph.reached([values[candidate or "h"]], [values[gate] for gate in equations.gates])
    sums = [graph[node].detail for node in used if graph[node].kind == "products"]
    Ws, Us = [W for W, _ in sums if W is not None], [U for _, matrices in sums for U in matrices]

    return Cell(
        step_of=step_of,
        forward=module.forward,
        backward=module.backward,
        slab_count=slab_count,
        slabs=slabs,
        carried=tuple(equations.carried),
        recurrent=equations.recurrent,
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
        candidate_U=Us[-1] if candidate and Us else None,
        keep_bias=_keep_bias(equations),
        unused=_unused(equations),
    )


def step_of(tape: Array, t: int, b: Array) -> tuple[Array, Array]:
    """Slabs go by number here, since a long named tuple takes minutes to compile."""
    return tape[:, t], b


def _keep_bias(equations: Equations) -> tuple[int, int] | None:
    """Find a vector b… that is a term of the sum inside the keep gate. Returns its row and sign."""
    if not equations.keep:
        return None
    graph = equations.graph
    [inside] = graph[equations.values[equations.keep]].operands
    terms = {inside: -1 if equations.is_keep_inverted else 1}  # the sign of each term
    while terms:
        node = max(terms)
        kind, operands, row = graph[node]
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
    return [
        name for name in values if values[name] not in live and name not in ("keep", "candidate")
    ]


def _module(source: str) -> ModuleType:
    """A module is named after its source, so that a later process finds its machine code."""
    name = "charrnn_cell_" + hashlib.sha256(source.encode()).hexdigest()[:32]
    module = ModuleType(name)
    module.__file__ = f"<{name}>"
    exec(compile(source, module.__file__, "exec"), vars(module))
    return sys.modules.setdefault(name, module)  # If two cells have one source, they share it.
