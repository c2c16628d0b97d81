"""The parser turns the text of a cell into a graph. docs/lessons.md describes the language.

Python's `ast` reads each line, and a fixed list of its nodes is accepted. Nothing is evaluated.
"""

import ast
import difflib
import keyword
import math
import operator
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NoReturn

from charrnn.engine.cells.equations.graph import FUNCTIONS, Graph
from charrnn.system.errors import UsageError

MAX_TEXT, MAX_LINE, MAX_NAME = 20_000, 500, 32  # characters
MAX_EQUATIONS, MAX_OPERATIONS, MAX_DEPTH, MAX_EXPONENT = 64, 500, 40, 16
MAX_PRODUCTS = 48  # A norm counts as one too.
LARGEST = 1e30  # Numbers must fit float32.
PREVIOUS = "_prev"

# An operation on numbers alone is done at once, by these functions.
ON_NUMBERS: dict[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "negative": operator.neg,
    "tanh": math.tanh,
    "exp": math.exp,
    "sqrt": math.sqrt,
    "sigmoid": lambda v: 0.5 * math.tanh(0.5 * v) + 0.5,
    "relu": lambda v: max(v, 0),
    "norm": lambda v: 0,
    "softplus": lambda v: max(v, 0) + math.log1p(math.exp(-abs(v))),
}
FROM_BOOKS = {  # A paper prints these signs. Each has the advice on what to write instead.
    "σ": "sigmoid",
    "^": "**",
    "²": "** 2",
    "−": "-",
    "–": "-",
    **dict.fromkeys("⊙∘○·×∗", "*"),
    **dict.fromkeys("'′", "a new name, with NAME_prev for the old value"),
    **dict.fromkeys("[{", "( ) to group, and NAME_prev for the step before"),
}
# A name with a time index: x_t, xₜ, h_{t-1}, h[t-1], h(t-1) or h_t-1.
TIMED = re.compile(r"\b(\w+?)(?:_?[\[{(]t( ?[-−–] ?1)?[\]})]|(?:_t|ₜ)( ?[-−–₋] ?[1₁])?\b)")
ALLOWED = f"Use numbers, + - * / @ **, max(a, b), and {', '.join(FUNCTIONS)}."
RESERVED = {"x", *FUNCTIONS} - {"softplus"}  # A cell from before that function may use the name.


