"""A cell's forward step as JavaScript, by calling the cell's own functions on stand-ins.

Here the primitives compute nothing, and write a line of code instead. `compiled/vector.py` gets
machine code in the same way.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from charrnn.cells.cell import Cell

OPERATORS = {np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/"}
FUNCTIONS: dict[Any, str] = {f: f.__name__ for f in (np.tanh, np.exp, np.log, np.sqrt, np.sign)}
FUNCTIONS[np.maximum] = "max"
LONGEST = 60  # characters in an expression that stands inside another


class Value(np.lib.mixins.NDArrayOperatorsMixin):
    """One unit's value in a rule. `code` has a {} for each operand."""

    def __init__(self, trace: list["Value"], code: str, *operands: "Value", level: int = 2) -> None:
        """`level` says how tightly it binds: 0 for a sum, 1 for a product, and 2 for all else."""
        self.trace, self.code, self.operands, self.level = trace, code, operands, level
        self.uses = 0
        trace.append(self)
        for operand in operands:
            operand.uses += 1

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "Value":
        operands = [_value(self.trace, x) for x in inputs]
        if ufunc in FUNCTIONS:
            arguments = ", ".join("{}" for _ in operands)
            return Value(self.trace, f"Math.{FUNCTIONS[ufunc]}({arguments})", *operands)
        if ufunc is np.negative:
            return Value(self.trace, "-({})", self)
        level = int(ufunc in (np.multiply, np.divide))
        return Value(self.trace, f"{{}} {OPERATORS[ufunc]} {{}}", *operands, level=level)

    def write_operands(self) -> None:
        """Put the operands' code into this value's. Call it for the operands first."""
        codes = (
            f"({x.code})" if self.level < 2 and x.level < self.level + side else x.code
            for side, x in enumerate(self.operands)
        )
        self.code = self.code.format(*codes)


def _value(trace: list[Value], x: Value | float) -> Value:
    return x if isinstance(x, Value) else Value(trace, repr(float(x)).removesuffix(".0"))


def _loop(rule: Callable[..., Any], inputs: tuple[str, ...], outputs: tuple[str, ...]) -> list[str]:
    """Every input is read before any output is written, as `each` promises."""
    trace = list[Value]()
    results = rule(*(Value(trace, f"{slab}[i]") for slab in inputs))
    results = [_value(trace, x) for x in (results if len(outputs) > 1 else [results])]
    lines = list[str]()
    for value in trace:
        value.write_operands()
        is_shared = value.operands and (value.uses > 1 or len(value.code) > LONGEST)
        if is_shared or any(value is result for result in results):
            lines.append(f"const v{len(lines)} = {value.code};")
            value.code, value.level = f"v{len(lines) - 1}", 2
    lines += [f"{slab}[i] = {x.code};" for slab, x in zip(outputs, results, strict=True)]
    return ["for (let i = 0; i < HIDDEN; i++) {", *(f"  {line}" for line in lines), "}"]


def step_function(cell: Cell) -> str:
    """No name or text of a cell's equations is in it: slabs go by their numbers."""
    lines = list[str]()
    primitives = {
        "matmul": lambda x, U, out: lines.append(f"multiplyAdd({x}, {U}, {out}.fill(0));"),
        "matmul_add": lambda x, U, out: lines.append(f"multiplyAdd({x}, {U}, {out});"),
        "normalize": lambda x, out: lines.append(f"normalize({x}, {out});"),
        "each": lambda *arguments: lines.extend(_loop(*arguments)),
    }
    U = [f"U[{n}]" for n in range(len(cell.U))]
    b = np.array([f"b[{n}]" for n in range(len(cell.b))])
    tape = np.array([[f"before[{n}]", f"now[{n}]"] for n in range(cell.slab_count)])
    cell.trace(primitives, U, b, tape)
    body = "".join(f"  {line}\n" for line in lines)
    return f"function step(U, b, now, before) {{\n{body}}}\n"
