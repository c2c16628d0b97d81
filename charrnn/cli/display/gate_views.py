"""The result of `charrnn inspect gates`: as text, JSON, a picture or a page."""

import math
import os
import shutil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from charrnn.api.inspecting import SATURATED, GatesReport
from charrnn.cli.display import pictures, terminal
from charrnn.system.errors import UsageError
from charrnn.system.escaping import sign
from charrnn.web import pages

LEVELS = "▁▂▃▄▅▆▇█"
MAX_PAGE_VALUES = 10_000_000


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
            "saturation": {gate: {"shut": s, "open": o} for gate, (s, o) in saturation.items()},
            "longest_memory": [{"unit": unit, "half_life": life} for unit, life in longest],
        }
        for number, slabs, saturation, longest in report.layers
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
    size = sum(values.size for layer in report.layers for values in layer.slabs.values())
    if size > MAX_PAGE_VALUES:
        most = math.floor(len(gates.text) * MAX_PAGE_VALUES / size)
        raise UsageError(f"A page holds {most:,} characters of this model. Shorten --text.")
    symbols = ["", *tokenizer.vocabulary.characters]
    shown = [(layer.number, *slab) for layer in report.layers for slab in layer.slabs.items()]
    view = {
        "slabs": [{"layer": number, "name": _title(report, name)} for number, name, _ in shown],
        "hidden": report.layers[0].slabs["h"].shape[1],
        "boundary": tokenizer.options.boundary,
        "mostSurprise": report.most_surprise,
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
    title = f"Gates of {os.path.basename(report.name)}"
    return pages.page(title, *viewer, *below, styles=["gates.css"])


def _heading(report: GatesReport) -> str:
    unit = report.unit
    return f"{report.name}: " + ("the mean of all units" if unit is None else f"unit {unit}")


def _title(report: GatesReport, slab: str) -> str:
    return report.cell.titles()[slab]


def _rows(report: GatesReport) -> dict[str, NDArray[Any]]:
    """Each row is (time,), from 0 to 1 of the range that its name states."""
    rows = {}
    for number, slabs, *_ in report.layers:
        lead = f"layer {number} " if len(report.gates.layers) > 1 else ""
        for slab, values in slabs.items():
            name = lead + _title(report, slab)
            if slab in report.cell.gates:
                rows[f"{name}, 0 to 1"] = report.series(values)
                continue
            series = report.series(np.abs(values) if report.unit is None else values)
            top = max(1, math.ceil(np.abs(series).max()))  # An LSTM's memory goes beyond 1.
            if report.unit is None:  # Signs would have cancelled in the mean.
                rows[f"{name} size, 0 to {top}"] = series / top
            else:
                rows[f"{name}, -{top} to {top}"] = (1 + series / top) / 2
    top = report.most_surprise
    return rows | {f"surprise, 0 to {top} nats": report.gates.surprise / top}


def _tables(report: GatesReport) -> list[list[tuple[str, str, str]]]:
    saturated = [("saturated", f"shut (< {SATURATED[0]})", f"open (> {SATURATED[1]})")]
    lasting = [("longest memory", "mean keep gate", "half-life in characters")]
    for number, slabs, saturation, longest in report.layers:
        for gate, (shut, opened) in saturation.items():
            name = f"layer {number} {_title(report, gate)}"
            saturated.append((name, f"{shut:.0%}", f"{opened:.0%}"))
        for unit, life in longest:
            mean = report.cell.kept(slabs[report.cell.keep or ""][:, unit]).mean()
            lasting.append((f"layer {number} unit {unit}", f"{mean:.3f}", f"{life:,.1f}"))
    return [table for table in (saturated, lasting) if len(table) > 1]
