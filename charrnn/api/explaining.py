"""The work of `charrnn cell`: a cell's equations, its derivatives, and a check of its gradients."""

from dataclasses import dataclass

from charrnn.analysis.gradient_check import TOLERANCE, gradient_errors
from charrnn.api.describing import formula, shapes
from charrnn.api.files import Note
from charrnn.api.loading import open_model
from charrnn.cells.equations.derivatives import derivatives
from charrnn.cells.equations.parser import Equations
from charrnn.settings.cell_files import read_equations
from charrnn.settings.options import read_option
from charrnn.system.errors import UsageError


@dataclass(frozen=True)
class Explanation:
    cell: str
    equations: list[str]
    derivatives: list[str]
    formula: str  # for the parameters of a layer
    gradient_errors: dict[str, float]

    @property
    def failures(self) -> list[str]:
        return [name for name, error in self.gradient_errors.items() if not error < TOLERANCE]


def explain(cell: str | None, model: str | None, note: Note) -> Explanation:
    """Of a cell, or else of a model's. For a hand-written cell, the check is of its own code."""
    if cell is not None and model is not None:
        raise UsageError("A model has its own cell. Leave out either the cell or --model.")
    if cell is None:
        config = open_model(model, note)._config
    else:
        [config] = shapes(read_option("cell", cell))
    for warning in config.definition.warnings():
        note(f"Warning: {warning}")
    equations = Equations(config.equations or read_equations(config.cell), config.cell)
    derived, errors = derivatives(equations), gradient_errors(config)
    return Explanation(config.cell, equations.lines, derived, formula(config), errors)
