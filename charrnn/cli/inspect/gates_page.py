"""The page of `inspect gates --html`, and the names and scales that the terminal shares."""

import math
from typing import Any

import numpy as np

from charrnn.analysis.gates import Gates
from charrnn.arrays import Array
from charrnn.cells import CELLS
from charrnn.cells.cell import Cell
from charrnn.cli.inspect.subjects import Subject
from charrnn.cli.views import characters, pages
from charrnn.errors import UsageError

MAX_PAGE_VALUES = 10_000_000
Shown = dict[int, dict[str, Array]]  # the slabs of each layer, by its number from 1
Table = list[tuple[str, str, str]]


def title(cell: Cell, slab: str) -> str:
    if slab in cell.gates:
        return f"{slab} {cell.gates[slab]}" + (" (keep)" if slab == cell.keep else "")
    return f"{slab} " + {"h": "state", "c": "memory"}.get(slab, "candidate")


def most_surprise(trace: Gates) -> int:
    """The nats at the top of the scale: somewhat worse than a blind guess."""
    return math.ceil(1.4 * math.log(trace.next.shape[1]))


def gates_page(
    subject: Subject, trace: Gates, shown: Shown, unit: int | None, tables: list[Table]
) -> bytes:
    model, cell = subject.model, CELLS[subject.model.config.cell]
    size = sum(values.size for slabs in shown.values() for values in slabs.values())
    if size > MAX_PAGE_VALUES:
        most = math.floor(len(trace.text) * MAX_PAGE_VALUES / size)
        raise UsageError(f"A page holds {most:,} characters of this model. Shorten --text.")
    symbols = ["", *(characters.name(c, model.text.boundary) for c in model.vocabulary.characters)]

    def slab(name: str, values: Array) -> dict[str, Any]:
        return {
            "name": title(cell, name),
            "hundredths": (100 * values).round().astype(int).tolist(),
            "unbounded": bool(np.abs(values).max() > 1),
        }

    data = {
        "hidden": model.config.hidden,
        "characters": [characters.sign(c) + "\n" * (c == "\n") for c in trace.text],
        "names": [characters.name(char) for char in trace.text],
        "surprise": trace.surprise.round(3).tolist(),
        "next": [
            [(symbols[i], round(odds[i], 4)) for i in 1 + np.argsort(-odds[1:])[:8]]
            for odds in trace.next
        ],
        "most_surprise": most_surprise(trace),
        "unit": unit,
        "layers": [
            {"number": number, "slabs": [slab(name, values) for name, values in slabs.items()]}
            for number, slabs in shown.items()
        ],
    }
    below = (f"<p>{pages.table(table)}" for table in tables)
    return pages.page(f"Gates of {subject.name}", pages.stepper(data), *below)
