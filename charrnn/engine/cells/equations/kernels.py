"""This file writes an equation cell's forward and backward step, as Python like gru.py's.

    h = tanh(W @ x + U @ h_prev + b)     matmul_add(before[1], U[0], now[0])
                                         each(rule, (now[0], b[0]), (now[1],))

Slab 0 holds Wx when the step begins, slab 1 is h, and the rule is tanh(sum + b). Products and norms
need whole rows, so they divide a step into stages. All else that can be done in a stage is one
rule. Few values get a slab: the rest are computed again where they are needed.

The source is made of fixed words, indices and floats. No name or text of the equations is in it.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from charrnn.engine.cells.cell import Product
from charrnn.engine.cells.equations.graph import Graph, differentiate
from charrnn.engine.cells.equations.parser import Equations

BY_ROWS = ("products", "transposed", "norm", "norm_back")
# A later stage may repeat so many operations. With no limit, code would grow as the stages squared.
MOST_REPEATED = 16
CODE = {
    **{sign: f"{{0}} {sign} {{1}}" for sign in "+-*/"},
    **{name: f"np.{name}({{0}})" for name in ("tanh", "exp", "sqrt", "sign")},
    "negative": "-{0}",
    "sigmoid": "sigmoid({0})",
    "relu": "np.maximum({0}, 0.0)",
    "softplus": "np.maximum({0}, 0.0) + np.log(1.0 + np.exp(-np.sign({0}) * {0}))",
}
HEADER = """\
import numpy as np
from charrnn.engine.backends.primitives import each, matmul, matmul_add
from charrnn.engine.backends.primitives import normalize, normalize_backward
from charrnn.engine.cells.cell import sigmoid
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
    source: str  # a module with `forward` and `backward`
    slab_count: int
    slabs: dict[str, int]  # the place of each state, each gate and the candidate
    products: tuple[Product, ...]


def write_kernels(equations: Equations) -> Kernels:
    graph, values = equations.graph, equations.values

    # 1. Give a slab to each Wx, each state and each sum of products.
    numbers = itertools.count(len(equations.W))  # The engine fills the first slabs with each Wx.
    slabs = {name: next(numbers) for name in equations.carried}
    shown = [name for name in (*equations.gates, equations.candidate) if name and name not in slabs]
    live = graph.reached(values[name] for name in (*slabs, *shown))
    sums, given = dict[int, int](), dict[int, Place]()  # The step is given b and the last state.
    for node in live:
        kind, _, detail = graph[node]
        if kind == "products":
            sums[node] = next(numbers) if detail[0] is None else detail[0]
        elif kind == "vector":
            given[node] = Place("b", detail)
        elif kind == "previous":
            given[node] = Place("before", slabs[detail])
    have_gradients = {*range(len(equations.W)), *slabs.values(), *sums.values()}
    slabs |= {name: next(numbers) for name in shown if values[name] in given}

    # 2. List what the backward step must write: the gradients of the sums, of b and of the state.
    gradients, state_products = differentiate(graph, values, equations.carried)
    zero = graph.number(0)
    d_sums = dict.fromkeys(range(len(equations.W)), zero)
    d_sums |= {slab: gradients.get(node, zero) for node, slab in sums.items()}
    results = [(gradient, Place("d_now", slab)) for slab, gradient in d_sums.items()]
    results += [
        (gradients[node], Place("db", place.number))
        for node, place in given.items()
        if place.array == "b" and node in gradients
    ]
    from_above = graph.node("arriving", detail="h_prev")
    for name in equations.carried:
        gradient = gradients.get(graph.node("previous", detail=name), zero)
        if name != "h" or gradient != zero:
            total = graph.node("+", from_above, gradient) if name == "h" else gradient
            results.append((total, Place("d_before", slabs[name])))

    # 3. Write the forward step. A sum that nothing reads again gives up its slab, as when a gate
    # takes the place of its sum.
    by_rows = [node for node in live if graph[node].kind in BY_ROWS]
    kept = {values[name] for name in (*slabs, *shown)}
    kept.update(*(graph[node].operands for node in by_rows))
    stored = kept.union(given, by_rows)
    spare = sums.keys() - kept - set(graph.reached((node for node, _ in results), stored))
    forward = _Step(graph, "forward", given, (Place("now", slab) for slab in numbers))
    forward.write(
        [(values[name], Place("now", slab)) for name, slab in slabs.items()],
        {values[name] for name in shown},
        {node: Place("now", slab) for node, slab in sums.items()},
        spare,
    )
    slabs |= {name: forward.places[values[name]].number for name in shown if name not in slabs}

    # 4. Write the backward step, which may read any slab that the forward step has left.
    used = next(numbers)
    free = (Place("d_now", slab) for slab in itertools.count() if slab not in have_gradients)
    arriving = {from_above: Place("d_before", slabs["h"])}
    for name in equations.carried:
        arriving[graph.node("arriving", detail=name)] = Place("d_now", slabs[name])
    backward = _Step(graph, "backward", forward.places | arriving, free)
    backward.write(results, set(), {}, set())
    for node, uses in state_products.items():
        for matrix, total in uses:
            target = Place("d_before", given[node].number)
            backward.calls.append(f"matmul_add(d_now[{sums[total]}], U[{matrix}], {target})")

    last = max(place.number for place in backward.places.values() if place.is_slab)
    source = HEADER + forward.source(FORWARD) + backward.source(BACKWARD)
    products = (
        Product(matrix, place.number, place.array == "before", slab)
        for node, slab in sums.items()
        for matrix, operand in zip(graph[node].detail[1], graph[node].operands, strict=True)
        for place in [forward.places[operand]]
    )
    return Kernels(source, max(used, 1 + last), slabs, tuple(products))


