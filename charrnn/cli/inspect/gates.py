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
from charrnn.cli.inspect.subjects import SHAPE, Html, Plot, Subject, subjects
from charrnn.cli.options import Force, Json, ModelPath, text_option, use, with_settings
from charrnn.cli.views import characters, pages, pictures
from charrnn.cli.views.saving import saving
from charrnn.errors import UsageError
from charrnn.text.reading import clean

LEVELS = "▁▂▃▄▅▆▇█"
MOST_SURPRISE = 6  # nats at the top of its row
MAX_PAGE_VALUES = 10_000_000


class Row(NamedTuple):
    name: str
    shares: Array  # (time,), from 0 to 1 of the range that the name states


@with_settings(*SHAPE, "seed")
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
    **flags: Any,
) -> None:
    """Show each gate under each character of a text.

    With --cell or sizes, it looks at an untrained model.
    """
    kind = "" if plot is None else pictures.picture_format(plot)
    subject, *others = subjects([] if model is None else [model], flags, clean(text, "--text"))
    if others:
        raise UsageError("`inspect gates` shows one model. Give --model or one --cell.")
    config, cell = subject.model.config, CELLS[subject.model.config.cell]
    if layer is not None:
        whole("--layer", layer, 1, config.layers)
    if unit is not None:
        whole("--unit", unit, 0, config.hidden - 1)

    with saving([plot, html], force, filter(None, [subject.path])) as save:
        trace = use(subject.model).gates(text)
        shown = {n: slabs for n, slabs in enumerate(trace.layers, 1) if layer in (None, n)}
        rows, tables = _rows(trace, cell, shown, unit), _tables(cell, shown)
        signs = [characters.sign(char) for char in trace.text]
        names, shares = zip(*rows, strict=True)
        save(html, lambda: _page(subject, trace, tables))
        save(plot, lambda: pictures.heat_map(signs, list(names), np.array(shares), kind))
    if as_json:
        terminal.write(terminal.to_json(_document(trace, cell, shown, unit)))
        return
    whose = "the mean of all units" if unit is None else f"unit {unit}"
    terminal.write(f"{subject.name}: {whose}, from {LEVELS[0]} to {LEVELS[-1]}\n\n")
    terminal.write(_strips(signs, rows) + "\n".join(terminal.columns(t, "<>>") for t in tables))


def _title(cell: Cell, slab: str) -> str:
    if slab in cell.gates:
        return f"{slab} {cell.gates[slab]}" + (" (keep)" if slab == cell.keep else "")
    return f"{slab} " + {"h": "state", "c": "memory"}.get(slab, "candidate")


def _rows(
    trace: Gates, cell: Cell, shown: dict[int, dict[str, Array]], unit: int | None
) -> list[Row]:
    rows = []
    for number, slabs in shown.items():
        lead = f"layer {number} " if len(trace.layers) > 1 else ""
        for slab, values in slabs.items():
            name = lead + _title(cell, slab)
            if slab in cell.gates:
                rows.append(Row(f"{name}, 0 to 1", _chosen(values, unit)))
            elif unit is None:  # Signs would cancel in a mean.
                rows.append(Row(f"{name} size, 0 to 1", np.abs(values).mean(axis=1)))
            else:
                rows.append(Row(f"{name}, -1 to 1", (1 + values[:, unit]) / 2))
    return [*rows, Row(f"surprise, 0 to {MOST_SURPRISE} nats", trace.surprise / MOST_SURPRISE)]


def _chosen(values: Array, unit: int | None) -> Array:
    return values.mean(axis=1) if unit is None else values[:, unit]


def _longest(keep: Array) -> list[tuple[int, float]]:
    lives = half_lives(keep)
    return [(int(unit), float(lives[unit])) for unit in np.argsort(-lives, kind="stable")[:5]]


def _tables(cell: Cell, shown: dict[int, dict[str, Array]]) -> list[list[tuple[str, str, str]]]:
    saturated = [("saturated", f"shut (< {SHUT})", f"open (> {OPEN})")]
    lasting = [("longest memory", "mean keep gate", "half-life in characters")]
    for number, slabs in shown.items():
        for gate in cell.gates:
            shut, opened = saturation(slabs[gate])
            saturated.append(
                (f"layer {number} {_title(cell, gate)}", f"{shut:.0%}", f"{opened:.0%}")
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


def _document(
    trace: Gates, cell: Cell, shown: dict[int, dict[str, Array]], unit: int | None
) -> dict[str, Any]:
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


def _page(subject: Subject, trace: Gates, tables: list[list[tuple[str, str, str]]]) -> bytes:
    model, cell = subject.model, CELLS[subject.model.config.cell]
    size = sum(values.size for slabs in trace.layers for values in slabs.values())
    if size > MAX_PAGE_VALUES:
        most = math.floor(len(trace.text) * MAX_PAGE_VALUES / size)
        raise UsageError(f"A page holds {most:,} characters of this model. Shorten --text.")
    symbols = ["", *(characters.name(c, model.text.boundary) for c in model.vocabulary.characters)]
    data = {
        "hidden": model.config.hidden,
        "characters": [characters.sign(c) + "\n" * (c == "\n") for c in trace.text],
        "names": [characters.name(char) for char in trace.text],
        "surprise": trace.surprise.round(3).tolist(),
        "next": [
            [(symbols[i], round(odds[i], 4)) for i in 1 + np.argsort(-odds[1:])[:8]]
            for odds in trace.next
        ],
        "layers": [
            [
                {
                    "name": _title(cell, slab),
                    "hundredths": (100 * values).round().astype(int).tolist(),
                }
                for slab, values in slabs.items()
            ]
            for slabs in trace.layers
        ],
    }
    below = (f"<p>{pages.table(table)}" for table in tables)
    return pages.page(f"Gates of {subject.name}", pages.stepper(data), *below)
