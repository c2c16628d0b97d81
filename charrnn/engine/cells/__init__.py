"""Each cell has one file. It is written by hand in Python, or as equations in `files/`."""

import functools
from dataclasses import replace
from pathlib import Path

from charrnn.engine.cells import gru, lstm, rnn
from charrnn.engine.cells.cell import Cell

HAND_WRITTEN = {"rnn": rnn.CELL, "lstm": lstm.CELL, "gru": gru.CELL}
# A checkpoint has only the name of these. For any other cell, it has the equations too.
STANDARD = (*HAND_WRITTEN, "gru-reset-after", "gru-reset-only", "gru-update-only")
BUILT_IN = (*STANDARD, "gru-residual", "mingru", "lstm-peephole", "lstm-layer-norm")
SUFFIX = ".cell"


def built_in_file(name: str) -> Path:
    """The hand-written cells have one too, to show and to start a cell of one's own from."""
    return Path(__file__).parent / "files" / (name + SUFFIX)


@functools.cache
def cell_for(name: str, equations: str | None) -> Cell:
    if name in HAND_WRITTEN:
        return HAND_WRITTEN[name]
    from charrnn.engine.cells.equations.equation_cell import (
        equation_cell,  # Most runs never need it.
    )

    if equations is not None:
        return equation_cell(equations)
    # The other standard cells are variants of the GRU, whose gates keep their usual names.
    variant = equation_cell(built_in_file(name).read_text("utf-8"))
    return replace(variant, gates={gate: gru.CELL.gates[gate] for gate in variant.gates})
