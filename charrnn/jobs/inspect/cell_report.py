"""What `charrnn cell` and `charrnn.check_cell` say about a cell."""

from typing import Any

from charrnn.checkpoint.description import formula
from charrnn.engine.network.config import ModelConfig
from charrnn.jobs.inspect.gradient_check import gradient_errors
from charrnn.settings.cell_files import read_equations
from charrnn.system.errors import Note


def cell_report(config: ModelConfig, note: Note) -> dict[str, Any]:
    from charrnn.engine.cells.equations.derivatives import derivatives
    from charrnn.engine.cells.equations.parser import Equations

    if unused := config.definition.unused:
        note(f"Warning: {', '.join(unused)} cannot affect h.")
    equations = Equations(config.equations or read_equations(config.cell), config.cell)
    return {
        "cell": config.cell,
        "equations": equations.lines,
        "derivatives": derivatives(equations),
        "formula": formula(config),
        "gradient_errors": gradient_errors(config),  # A hand-written cell's own code is checked.
    }
