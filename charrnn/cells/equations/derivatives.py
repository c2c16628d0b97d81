"""The backward pass of a cell's equations, written out for a person to read.

These lines are printed from the same graph that the kernels are written from.
"""

from collections import Counter

from charrnn.cells.equations.graph import FUNCTIONS, differentiate
from charrnn.cells.equations.parser import Equations

SUM, PRODUCT, POWER, ATOM = range(4)  # how tightly each binds
Text = tuple[str, int]


def derivatives(equations: Equations) -> list[str]:
    """From the last equation to the first, and then the gradients that leave the step."""
    graph, values = equations.graph, equations.values
    gradients = differentiate(graph, {name: values[name] for name in equations.carried})
    printer, lines = _Printer(equations), []
    forward = sorted(gradients.of, reverse=True)
    uses = Counter(o for node in graph.reached(gradients.of.values()) for o in graph[node].operands)
    uses.update(
        gradients.of[node] for node in forward if graph[node].kind in ("vector", "previous")
    )
    inside = {
        graph[node].operands[0]: name
        for node, name in printer.names.items()
        if graph[node].kind in FUNCTIONS
    }
    for name in equations.carried:
        arriving = graph.node("arriving", detail=name)
        is_whole = gradients.of.get(values[name]) == arriving
        printer.names[arriving] = f"δ{name}" if is_whole else f"δ{name}_later"

    parts = 0
    for node in forward:
        kind, gradient = graph[node].kind, gradients.of[node]
        if kind in ("vector", "previous"):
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
            name = f"t{(parts := parts + 1)}"
            where = f", where {name} is {printer.text(node)}"
        else:
            continue
        lines.append(f"δ{name} = {printer.text(gradient)}{where}")
        printer.names[gradient] = f"δ{name}"

    terms: dict[str, list[str]] = {f"{name}_prev": [] for name in equations.carried}
    terms |= {name: [] for name in ("x", *equations.W, *equations.U, *equations.vectors)}
    for node in reversed(forward):
        kind, operands, detail = graph[node]
        d = printer.text(gradients.of[node], SUM if kind != "products" else ATOM)
        if kind in ("vector", "previous"):
            terms[printer.leaf(node)].insert(0, d)
        elif kind == "products":
            if detail[0] is not None:
                terms["x"].append(f"{equations.W[detail[0]]}.T @ {d}")
                terms[equations.W[detail[0]]].append(f"outer({d}, x)")
            for matrix, operand in zip(detail[1], operands, strict=True):
                terms[equations.U[matrix]].append(f"outer({d}, {printer.text(operand)})")
                if graph[operand].kind == "previous":
                    terms[printer.leaf(operand)].append(f"{equations.U[matrix]}.T @ {d}")
    return lines + [f"δ{name} += {' + '.join(parts)}" for name, parts in terms.items() if parts]


class _Printer:
    def __init__(self, equations: Equations) -> None:
        self._equations, self._graph = equations, equations.graph
        # `keep` only marks a gate, so it is not used as a name for 1 - z.
        pairs = reversed(equations.values.items())
        self.names = {n: name for name, n in pairs if name != "keep" or name in equations.gates}

    def leaf(self, node: int) -> str:
        kind, _, detail = self._graph[node]
        return f"{detail}_prev" if kind == "previous" else self._equations.vectors[detail]

    def text(self, node: int, least: int = SUM) -> str:
        """In brackets, if it binds less tightly than `least`."""
        texts = dict[int, Text]()
        for part in self._graph.reached([node], self.names):
            texts[part] = self._operation(part, texts)
        return _bracketed(texts[node], least)

    def _operation(self, node: int, texts: dict[int, Text]) -> Text:
        kind, operands, detail = self._graph[node]
        if kind in ("vector", "previous"):
            return self.leaf(node), ATOM
        if kind == "number":
            return f"{detail:.15g}", ATOM if detail >= 0 else SUM
        if node in self.names:
            return self.names[node], ATOM
        parts = [texts[operand] for operand in operands]
        if kind in ("products", "transposed"):
            W, matrices = detail if kind == "products" else (None, detail)
            terms = [] if W is None else [f"{self._equations.W[W]} @ x"]
            for matrix, part in zip(matrices, parts, strict=True):
                name = self._equations.U[matrix] + ".T" * (kind == "transposed")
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
