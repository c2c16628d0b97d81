"""A cell's forward step as JavaScript, by calling the cell's own functions on stand-ins.

Here the primitives compute nothing, and write a line of code instead. `compiled/vector.py` gets
machine code in the same way.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from charrnn.engine.cells.cell import Cell

CODE: dict[Any, str] = {
    np.add: "{} + {}",
    np.subtract: "{} - {}",
    np.multiply: "{} * {}",
    np.divide: "{} / {}",
    np.negative: "-{}",
    np.maximum: "Math.max({}, {})",
    **{f: f"Math.{f.__name__}({{}})" for f in (np.tanh, np.exp, np.log, np.sqrt, np.sign)},
}


class Value(np.lib.mixins.NDArrayOperatorsMixin):
    """It stands for one unit's value in a rule. Making one adds the line that computes it."""

    def __init__(self, lines: list[str], code: str) -> None:
        self.lines, self.name = lines, f"v{len(lines)}"
        lines.append(f"const {self.name} = {code};")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "Value":
        return Value(self.lines, CODE[ufunc].format(*map(_name, inputs)))


def _name(x: Value | float) -> str:
    return x.name if isinstance(x, Value) else repr(float(x))


def _loop(rule: Callable[..., Any], inputs: tuple[str, ...], outputs: tuple[str, ...]) -> list[str]:
    """Every input is read before any output is written, as `each` promises."""
    lines = list[str]()
    results = rule(*(Value(lines, f"{slab}[i]") for slab in inputs))
    for slab, x in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
        lines.append(f"{slab}[i] = {_name(x)};")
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
