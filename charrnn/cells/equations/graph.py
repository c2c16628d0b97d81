"""A cell's equations as a graph of operations, and their derivatives as more of the same graph."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

FUNCTIONS = ("sigmoid", "tanh", "relu", "exp", "sqrt", "norm")


class Operation(NamedTuple):
    """One value for each unit. A *node* is an operation's place in its graph.

    kind        operands       detail
    number      none           the number
    vector      none           which row of the layer's b
    previous    none           the name whose value at the step before this is
    products    any            (which W multiplies x, or None; which U multiplies each operand)
    + - * /     two
    negative    one
    power       one            a whole exponent
    FUNCTIONS   one

    Derivatives also have these:

    arriving    none           the name whose gradient this is, from later steps and layers
    transposed  any            which U's transpose multiplies each operand; they are summed
    norm_back   v, δnorm(v)
    sign        one
    """

    kind: str
    operands: tuple[int, ...] = ()
    detail: Any = None


class Graph:
    """Every operand comes before the operations that use it, and no operation is there twice."""

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self._nodes: dict[Operation, int] = {}

    def __getitem__(self, node: int) -> Operation:
        return self.operations[node]

    def node(self, kind: str, *operands: int, detail: Any = None) -> int:
        operation = Operation(kind, operands, detail)
        if operation not in self._nodes:
            self._nodes[operation] = len(self.operations)
            self.operations.append(operation)
        return self._nodes[operation]

    def number(self, value: float) -> int:
        return self.node("number", detail=float(value))

    def total(self, terms: Iterable[int]) -> int:
        """Their sum, with a subtraction in place of each negative term if another is positive."""
        total, *rest = sorted(terms, key=lambda t: self[t].kind == "negative") or [self.number(0)]
        for term in rest:
            is_negative = self[term].kind == "negative"
            total = self.node(
                "-+"[not is_negative], total, self.negative(term) if is_negative else term
            )
        return total

    def negative(self, node: int) -> int:
        kind, operands, _ = self[node]
        return operands[0] if kind == "negative" else self.node("negative", node)

    def scaled(self, node: int, kind: str, *factors: int) -> int:
        """`node` times or over each factor, with any minus sign kept in front."""
        if self[node].kind == "negative":
            return self.negative(self.scaled(self.negative(node), kind, *factors))
        for factor in factors:
            node = node if factor == self.number(1) else self.node(kind, node, factor)
        return node

    def power(self, node: int, exponent: int) -> int:
        if exponent in (0, 1):
            return node if exponent else self.number(1)
        return self.node("power", node, detail=exponent)

    def reached(self, roots: Iterable[int], ends: Container[int] = ()) -> list[int]:
        """The roots and all that they are computed from, in order. It stops at `ends`."""
        found = set(roots)
        for node in range(max(found, default=-1), -1, -1):
            if node in found and node not in ends:
                found.update(self[node].operands)
        return sorted(found)


class Gradients(NamedTuple):
    of: dict[int, int]
    """For each node that the loss depends on, the node of its gradient."""
    through_matrices: dict[int, list[tuple[int, int]]]
    """For a `previous` node, the U and the `products` node of each product that it is in. Their
    terms are left out of its gradient, since they can be added in place."""


def differentiate(graph: Graph, carried: Mapping[str, int]) -> Gradients:
    """Reverse mode: from the last operation to the first, each hands its gradient to its operands.

    `carried` has the node of each value that the next step or layer reads.
    """
    terms = defaultdict[int, list[int]](list)
    products = defaultdict[int, list[tuple[int, int]]](list)
    for name, node in carried.items():
        terms[node].append(graph.node("arriving", detail=name))
    of = dict[int, int]()
    for node in reversed(graph.reached(carried.values())):
        kind, operands, detail = graph[node]
        if kind != "previous" and (uses := products.pop(node, None)):
            matrices, sums = zip(*uses, strict=True)
            terms[node].append(
                graph.node("transposed", *map(of.__getitem__, sums), detail=matrices)
            )
        if kind == "number" or not terms[node]:
            continue
        of[node] = graph.total(terms[node])
        if kind == "products":
            for matrix, operand in zip(detail[1], operands, strict=True):
                products[operand].append((matrix, node))
        elif operands:
            for operand, term in zip(operands, _chain_rule(graph, node, of[node]), strict=True):
                terms[operand].append(term)
    return Gradients(of, dict(products))


def _chain_rule(graph: Graph, y: int, dy: int) -> tuple[int, ...]:
    """What each operand of y gets from its gradient dy."""
    kind, (a, *others), detail = graph[y]
    b, one, scaled = others[0] if others else a, graph.number(1), graph.scaled
    match kind:
        case "+":
            return dy, dy
        case "-":
            return dy, graph.negative(dy)
        case "*":
            return scaled(dy, "*", b), scaled(dy, "*", a)
        case "/":
            return scaled(dy, "/", b), graph.negative(scaled(scaled(dy, "*", y), "/", b))
        case "negative":
            return (graph.negative(dy),)
        case "power":
            return (scaled(dy, "*", graph.number(detail), graph.power(a, detail - 1)),)
        case "sigmoid":
            return (scaled(dy, "*", y, graph.node("-", one, y)),)
        case "tanh":
            return (scaled(dy, "*", graph.node("-", one, graph.power(y, 2))),)
        case "relu":
            return (scaled(dy, "*", graph.node("sign", y)),)
        case "exp":
            return (scaled(dy, "*", y),)
        case "sqrt":
            return (scaled(dy, "/", graph.node("*", graph.number(2), y)),)
    return (graph.node("norm_back", a, dy),)
