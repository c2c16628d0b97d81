"""This file writes out the backward pass of a cell's equations, for a person to read.

    h = tanh(W @ x + U @ h_prev)     δh_sum = δh * (1 - h ** 2)
                                     δh_prev += U.T @ δh_sum
                                     δU += outer(δh_sum, h_prev), and so on for x and W

These lines are printed from the same graph that the kernels are written from.
"""

from collections import Counter

from charrnn.engine.cells.equations.graph import FUNCTIONS, differentiate
from charrnn.engine.cells.equations.parser import Equations

SUM, PRODUCT, POWER, ATOM = range(4)  # how tightly each binds
Text = tuple[str, int]  # an expression, and how tightly it binds
LEAVES = ("vector", "previous")  # Their gradients leave the step.


def derivatives(equations: Equations) -> list[str]:
    """Returns a line for each gradient, in an order in which they can be computed."""
    graph, values = equations.graph, equations.values
    gradients, _ = differentiate(graph, values, equations.carried)
    printer, lines = _Printer(equations), []

    # 1. Find the values that deserve a name: those inside a function, and those used twice.
    inside = {
        graph[node].operands[0]: name
        for node, name in printer.names.items()
        if graph[node].kind in FUNCTIONS
    }
    uses = Counter(gradients[node] for node in gradients if graph[node].kind in LEAVES)
    for node in graph.reached(gradients.values()):
        uses.update(graph[node].operands)
    for name in equations.carried:
        arriving = graph.node("arriving", detail=name)
        is_whole = gradients.get(values[name]) == arriving
        printer.names[arriving] = f"δ{name}" if is_whole else f"δ{name}_later"

    # 2. Write the gradient of each of those, from the last equation to the first.
    unnamed = 0
    for node, gradient in gradients.items():
        kind = graph[node].kind
        if kind in LEAVES:
            continue
        if known := printer.names.get(gradient):
            if known != f"δ{printer.names.get(node, known[1:])}":
                lines.append(f"δ{printer.names[node]} = {known}")
            continue
        if node in printer.names:
            name, where = printer.names[node], ""
        elif node in inside:
            name, where = f"{inside[node]}_sum", ""
        elif kind == "products" or uses[gradient] > 1:
            unnamed += 1
            name = f"t{unnamed}"
            where = f", where {name} is {printer.text(node)}"
        else:
            continue
        lines.append(f"δ{name} = {printer.text(gradient)}{where}")
        printer.names[gradient] = f"δ{name}"

    # 3. Collect the terms of the gradients that leave the step.
    states = [f"{name}_prev" for name in equations.carried]
    terms: dict[str, list[str]] = {
        name: [] for name in (*states, "x", *equations.W, *equations.U, *equations.vectors)
    }
    for node, gradient in reversed(gradients.items()):
        kind, operands, detail = graph[node]
        if kind in LEAVES:
            terms[printer.text(node)].insert(0, printer.text(gradient))
        elif kind == "products":
            d_sum = printer.text(gradient, ATOM)
            if detail[0] is not None:
                W = equations.W[detail[0]]
                terms["x"].append(f"{W}.T @ {d_sum}")
                terms[W].append(f"outer({d_sum}, x)")
            for matrix, operand in zip(detail[1], operands, strict=True):
                U, v = equations.U[matrix], printer.text(operand)
                terms[U].append(f"outer({d_sum}, {v})")
                if graph[operand].kind == "previous":
                    terms[v].append(f"{U}.T @ {d_sum}")
    return lines + [f"δ{name} += {' + '.join(parts)}" for name, parts in terms.items() if parts]


class _Printer:
    def __init__(self, equations: Equations) -> None:
        self._equations, self._graph = equations, equations.graph
        # `keep` only marks a gate, so it is not used as a name for 1 - z.
        pairs = reversed(equations.values.items())
        self.names = {
            node: name for name, node in pairs if name != "keep" or name in equations.gates
        }

    def text(self, node: int, least: int = SUM) -> str:
        """Returns the node as an expression, in brackets if it binds less tightly than `least`."""
        texts = dict[int, Text]()
        for part in self._graph.reached([node], self.names):
            texts[part] = self._operation(part, texts)
        return _bracketed(texts[node], least)

    def _operation(self, node: int, texts: dict[int, Text]) -> Text:
        kind, operands, detail = self._graph[node]
        if kind == "vector":
            return self._equations.vectors[detail], ATOM
        if kind == "previous":
            return f"{detail}_prev", ATOM
        if kind == "number":
            return f"{detail:.15g}", ATOM if detail >= 0 else SUM
        if node in self.names:
            return self.names[node], ATOM
        parts = [texts[operand] for operand in operands]
        if kind in ("products", "transposed"):
            W, matrices = detail
            terms = [] if W is None else [f"{self._equations.W[W]} @ x"]
            for matrix, part in zip(matrices, parts, strict=True):
                name = self._equations.U[matrix] + (".T" if kind == "transposed" else "")
                terms.append(f"{name} @ {_bracketed(part, ATOM)}")
            return " + ".join(terms), SUM  # So r * (U @ v) keeps its brackets.
        if kind in ("+", "-", "*", "/"):
            level = SUM if kind in "+-" else PRODUCT
            right = _bracketed(parts[1], level + (kind in "-/"))
            return f"{_bracketed(parts[0], level)} {kind} {right}", level
        if kind == "negative":
            return f"-{_bracketed(parts[0], PRODUCT)}", SUM
        if kind == "power":
            return f"{_bracketed(parts[0], ATOM)} ** {detail}", POWER
        return f"{kind}({', '.join(text for text, _ in parts)})", ATOM


def _bracketed(text: Text, least: int) -> str:
    return text[0] if text[1] >= least else f"({text[0]})"
