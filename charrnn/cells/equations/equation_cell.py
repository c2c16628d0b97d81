"""Equations as an ordinary `Cell`, for the one BPTT engine."""

import functools
import hashlib
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType

from charrnn.cells.cell import Cell, Product
from charrnn.cells.equations.kernels import write_kernels
from charrnn.cells.equations.parser import Equations

_loading = threading.Lock()


@dataclass(frozen=True, eq=False, kw_only=True)
class EquationCell(Cell):
    """`inputs` and `recurrent` name its matrices, not slabs. All its biases are `vectors`."""

    equations: Equations
    places: Mapping[str, int]
    own_products: tuple[Product, ...]

    def index(self, slab: str) -> int:
        return self.places[slab]

    def products(self) -> tuple[Product, ...]:
        return self.own_products

    def parameter_names(self) -> tuple[list[str], list[str], list[str]]:
        return self.equations.W, self.equations.U, self.equations.vectors

    def keep_bias(self) -> tuple[int, int] | None:
        """A b… that is a term of the sum inside the keep gate."""
        if not self.keep:
            return None
        graph = self.equations.graph
        terms = {
            graph[self.equations.values[self.keep]].operands[0]: -1 if self.is_keep_inverted else 1
        }
        while terms:
            kind, operands, row = graph[node := max(terms)]
            sign = terms.pop(node)
            if kind == "vector" and self.vectors[row].startswith("b"):
                return row, sign
            signs = {"+": (sign, sign), "-": (sign, -sign), "negative": (-sign,)}
            terms |= zip(operands, signs.get(kind, ()), strict=False)
        return None

    def candidate_input(self) -> int:
        """The last Wx that the candidate or else h uses, other than through a gate, if any does."""
        used = [W for W, _ in self._products_in(self.candidate or "h") if W is not None]
        return max(used, default=len(self.inputs) - 1)

    def candidate_matrix(self) -> int | None:
        used = [U for _, matrices in self._products_in(self.candidate) for U in matrices]
        return used[-1] if used else None

    def _products_in(self, name: str | None) -> list[tuple[int | None, tuple[int, ...]]]:
        """The W and each U of every sum that this value uses, other than through a gate."""
        graph, values = self.equations.graph, self.equations.values
        gates = {values[gate] for gate in self.gates}
        nodes = graph.reached([values[name]], gates) if name else []
        return [graph[n].detail for n in nodes if graph[n].kind == "products"]

    def warnings(self) -> list[str]:
        graph, values = self.equations.graph, self.equations.values
        states, live = set[str](), [values["h"]]
        while True:
            live = graph.reached([*live, *(values[name] for name in states)])
            before, states = states, {graph[n].detail for n in live if graph[n].kind == "previous"}
            if states == before:
                break
        unused = [n for n in values if values[n] not in live and n not in ("keep", "candidate")]
        return [f"{', '.join(unused)} cannot affect h."] if unused else []


@functools.cache
def equation_cell(text: str) -> EquationCell:
    equations = Equations(text, "Its cell")
    source, places, products = write_kernels(equations)
    module = _module(source)
    return EquationCell(
        module.Slabs,
        inputs=tuple(equations.W),
        biases=(),
        recurrent=dict.fromkeys(equations.U, ""),
        carried=tuple(equations.carried),
        gates=dict.fromkeys(equations.gates, "gate"),
        candidate=equations.candidate,
        keep=equations.keep,
        forward=module.forward,
        backward=module.backward,
        vectors=tuple(equations.vectors),
        is_keep_inverted=equations.is_keep_inverted,
        equations=equations,
        places=places,
        own_products=products,
    )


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
