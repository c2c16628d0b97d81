"""A cell's equations are a graph of operations. Their derivatives are more of the same graph.

For h = tanh(a * b), the graph has a, b, a * b and h. Going backward, h hands δh * (1 - h ** 2) to
the product. The product hands that times b to a, and that times a to b.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

FUNCTIONS = ("sigmoid", "tanh", "relu", "softplus", "exp", "sqrt", "norm")


class Operation(NamedTuple):
    """An operation gives one value for each unit. A *node* is its place in its graph.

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
    transposed  any            as for products, with no W, and with each U transposed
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
        """Add up the terms. The negative ones come last, and are written as subtractions."""
        total, *rest = sorted(terms, key=lambda term: self[term].kind == "negative")
        for term in rest:
            if self[term].kind == "negative":
                total = self.node("-", total, self.negative(term))
            else:
                total = self.node("+", total, term)
        return total

    def negative(self, node: int) -> int:
        kind, operands, _ = self[node]
        return operands[0] if kind == "negative" else self.node("negative", node)

    def scaled(self, node: int, kind: str, *factors: int) -> int:
        """Multiply or divide `node` by each factor. Any minus sign stays in front."""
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
        """Returns the roots and all that they are computed from, in order. It stops at `ends`."""
        found = set(roots)
        for node in range(max(found, default=-1), -1, -1):
            if node in found and node not in ends:
                found.update(self[node].operands)
        return sorted(found)


def differentiate(
    graph: Graph, values: Mapping[str, int], carried: Iterable[str]
) -> tuple[dict[int, int], dict[int, list[tuple[int, int]]]]:
    """From the last operation to the first, each hands its gradient to its operands.

    `values` has the node of each name, and the next step or layer reads the `carried` names.

    The first result has the node of the gradient, for each node that the loss depends on. The
    second has, for each `previous` node, the U and the node of every product that it is in. Those
    terms are left out of its gradient, since a kernel can add them in place.
    """
    gradients, terms = dict[int, int](), defaultdict[int, list[int]](list)
    products = defaultdict[int, list[tuple[int, int]]](list)
    for name in carried:
        terms[values[name]].append(graph.node("arriving", detail=name))
    for node in reversed(graph.reached(terms)):
        # 1. Add up what its users have handed to it. All their products become one term.
        kind, operands, detail = graph[node]
        if kind != "previous" and node in products:
            matrices, sums = zip(*products.pop(node), strict=True)
            d_sums = (gradients[total] for total in sums)
            terms[node].append(graph.node("transposed", *d_sums, detail=(None, matrices)))
        if kind == "number" or not terms[node]:
            continue
        gradients[node] = gradient = graph.total(terms[node])

        # 2. Hand that on to its operands.
        if kind == "products":
            for matrix, operand in zip(detail[1], operands, strict=True):
                products[operand].append((matrix, node))
        elif operands:
            for operand, term in zip(operands, _chain_rule(graph, node, gradient), strict=True):
                terms[operand].append(term)
    return gradients, products


def _chain_rule(graph: Graph, y: int, dy: int) -> tuple[int, ...]:
    """Returns the term that each operand of y gets from the gradient dy."""
    kind, operands, detail = graph[y]
    a, b, one, scaled = operands[0], operands[-1], graph.number(1), graph.scaled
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
        case "softplus":
            return (scaled(dy, "*", graph.node("sigmoid", a)),)
        case "exp":
            return (scaled(dy, "*", y),)
        case "sqrt":
            return (scaled(dy, "/", graph.node("*", graph.number(2), y)),)
    return (graph.node("norm_back", a, dy),)