class _Step:
    """It writes one kernel. `places` says where each value that has been computed can be read."""

    def __init__(
        self, graph: Graph, name: str, places: dict[int, Place], new_slabs: Iterator[Place]
    ) -> None:
        self._graph, self._name, self._new_slabs = graph, name, new_slabs
        self.places, self.calls, self._rules = dict(places), list[str](), list[str]()

    def source(self, first_lines: str) -> str:
        return "".join(self._rules) + first_lines + _indented(self.calls)

    def write(
        self,
        results: list[tuple[int, Place]],
        shown: set[int],
        sums: dict[int, Place],
        spare: set[int],
    ) -> None:
        """Write the code that leaves each of `results` in its place.

        The `shown` values may go to any slab. Each of `sums` has a fixed slab, but a `spare` one
        gives that up once nothing reads it.
        """
        graph, places = self._graph, self.places
        needed = graph.reached([*shown, *(node for node, _ in results)], places)
        by_rows = [node for node in needed if graph[node].kind in BY_ROWS and node not in places]
        wanted = shown.union(*(graph[node].operands for node in by_rows))
        while True:  # Each pass is one stage.
            # First come the products and norms whose operands are in slabs.
            for node in list(by_rows):
                if all(map(self._has_slab, graph[node].operands)):
                    own = (place for other, place in results if other == node and place.is_slab)
                    places[node] = sums.get(node) or next(own, None) or next(self._new_slabs)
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
            placed = {node for node, place in outputs if place.is_slab}
            unplaced = sorted(wanted - waiting - placed)
            done = placed.union(places, unplaced)
            later = [*(wanted & waiting), *(node for node, _ in results)]
            unplaced += self._worth_a_slab([*unplaced, *(node for node, _ in outputs)], later, done)

            # Its outputs that have no place yet take spare slabs, and then new ones.
            read_later = graph.reached(later, done.union(unplaced))
            freed = sorted(spare.intersection(places).difference(read_later))[: len(unplaced)]
            slabs = itertools.chain([places[node] for node in freed], self._new_slabs)
            outputs += zip(unplaced, slabs, strict=False)
            self._each(outputs)
            for node in freed:
                del places[node]
            for node, place in outputs:
                if place.is_slab and not self._has_slab(node):
                    places[node] = place

    def _worth_a_slab(self, now: list[int], later: list[int], done: set[int]) -> list[int]:
        """Returns what later stages read of this one, if to compute it again takes much code."""
        graph = self._graph
        needed = set(graph.reached(later, done)) - done
        computed = graph.reached(now, self.places)
        shared = {node for node in computed if node in needed and graph[node].operands}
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
        W, matrices = detail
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
            return repr(detail)
        if kind == "power":
            product = " * ".join(names * abs(detail))
            return product if detail > 0 else f"1.0 / ({product})"
        return CODE[kind].format(*names)


def _indented(lines: list[str]) -> str:
    return "".join(f"    {line}\n" for line in lines)
