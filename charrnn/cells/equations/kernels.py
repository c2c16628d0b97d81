"""The forward and backward step of an equation cell, as Python like that of the hand-written cells.

    h = tanh(W @ x + U @ h_prev + b)     matmul_add(before[1], U[0], now[0])
                                         each(rule, (now[0], b[0]), (now[1],))

Slab 0 holds Wx when the step begins, slab 1 is h, and the rule is tanh(sum + b). Products and norms
need whole rows, so they divide a step into stages. All else that can be done in a stage is one
rule. Few values get a slab: the rest are computed again where they are needed.

The source is made of fixed words, indices and floats. No name or text of the equations is in it.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from charrnn.cells.cell import Product
from charrnn.cells.equations.graph import Graph, differentiate
from charrnn.cells.equations.parser import Equations

BY_ROWS = ("products", "transposed", "norm", "norm_back")
MOST_REPEATED = 16  # operations. Without a limit, code would grow as the square of the stages.
CODE = {
    **{sign: f"{{0}} {sign} {{1}}" for sign in "+-*/"},
    **{name: f"np.{name}({{0}})" for name in ("tanh", "exp", "sqrt", "sign")},
    "negative": "-{0}",
    "sigmoid": "sigmoid({0})",
    "relu": "np.maximum({0}, 0.0)",
}
HEADER = """\
import numpy as np
from charrnn.backends.primitives import each, matmul, matmul_add, normalize, normalize_backward
from charrnn.cells.cell import sigmoid
"""
FORWARD = """\
def forward(U, now_and_b, before_and_b):
    now, b, before = now_and_b[0], now_and_b[1], before_and_b[0]
"""
BACKWARD = """\
def backward(U, now_and_b, before_and_b, d_now_and_db, d_before_and_db):
    now, b, before = now_and_b[0], now_and_b[1], before_and_b[0]
    d_now, db, d_before = d_now_and_db[0], d_now_and_db[1], d_before_and_db[0]
