"""The result of `charrnn inspect gates`: as text, JSON, a picture or a page."""

import math
import shutil
from typing import NamedTuple

import numpy as np

from charrnn.checkpoint.description import most_surprise
from charrnn.cli.display import pictures, terminal
from charrnn.corpus.tokenizer import Tokenizer
from charrnn.engine.cells.cell import Cell
from charrnn.jobs.inspect.gates import OPEN, SHUT, Gates, longest_memory, saturation
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError
from charrnn.system.escaping import sign
from charrnn.web import pages

LEVELS = "▁▂▃▄▅▆▇█"
MAX_PAGE_VALUES = 10_000_000


class GatesReport(NamedTuple):
    name: str
    tokenizer: Tokenizer
    cell: Cell
    gates: Gates
    layers: dict[int, dict[str, Array]]  # those asked for, by their number from 1
    unit: int | None
    label: str | None  # that the text was read under

    def series(self, values: Array) -> Array:
        """(time,): the unit asked for, or the mean of all."""
        return values.mean(axis=1) if self.unit is None else values[:, self.unit]


def as_text(report: GatesReport) -> str:
    """The text in lines that fit the terminal, each with every row beneath it. Then the tables."""
    signs, rows = list(map(sign, report.gates.text)), _rows(report)
    margin, widths = max(map(len, rows)) + 2, list(map(terminal.width, signs))
    count = max(20, shutil.get_terminal_size((100, 24)).columns - margin) // max(widths)
    lines = [f"{_heading(report)}, from {LEVELS[0]} to {LEVELS[-1]}", ""]
    for start in range(0, len(signs), count):
        part = slice(start, start + count)
        lines.append(" " * margin + "".join(signs[part]))
        for name, heights in rows.items():
            levels = np.clip(heights[part] * len(LEVELS), 0, len(LEVELS) - 1).astype(int)
            bars = (LEVELS[i] * width for i, width in zip(levels, widths[part], strict=True))
            lines.append(f"{name:{margin}}{''.join(bars)}")
        lines.append("")
    return "\n".join(lines) + "\n" + "\n".join(terminal.columns(t, "<>>") for t in _tables(report))


def as_json(report: GatesReport) -> str:
    layers = [
        {
            "layer": number,
            "values": {slab: report.series(values).tolist() for slab, values in slabs.items()},
            "saturation": {gate: saturation(slabs[gate]) for gate in report.cell.gates},
            "longest_memory": longest_memory(report.cell, slabs),
        }
        for number, slabs in report.layers.items()
    ]
    text, surprise = report.gates.text, report.gates.surprise.tolist()
    return terminal.to_json(
        {"text": text, "unit": report.unit, "surprise": surprise, "layers": layers}
    )


def as_picture(report: GatesReport, kind: str) -> bytes:
    signs, rows = list(map(sign, report.gates.text)), _rows(report)
    return pictures.heat_map(_heading(report), signs, list(rows), np.array([*rows.values()]), kind)


def as_page(report: GatesReport) -> bytes:
    gates, tokenizer = report.gates, report.tokenizer
    shown = [(number, *slab) for number, slabs in report.layers.items() for slab in slabs.items()]
    size = sum(values.size for _, _, values in shown)
    if size > MAX_PAGE_VALUES:
        most = math.floor(len(gates.text) * MAX_PAGE_VALUES / size)
        raise UsageError(f"A page holds {most:,} characters of this model. Shorten --text.")
    symbols, titles = ["", *tokenizer.vocabulary.characters], report.cell.titles()
    view = {
        "slabs": [{"layer": number, "name": titles[name]} for number, name, _ in shown],
        "hidden": gates.layers[0]["h"].shape[1],
        "boundary": tokenizer.options.boundary,
        "mostSurprise": most_surprise(len(tokenizer.vocabulary)),
        "unit": report.unit,
    }
    steps = [
        {
            "char": char,
            "surprise": round(gates.surprise[t], 3),
            "next": [(symbols[i], round(p[i], 4)) for i in 1 + np.argsort(-p[1:])[:8]],
            "values": [values[t].round(2).tolist() for _, _, values in shown],
        }
        for t, (char, p) in enumerate(zip(gates.text, gates.next, strict=True))
    ]
    start = f"gateView({pages.literal(view)})({pages.literal(steps)}, 0);\n"
    viewer = pages.source("gates.html"), pages.script(pages.source("gates.js"), start)
    below = (f"<p>{pages.table(table)}" for table in _tables(report))
    title = f"Gates of {report.name}"
    under = [pages.paragraph(f"Read under the label {report.label}.")] if report.label else []
    return pages.page(title, *under, *viewer, *below, styles=["gates.css"])


def _heading(report: GatesReport) -> str:
    unit, under = report.unit, f", under the label {report.label}" if report.label else ""
    return terminal.escaped(f"{report.name}{under}: ", one_line=True) + (
        "the mean of all units" if unit is None else f"unit {unit}"
    )


def _rows(report: GatesReport) -> dict[str, Array]:
    """Each row is (time,), from 0 to 1 of the range that its name states."""
    rows = {}
    for number, slabs in report.layers.items():
        lead = f"layer {number} " if len(report.gates.layers) > 1 else ""
        for slab, values in slabs.items():
            name = lead + report.cell.titles()[slab]
            if slab in report.cell.gates:
                rows[f"{name}, 0 to 1"] = report.series(values)
                continue
            series = report.series(np.abs(values) if report.unit is None else values)
            top = max(1, math.ceil(np.abs(series).max()))  # An LSTM's memory goes beyond 1.
            if report.unit is None:  # Signs would have cancelled in the mean.
                rows[f"{name} size, 0 to {top}"] = series / top
            else:
                rows[f"{name}, -{top} to {top}"] = (1 + series / top) / 2
    top = most_surprise(len(report.tokenizer.vocabulary))
    return rows | {f"surprise, 0 to {top} nats": report.gates.surprise / top}


def _tables(report: GatesReport) -> list[list[tuple[str, str, str]]]:
    saturated = [("saturated", f"shut (< {SHUT})", f"open (> {OPEN})")]
    lasting = [("longest memory", "mean keep gate", "half-life in characters")]
    for number, slabs in report.layers.items():
        for gate in report.cell.gates:
            shut, opened = saturation(slabs[gate]).values()
            name = f"layer {number} {report.cell.titles()[gate]}"
            saturated.append((name, f"{shut:.0%}", f"{opened:.0%}"))
        for unit, life in map(dict.values, longest_memory(report.cell, slabs)):
            mean = report.cell.kept(slabs[report.cell.keep or ""][:, unit]).mean()
            lasting.append((f"layer {number} unit {unit}", f"{mean:.3f}", f"{life:,.1f}"))
    return [table for table in (saturated, lasting) if len(table) > 1]
