"""charrnn inspect gates"""

import math
import shutil
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer

from charrnn.analysis.gates import OPEN, SHUT, Gates, half_lives, saturation
from charrnn.api.arguments import whole
from charrnn.arrays import Array
from charrnn.cells import CELLS
from charrnn.cells.cell import Cell
from charrnn.cli import terminal
from charrnn.cli.inspect.gates_page import Shown, Table, gates_page, most_surprise, title
from charrnn.cli.inspect.subjects import SHAPE, Html, Plot, Seed, subjects
from charrnn.cli.options import Force, Json, ModelPath, text_option, use, with_settings
from charrnn.cli.views import characters, pictures
from charrnn.cli.views.saving import saving
from charrnn.errors import UsageError
from charrnn.text.reading import clean

LEVELS = "▁▂▃▄▅▆▇█"


class Row(NamedTuple):
    name: str
    shares: Array  # (time,), from 0 to 1 of the range that the name states


@with_settings(*SHAPE)
def gates(
    text: Annotated[str, text_option("--text", metavar="TEXT", help="The text to read.")],
    model: ModelPath = None,
    layer: Annotated[
        int | None, typer.Option(metavar="N", help="Show only this layer, counting from 1.")
    ] = None,
    unit: Annotated[
        int | None, typer.Option(metavar="N", help="Show this unit, from 0, and not the mean.")
    ] = None,
    plot: Plot = None,
    html: Html = None,
    force: Force = False,
    as_json: Json = False,
    seed: Seed = None,
    **flags: Any,
) -> None:
    """Show each gate under each character of a text.

    With --cell or sizes, it looks at an untrained model.
    """
    flags["seed"] = seed
    kind = "" if plot is None else pictures.picture_format(plot)
    subject, *others = subjects([] if model is None else [model], flags, clean(text, "--text"))
    if others:
        raise UsageError("`inspect gates` shows one model. Give --model or one --cell.")
    config, cell = subject.model.config, CELLS[subject.model.config.cell]
    if layer is not None:
        whole("--layer", layer, 1, config.layers)
    if unit is not None:
        whole("--unit", unit, 0, config.hidden - 1)

    heading = f"{subject.name}: " + ("the mean of all units" if unit is None else f"unit {unit}")
    with saving([plot, html], force, filter(None, [subject.path])) as save:
        trace = use(subject.model).gates(text)
        shown = {n: slabs for n, slabs in enumerate(trace.layers, 1) if layer in (None, n)}
        rows, tables = _rows(trace, cell, shown, unit), _tables(cell, shown)
        signs = [characters.sign(char) for char in trace.text]
        names, shares = zip(*rows, strict=True)
        save(html, lambda: gates_page(subject, trace, shown, unit, tables))
        save(plot, lambda: pictures.heat_map(heading, signs, list(names), np.array(shares), kind))
    if as_json:
        terminal.write(terminal.to_json(_document(trace, cell, shown, unit)))
        return
    terminal.write(f"{heading}, from {LEVELS[0]} to {LEVELS[-1]}\n\n")
    terminal.write(_strips(signs, rows) + "\n".join(terminal.columns(t, "<>>") for t in tables))


def _rows(trace: Gates, cell: Cell, shown: Shown, unit: int | None) -> list[Row]:
    rows = []
    for number, slabs in shown.items():
        lead = f"layer {number} " if len(trace.layers) > 1 else ""
        for slab, values in slabs.items():
            name = lead + title(cell, slab)
            if slab in cell.gates:
                rows.append(Row(f"{name}, 0 to 1", _chosen(values, unit)))
                continue
            series = _chosen(values if unit is not None else np.abs(values), unit)
            top = max(1, math.ceil(np.abs(series).max()))  # Only an LSTM's memory goes beyond 1.
            if unit is None:  # Signs would have cancelled in the mean.
                rows.append(Row(f"{name} size, 0 to {top}", series / top))
            else:
                rows.append(Row(f"{name}, -{top} to {top}", (1 + series / top) / 2))
    top = most_surprise(trace)
    return [*rows, Row(f"surprise, 0 to {top} nats", trace.surprise / top)]


def _chosen(values: Array, unit: int | None) -> Array:
    return values.mean(axis=1) if unit is None else values[:, unit]


def _longest(keep: Array) -> list[tuple[int, float]]:
    lives = half_lives(keep)
    return [(int(unit), float(lives[unit])) for unit in np.argsort(-lives, kind="stable")[:5]]


def _tables(cell: Cell, shown: Shown) -> list[Table]:
    saturated = [("saturated", f"shut (< {SHUT})", f"open (> {OPEN})")]
    lasting = [("longest memory", "mean keep gate", "half-life in characters")]
    for number, slabs in shown.items():
        for gate in cell.gates:
            shut, opened = saturation(slabs[gate])
            saturated.append(
                (f"layer {number} {title(cell, gate)}", f"{shut:.0%}", f"{opened:.0%}")
            )
        if cell.keep:
            for unit, life in _longest(slabs[cell.keep]):
                mean = slabs[cell.keep][:, unit].mean()
                lasting.append((f"layer {number} unit {unit}", f"{mean:.3f}", f"{life:,.1f}"))
    return [table for table in (saturated, lasting) if len(table) > 1]


def _strips(signs: list[str], rows: list[Row]) -> str:
    """The text in lines that fit the terminal, each with every row beneath it."""
    margin, widths = max(len(row.name) for row in rows) + 2, list(map(terminal.width, signs))
    count = max(20, shutil.get_terminal_size((100, 24)).columns - margin) // max(widths)
    lines = []
    for start in range(0, len(signs), count):
        part = slice(start, start + count)
        lines.append(" " * margin + "".join(signs[part]))
        for name, shares in rows:
            levels = np.clip(shares[part] * len(LEVELS), 0, len(LEVELS) - 1).astype(int)
            bars = (
                LEVELS[level] * width for level, width in zip(levels, widths[part], strict=True)
            )
            lines.append(f"{name:{margin}}{''.join(bars)}")
        lines.append("")
    return "\n".join(lines) + "\n"


def _document(trace: Gates, cell: Cell, shown: Shown, unit: int | None) -> dict[str, Any]:
    def layer(number: int, slabs: dict[str, Array]) -> dict[str, Any]:
        shares = {gate: saturation(slabs[gate]) for gate in cell.gates}
        longest = _longest(slabs[cell.keep]) if cell.keep else []
        return {
            "layer": number,
            "values": {slab: _chosen(values, unit).tolist() for slab, values in slabs.items()},
            "saturation": {gate: {"shut": s, "open": o} for gate, (s, o) in shares.items()},
            "longest_memory": [{"unit": unit, "half_life": life} for unit, life in longest],
        }

    layers = [layer(number, slabs) for number, slabs in shown.items()]
    return {"text": trace.text, "unit": unit, "surprise": trace.surprise.tolist(), "layers": layers}