"""


class Place(NamedTuple):
    array: str  # an argument of the kernel
    number: int

    def __str__(self) -> str:
        return f"{self.array}[{self.number}]"

    @property
    def is_slab(self) -> bool:
        return self.array not in ("b", "db")


class Kernels(NamedTuple):
    source: str  # of a module with `forward` and `backward`
    slab_count: int
    slabs: dict[str, int]  # of the states, the gates and the candidate
    products: tuple[Product, ...]


def write_kernels(equations: Equations) -> Kernels:
    graph, values = equations.graph, equations.values

    # 1. Give a slab to each Wx, each state and each sum of products.
    numbers = itertools.count(len(equations.W))  # The engine fills the first slabs with each Wx.
    slabs = {name: next(numbers) for name in equations.carried}
    shown = [name for name in (*equations.gates, equations.candidate) if name and name not in slabs]
    live = graph.reached(values[name] for name in (*slabs, *shown))
    sums = {n: graph[n].detail[0] for n in live if graph[n].kind == "products"}
    sums = {node: next(numbers) if W is None else W for node, W in sums.items()}
    own_gradients = {*range(len(equations.W)), *slabs.values(), *sums.values()}
    given = {n: Place("b", graph[n].detail) for n in live if graph[n].kind == "vector"}
    given |= {
        n: Place("before", slabs[graph[n].detail]) for n in live if graph[n].kind == "previous"
    }
    slabs |= {name: next(numbers) for name in shown if values[name] in given}

    # 2. List what the backward step must write: the gradients of the sums, of b and of the state.
    gradients = differentiate(graph, {name: values[name] for name in equations.carried})
    zero, by_slab = graph.number(0), {slab: node for node, slab in sums.items()}
    results = [
        (gradients.of.get(by_slab.get(slab, -1), zero), Place("d_now", slab))
        for slab in sorted({*range(len(equations.W)), *by_slab})
    ]
    results += [
        (gradients.of[node], Place("db", place.number))
        for node, place in given.items()
        if place.array == "b" and node in gradients.of
    ]
    from_above = graph.node("arriving", detail="h_prev")
    for name in equations.carried:
        gradient = gradients.of.get(graph.node("previous", detail=name), zero)
        if name != "h" or gradient != zero:
            total = graph.node("+", from_above, gradient) if name == "h" else gradient
            results.append((total, Place("d_before", slabs[name])))

    # 3. Write the forward step. A sum that nothing reads again gives up its slab, as when a gate
    # takes the place of its sum.
    operands = {o for node in live if graph[node].kind in BY_ROWS for o in graph[node].operands}
    kept = {values[name] for name in (*slabs, *shown)} | operands
    stored = kept | {*given, *(node for node in live if graph[node].kind in BY_ROWS)}
    spare = sums.keys() - kept - set(graph.reached((node for node, _ in results), stored))
    forward = _Step(graph, "forward", given, lambda: Place("now", next(numbers)))
    forward.write(
        [(values[name], Place("now", slab)) for name, slab in slabs.items()],
        {values[name] for name in shown},
        {node: Place("now", slab) for node, slab in sums.items()},
        spare,
    )
    slabs |= {name: forward.places[values[name]].number for name in shown if name not in slabs}

    # 4. Write the backward step, which may read any slab that the forward step has left.
    used = next(numbers)
    free: Iterator[int] = (n for n in itertools.count() if n not in own_gradients)
    arriving = {from_above: Place("d_before", slabs["h"])}
    for name in equations.carried:
        arriving[graph.node("arriving", detail=name)] = Place("d_now", slabs[name])
    backward = _Step(
        graph, "backward", forward.places | arriving, lambda: Place("d_now", next(free))
    )
    backward.write(results, set(), {}, set())
    for node, uses in gradients.through_matrices.items():
        for matrix, total in uses:
            target = Place("d_before", given[node].number)
            backward.calls.append(f"matmul_add(d_now[{sums[total]}], U[{matrix}], {target})")

    count = max(used, 1 + max(p.number for p in backward.places.values() if p.is_slab))
    source = HEADER + forward.source(FORWARD)
    source += backward.source(BACKWARD)
    products = (
        Product(matrix, place.number, place.array == "before", slab)
        for node, slab in sums.items()
        for matrix, operand in zip(graph[node].detail[1], graph[node].operands, strict=True)
        for place in [forward.places[operand]]
    )
    return Kernels(source, count, slabs, tuple(products))


class _Step:
    """Writes one kernel. `places` says where each value that has been computed can be read."""

    def __init__(
        self, graph: Graph, name: str, places: dict[int, Place], new_slab: Callable[[], Place]
    ) -> None:
        self._graph, self._name, self._new_slab = graph, name, new_slab
        self.places, self.calls, self._rules = dict(places), list[str](), list[str]()

    def source(self, first_lines: str) -> str:
        return "".join(self._rules) + first_lines + _indented(self.calls)

    def write(
        self, results: list[tuple[int, Place]], shown: set[int], sums: dict[int, Place],
        spare: set[int],
    ) -> None:  # fmt: skip
        """`shown` may go to any slab. `sums` have fixed slabs, which the `spare` ones may lose."""
        graph, places = self._graph, self.places
        needed = graph.reached([*shown, *(node for node, _ in results)], places)
        by_rows = [node for node in needed if graph[node].kind in BY_ROWS and node not in places]
        wanted = shown.union(*(graph[node].operands for node in by_rows))
        while True:  # Each pass is one stage.
            # First come the products and norms whose operands are in slabs.
            for node in list(by_rows):
                if all(map(self._has_slab, graph[node].operands)):
                    own = (place for n, place in results if n == node and place.is_slab)
                    places[node] = sums.get(node) or next(own, None) or self._new_slab()
                    by_rows.remove(node)
                    self._call(node)
            results = [(node, place) for node, place in results if places.get(node) != place]
            wanted = {node for node in wanted if not self._has_slab(node)}
            if not results and not wanted:
                return

            # Then one rule computes all that does not wait for another of those.
            waiting = set(by_rows)
            for node in needed:
                if node not in places and waiting.intersection(graph[node].operands):
                    waiting.add(node)
            outputs = [(node, place) for node, place in results if node not in waiting]
            results = [(node, place) for node, place in results if node in waiting]
            loose = sorted(wanted - waiting - {node for node, place in outputs if place.is_slab})
            done = {*places, *loose, *(node for node, place in outputs if place.is_slab)}
            later = [*(wanted & waiting), *(node for node, _ in results)]
            loose += self._worth_a_slab([*loose, *(node for node, _ in outputs)], later, done)
            read_later = graph.reached(later, done.union(loose))
            freed = sorted(spare.intersection(places).difference(read_later))[: len(loose)]
            slabs = itertools.chain([places[node] for node in freed], iter(self._new_slab, None))
            outputs += zip(loose, slabs, strict=False)
            self._each(outputs)
            for node in freed:
                del places[node]
            for node, place in outputs:
                if place.is_slab and not self._has_slab(node):
                    places[node] = place

    def _worth_a_slab(self, now: list[int], later: list[int], done: set[int]) -> list[int]:
        """What later stages read of this one, if computing it again would take much code."""
        graph = self._graph
        needed = set(graph.reached(later, done)) - done
        shared = {n for n in graph.reached(now, self.places) if n in needed and graph[n].operands}
        read = {operand for node in needed - shared for operand in graph[node].operands}
        return sorted(shared & read.union(later)) if len(shared) > MOST_REPEATED else []

    def _has_slab(self, node: int) -> bool:
        return node in self.places and self.places[node].is_slab

    def _call(self, node: int) -> None:
        kind, operands, detail = self._graph[node]
        sources, out = [self.places[operand] for operand in operands], self.places[node]
        if kind in ("norm", "norm_back"):
            function = "normalize" if kind == "norm" else "normalize_backward"
            self.calls.append(f"{function}({', '.join(map(str, sources))}, {out})")
            return
        W, matrices = detail if kind == "products" else (None, detail)
        for number, (source, matrix) in enumerate(zip(sources, matrices, strict=True)):
            function = "matmul" if number == 0 and W is None else "matmul_add"
            self.calls.append(f"{function}({source}, U[{matrix}], {out})")

    def _each(self, outputs: list[tuple[int, Place]]) -> None:
        nodes = self._graph.reached((node for node, _ in outputs), self.places)
        inputs = [node for node in nodes if node in self.places]
        body = [f"v{node} = {self._code(node)}" for node in nodes if node not in self.places]
        # An input is copied, since its slab may be written before this output is.
        returned = (f"1.0 * v{node}" if node in inputs else f"v{node}" for node, _ in outputs)
        name = f"{self._name}_rule_{len(self._rules)}"
        arguments = ", ".join(f"v{node}" for node in inputs)
        body.append(f"return {', '.join(returned)}")
        self._rules.append(f"def {name}({arguments}):\n" + _indented(body))
        read = "".join(f"{self.places[node]}, " for node in inputs)
        written = "".join(f"{place}, " for _, place in outputs)
        self.calls.append(f"each({name}, ({read}), ({written}))")

    def _code(self, node: int) -> str:
        kind, operands, detail = self._graph[node]
        names = [f"v{operand}" for operand in operands]
        if kind == "number":
            return repr(float(detail))
        if kind == "power":
            product = " * ".join(names * abs(detail))
            return product if detail > 0 else f"1.0 / ({product})"
        return CODE[kind].format(*names)


def _indented(lines: list[str]) -> str:
    return "".join(f"    {line}\n" for line in lines)
