"""The value of --cell: a built-in name, a file of equations, or the equations themselves."""

import os
from collections.abc import Mapping
from typing import Any

from charrnn.engine.cells import BUILT_IN, STANDARD, SUFFIX, built_in_file
from charrnn.engine.network.config import ModelConfig
from charrnn.files.decoding import clean
from charrnn.files.reading import Reader
from charrnn.system.errors import UsageError


class CellOption:
    """Reads the value of --cell."""

    choices = BUILT_IN  # The shell completes these.

    def __call__(self, text: str) -> str:
        if text in BUILT_IN or is_file(text) or is_written_out(text):
            return text
        raise ValueError(f"a file whose name ends in {SUFFIX}, or one of {', '.join(BUILT_IN)}")


def is_file(cell: str) -> bool:
    return cell.lower().endswith(SUFFIX) and "\0" not in cell


def is_written_out(cell: str) -> bool:
    return "=" in cell and "\0" not in cell and not is_file(cell)


def cell_name(cell: str) -> str:
    """Returns the name that a model records. A file keeps its suffix, unlike a built-in cell."""
    return f"equations{SUFFIX}" if is_written_out(cell) else os.path.basename(cell)


def read_equations(cell: str) -> str:
    """Returns the equations, checked and without comments. Hand-written cells have them too."""
    from charrnn.engine.cells.equations.parser import MAX_TEXT, Equations

    if is_written_out(cell):
        return "\n".join(Equations(clean(cell, "--cell"), "The cell").lines)
    path = cell if is_file(cell) else str(built_in_file(cell))
    return "\n".join(Equations(Reader().start(path, MAX_TEXT + 1), cell).lines)


def equations_of(cell: str) -> str | None:
    """Returns the equations that a `ModelConfig` takes. A standard cell needs none."""
    return None if cell in STANDARD else read_equations(cell)


def config_for(
    cell: str, vocab_size: int = 66, hidden: int = 256, layers: int = 1, embed: int = 64
) -> ModelConfig:
    """Returns the shape of a model that has not been trained, to count or to look at."""
    return ModelConfig(
        cell_name(cell), vocab_size, hidden, layers, embed, equations=equations_of(cell)
    )


def require_same_cell(option: str, asked: Mapping[str, Any], config: ModelConfig) -> None:
    """A model keeps its own cell, whose file may be gone, or may have been renamed or edited."""
    cell = asked.get("cell")
    if not cell:
        return
    if config.equations and (is_written_out(cell) or (is_file(cell) and os.path.exists(cell))):
        if read_equations(cell).replace(" ", "") != config.equations.replace(" ", ""):
            raise UsageError(
                f"{option} takes its equations from the model, and {cell_name(cell)} now has "
                "others. Leave --cell out, or train from nothing."
            )
    elif cell_name(cell) != config.cell:
        raise UsageError(
            f"{option} cannot change --cell from {config.cell} to {cell_name(cell)}. Leave it "
            "out, or train from nothing."
        )
