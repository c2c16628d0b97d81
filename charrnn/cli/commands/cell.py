"""charrnn cell"""

import math
from typing import Annotated, Any

from charrnn.cli.display import terminal
from charrnn.cli.flags import argument, with_flags
from charrnn.cli.models import open_checkpoint
from charrnn.jobs.inspect.cell_report import cell_report
from charrnn.jobs.inspect.gradient_check import TOLERANCE
from charrnn.settings.cell_files import config_for
from charrnn.settings.options import read_option
from charrnn.system.errors import CharRNNError, UsageError

NOTATION = {  # Each is shown if the derivatives use it.
    "δ": "δv is ∂loss/∂v. It starts from the gradient that later steps and layers have left.",
    "_later": "δv_later is that part of δv alone.",
    "_sum": "z_sum is what stands inside the function that gives z.",
    "outer(": "outer(a, b) is the matrix a bᵀ.",
    "norm_back(": "norm_back(v, δy) is (δy - mean(δy) - y * mean(δy * y)) / s, where y is norm(v)\n"
    "and s is sqrt(variance(v) + 1e-5).",
}
CELL = argument("[NAME|FILE]", "A built-in cell or a FILE.cell. Otherwise the model's cell.")


@with_flags()
def command(
    name: Annotated[str | None, CELL] = None, *, model: str | None = None, json: bool = False
) -> None:
    """Show a cell's equations and derivatives, and check its gradients."""
    if name is not None and model is not None:
        raise UsageError("A model has its own cell. Leave out either the cell or --model.")
    config = (
        open_checkpoint(model).weights.config
        if name is None
        else config_for(read_option("cell", name))
    )
    document = cell_report(config, terminal.note)
    errors = document["gradient_errors"]
    failures = [name for name, error in errors.items() if not error < TOLERANCE]
    terminal.write(terminal.to_json(document) if json else _words(document, failures))
    if failures:
        raise CharRNNError(
            f"The check fails for {', '.join(failures)}. The cell has no derivative where it "
            "divides by 0, takes the sqrt of 0 or less, or overflows."
        )


def _words(document: dict[str, Any], failures: list[str]) -> str:
    cell, equations, derivatives, formula, errors = document.values()
    notation = [words for sign, words in NOTATION.items() if sign in "".join(derivatives)]
    checks = [
        (
            f"  {name}",
            "not a number" if math.isnan(error) else f"{error:.0e}",
            "FAILS" if name in failures else "ok",
        )
        for name, error in errors.items()
    ]
    sections = [
        f"Equations of {cell}\n" + _indented(equations),
        "Derivatives\n" + _indented(derivatives) + "\n" + "\n".join(notation) + "\n",
        f"Parameters in a layer of h units with d inputs\n  {formula}\n",
        "Gradient check: the largest relative error against finite differences\n"
        + terminal.columns(checks, "<<<"),
    ]
    return "\n".join(sections)


def _indented(lines: list[str]) -> str:
    return "".join(f"  {line}\n" for line in lines)