class Equations:
    """A mistake raises a UsageError with its line, cause and fix. `source` names the text there."""

    def __init__(self, text: str, source: str) -> None:
        self.graph, self._source, self._line = Graph(), source, 0
        self.values = dict[str, int]()  # the node of each name that is assigned
        self.line_of = dict[str, int]()
        # Each kind of parameter is listed in the order in which the text first names them.
        self.W, self.U, self.vectors = list[str](), list[str](), list[str]()
        self.lines = list[str]()  # without comments
        self._states, self._products = set[str](), 0

        trees = dict(self._read(text))
        self._uses = Counter(name for tree in trees.values() for name in _names(tree))
        for name, tree in trees.items():
            self._line = self.line_of[name]
            self._list_parameters(tree)
            self.values[name] = self._value(tree)
            if len(self.graph.operations) > MAX_OPERATIONS or self._products > MAX_PRODUCTS:
                limits = f"{MAX_OPERATIONS} operations, or {MAX_PRODUCTS} products and norms"
                self._fail(f"the cell has over {limits}. Make it smaller.")

        if "h" not in self.values:
            self._fail("the cell ends with no h. Add a line h = ... for its output.")
        if not self.W:
            self._fail("the cell never reads its input. Add a term such as W @ x.")
        self.carried = ["h", *(name for name in self.values if name in self._states - {"h"})]
        self.recurrent = "h" if "h" in self._states else self.carried[-1]
        self.gates = [
            name
            for name, tree in trees.items()
            if isinstance(tree, ast.Call) and self.graph[self.values[name]].kind == "sigmoid"
        ]
        keep: tuple[str | None, bool] = self._keep() if "keep" in trees else (None, False)
        self.keep, self.is_keep_inverted = keep
        self.candidate = self._candidate(trees["candidate"]) if "candidate" in trees else None

    def _fail(self, words: str) -> NoReturn:
        raise UsageError(f"{self._source}, line {self._line}: {words}") from None

    def _read(self, text: str) -> Iterator[tuple[str, ast.expr]]:
        if len(text) > MAX_TEXT:
            raise UsageError(
                f"{self._source} has over {MAX_TEXT:,} characters. Name a cell's file."
            )
        assigned = {line.partition("=")[0].strip() for line in text.split("\n")}
        for self._line, line in enumerate(text.split("\n"), 1):
            code = " ".join(line.partition("#")[0].split())
            if not code:
                continue
            if len(code) > MAX_LINE or len(self.lines) == MAX_EQUATIONS:
                self._fail(f"a cell has at most {MAX_EQUATIONS} lines of {MAX_LINE} characters.")
            if fixes := dict.fromkeys(_without_time(code, assigned)):
                self._fail(f"leave out the time index. Write {', and '.join(fixes)}.")
            name, tree = self._assignment(code)
            if name in RESERVED or name.endswith(PREVIOUS):
                self._fail(f"{name} has a meaning already, and cannot be assigned. Rename it.")
            if name in self.line_of:
                self._fail(f"{name} was assigned on line {self.line_of[name]}. Use a new name.")
            self.line_of[name] = self._line
            self.lines.append(code)
            yield name, tree

    def _assignment(self, code: str) -> tuple[str, ast.expr]:
        for sign, meaning in FROM_BOOKS.items():
            if sign in code:
                self._fail(f"{sign} is not part of the language. Write {meaning}.")
        for word in re.findall(r"\w+", code):
            if keyword.iskeyword(word) or len(word) > MAX_NAME:
                self._fail(
                    f"{word[:MAX_NAME]} is a reserved word, or too long. Choose another name."
                )
        if code.count("(") != code.count(")"):
            self._fail("its ( and ) do not pair up. Each equation must be whole on one line.")
        try:
            with warnings.catch_warnings(action="ignore"):
                statements = ast.parse(code).body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            near = code[max(0, (getattr(error, "offset", 0) or 0) - 1) :][:20] or code[-20:]
            self._fail(
                f"cannot read {near!r}. Put a sign between values, as in W @ x + r * h_prev."
            )
        match statements:
            case [ast.Assign([ast.Name(name)], tree)]:
                level: list[ast.AST] = [tree]
                for _ in range(MAX_DEPTH + 1):
                    level = [child for part in level for child in ast.iter_child_nodes(part)]
                if level:
                    self._fail(f"it nests over {MAX_DEPTH} deep. Split it into several equations.")
                return name, tree
        self._fail("this is not one equation. Write NAME = EXPRESSION, one on each line.")

    def _list_parameters(self, tree: ast.expr) -> None:
        kinds = {"W": self.W, "U": self.U, "b": self.vectors, "k": self.vectors}
        for name in _names(tree):
            is_value = name in (*self.line_of, "keep") or name.endswith(PREVIOUS)
            if not is_value and name not in kinds.get(name[0], [name]):
                kinds[name[0]].append(name)

    def _value(self, tree: ast.expr) -> int:
        match tree:
            case ast.Constant(int(value) | float(value)):
                return self._number(float, value)
            case ast.Name(name):
                return self._name(name)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._value(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return self._apply("negative", self._value(operand))
            case ast.BinOp(op=ast.Add() | ast.Sub() | ast.MatMult()):
                return self._sum(tree)
            case ast.BinOp(left, ast.Mult() | ast.Div() as sign, right):
                kind = "*" if isinstance(sign, ast.Mult) else "/"
                return self._apply(kind, self._value(left), self._value(right))
            case ast.BinOp(left, ast.Pow(), right):
                return self._power(self._value(left), self._value(right))
            case ast.Call(ast.Name("max"), [left, right], []):
                a, b = self._value(left), self._value(right)
                return self._apply("+", b, self._apply("relu", self._apply("-", a, b)))
            case ast.Call(ast.Name("max")):
                self._fail("max takes two values, and works unit by unit. Write max(a, b).")
            case ast.Call(ast.Name(name), arguments, keywords):
                if name not in FUNCTIONS:
                    fix = _suggestion(name, FUNCTIONS) or f"To multiply, write * or @. {ALLOWED}"
                    self._fail(f"{name} is not a function. {fix}")
                if len(arguments) != 1 or keywords:
                    self._fail(f"{name} takes one value. Write {name}(v).")
                self._products += name == "norm"
                return self._apply(name, self._value(arguments[0]))
            case ast.Call(ast.Attribute(attr=name)) if name in FUNCTIONS:
                self._fail(f"a function has no module in front. Write {name}(...).")
        self._fail(f"{ast.unparse(tree)[:40]!r} is not part of the language. {ALLOWED}")

    def _name(self, name: str) -> int:
        state = name.removesuffix(PREVIOUS)
        if name in self.values:
            return self.values[name]
        if name in self.vectors:
            return self.graph.node("vector", detail=self.vectors.index(name))
        if name in self.line_of:
            self._fail(
                f"{name} has no value before line {self.line_of[name]} ends. For the step before, "
                f"write {name}_prev. Otherwise move that line up."
            )
        if state in self.line_of:
            self._states.add(state)
            return self.graph.node("previous", detail=state)
        if name in self.W + self.U:
            example = "x" if name in self.W else "h_prev"
            self._fail(f"{name} is a matrix, so it stands before an @, as in {name} @ {example}.")
        if name == "x":
            self._fail(
                "x appears only as W… @ x, since its size is not that of h. Write that here."
            )
        if state == "x":
            self._fail("there is no x_prev. Write v = W @ x on a line, and use v_prev.")
        if name in FUNCTIONS:
            self._fail(f"{name} is a function. Write {name}(v).")
        if state != name:
            fix = _suggestion(name, [known + PREVIOUS for known in self.line_of])
            self._fail(f"{name} needs a line {state} = .... {fix or 'Add one.'}")
        fix = _suggestion(name, [*self.values, *(known + PREVIOUS for known in self.line_of)])
        fix = fix or "Give it a line, or take it out here. A parameter starts with W, U, b or k."
        self._fail(f"{name} is never assigned. {fix}")

    def _sum(self, tree: ast.expr) -> int:
        """Products that are added become one node, which a kernel can add up in one slab.

        In W @ x + U @ h_prev - Ub @ c + b, that node is W @ x + U @ h_prev. The other terms follow.
        """
        W, matrices, operands, rest = None, [], [], []
        for sign, term in _terms(tree):
            match term:
                case ast.BinOp(left, ast.MatMult(), right):
                    if regrouped := _regrouped(left, right):
                        node = self._value(regrouped)
                    elif (operand := self._operand(name := ast.unparse(left), right)) is None:
                        if sign == "+" and W is None and self._uses[name] == 1:
                            W = self.W.index(name)
                            continue
                        node = self.graph.node("products", detail=(self.W.index(name), ()))
                    elif sign == "+":
                        matrices.append(self.U.index(name))
                        operands.append(operand)
                        continue
                    else:
                        detail = None, (self.U.index(name),)
                        node = self.graph.node("products", operand, detail=detail)
                case _:
                    node = self._value(term)
            rest.append((sign, node))
        if W is not None or matrices:
            total = self.graph.node("products", *operands, detail=(W, tuple(matrices)))
        else:
            _, total = rest.pop(0)  # The first term is always added.
        for sign, node in rest:
            total = self._apply(sign, total, node)
        return total

    def _operand(self, matrix: str, tree: ast.expr) -> int | None:
        """Returns the node that a matrix multiplies, or None for x."""
        self._products += 1
        is_x = isinstance(tree, ast.Name) and tree.id == "x"
        if matrix not in self.W + self.U:
            self._fail(
                f"{matrix[:40]} stands before an @, and is not a matrix. Write W… @ x or "
                "U… @ (v), or * to multiply unit by unit."
            )
        if is_x != (matrix in self.W):
            fix = ("W" if is_x else "U") + matrix[1:]
            self._fail(f"W… multiplies x alone, and U… anything else. Call {matrix} {fix}.")
        return None if is_x else self._value(tree)

    def _power(self, base: int, power: int) -> int:
        kind, _, exponent = self.graph[power]
        if kind != "number" or not exponent.is_integer() or abs(exponent) > MAX_EXPONENT:
            self._fail(
                f"** takes a whole number from -{MAX_EXPONENT} to {MAX_EXPONENT}. For other "
                "powers, use sqrt or exp."
            )
        if self.graph[base].kind == "number":
            return self._number(pow, self.graph[base].detail, exponent)
        return self.graph.power(base, int(exponent))

    def _apply(self, kind: str, *operands: int) -> int:
        parts = [self.graph[operand] for operand in operands]
        if all(part.kind == "number" for part in parts):
            return self._number(ON_NUMBERS[kind], *(part.detail for part in parts))
        if kind == "/" and operands[1] == self.graph.number(0):
            self._fail("it divides by zero. Divide by something else.")
        return self.graph.node(kind, *operands)

    def _number(self, function: Callable[..., float], *arguments: float) -> int:
        try:
            value = function(*arguments)
            if value == 0 or 1 / LARGEST <= abs(value) <= LARGEST:
                return self.graph.number(value)
        except (ArithmeticError, ValueError):
            pass
        self._fail(
            f"a number has no value, or is not from 1e-30 to {LARGEST:g} in size. Change it."
        )

    def _keep(self) -> tuple[str, bool]:
        self._line, node = self.line_of["keep"], self.values["keep"]
        kind, operands, _ = self.graph[node]
        is_inverted = kind == "-" and operands[0] == self.graph.number(1)
        for gate in self.gates:
            if self.values[gate] == (operands[1] if is_inverted else node):
                return gate, is_inverted
        self._fail(
            "keep is a gate, or 1 minus one. Write z = sigmoid(...), then keep = z or 1 - z."
        )

    def _candidate(self, tree: ast.expr) -> str:
        self._line = self.line_of["candidate"]
        if isinstance(tree, ast.Name) and tree.id not in self.values:
            self._fail("candidate marks a value of this step. Write candidate = NAME, as in n.")
        return tree.id if isinstance(tree, ast.Name) else "candidate"


def _without_time(code: str, assigned: set[str]) -> Iterator[str]:
    """Yields advice such as "x for x_t". A parameter or an assigned name may end in _t."""
    for timed in TIMED.finditer(code):
        name, word = timed[1], re.split(r"\W", timed[0])[0]
        is_output = name == "h" and "h" not in assigned
        is_own = word != name and word in assigned and not is_output
        if not (is_own or name in FUNCTIONS or name[0] in "WUbk"):
            yield f"{name}{PREVIOUS if timed[2] or timed[3] else ''} for {timed[0]}"


def _names(tree: ast.expr) -> list[str]:
    """Returns every name in an expression, from left to right."""
    names = (part for part in ast.walk(tree) if isinstance(part, ast.Name))
    return [name.id for name in sorted(names, key=lambda name: name.col_offset)]


def _terms(tree: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    """Yields each term of a sum, with its sign."""
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add | ast.Sub):
        yield from _terms(tree.left)
        yield "+" if isinstance(tree.op, ast.Add) else "-", tree.right
    else:
        yield "+", tree


def _regrouped(left: ast.expr, right: ast.expr) -> ast.expr | None:
    """Python reads r * U @ v as (r * U) @ v. That is r * (U @ v). So too -U @ v and U @ U @ v."""
    match left:
        case ast.BinOp(first, ast.Mult() | ast.MatMult() as sign, matrix):
            return ast.BinOp(first, sign, ast.BinOp(matrix, ast.MatMult(), right))
        case ast.UnaryOp(sign, matrix):
            return ast.UnaryOp(sign, ast.BinOp(matrix, ast.MatMult(), right))
    return None


def _suggestion(name: str, known: Iterable[str]) -> str:
    by_lower_case = {word.lower(): word for word in known}
    close = difflib.get_close_matches(name.lower(), by_lower_case, 1)
    return f"Did you mean {by_lower_case[close[0]]}?" if close else ""
