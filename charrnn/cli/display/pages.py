"""HTML pages that need no other file and no network."""

import json
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from charrnn.cli.display import terminal
from charrnn.cli.display.chart import COLOURS, Chart

HERE = Path(__file__).parent
WIDTH, HEIGHT, LEFT, TOP = 680, 260, 64, 10


def page(title: str, *sections: str) -> bytes:
    """`sections` are HTML already. The title is text."""
    style = (HERE / "page.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{_text(title)}</title>\n<style>{style}</style>\n<h1>{_text(title)}</h1>\n"
        + "\n".join(sections)
        + "\n</html>\n"
    ).encode(errors="surrogateescape")


def _text(text: str) -> str:
    return escape(terminal.escaped(text, one_line=True))


def paragraph(text: str) -> str:
    return f"<p>{_text(text)}</p>"


def table(rows: Sequence[Sequence[str]]) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>"

    return "<table>" + row(rows[0], "th") + "".join(row(r, "td") for r in rows[1:]) + "</table>"


def stepper(data: dict[str, Any]) -> str:
    """The gate viewer. Its script puts the data on the page as text, never as markup."""
    encoded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    viewer = (HERE / "stepper.html").read_text(encoding="utf-8")
    return f'<script id="data" type="application/json">{encoded}</script>\n{viewer}'


def figure(chart: Chart) -> str:
    y_ticks, (left, right) = chart.y_ticks(), chart.x_range()
    low, high = y_ticks[0][0], y_ticks[-1][0]

    def across(x: Any) -> Any:
        return (x - left) / (right - left) * WIDTH

    def down(height: Any) -> Any:
        return (high - height) / (high - low) * HEIGHT

    axes = [
        f'<path class="grid" d="M0 {down(h):.1f}H{WIDTH}"/>'
        f'<text x="-8" y="{down(h) + 4:.1f}" text-anchor="end">{label}</text>'
        for h, label in y_ticks
    ]
    below = [(across(x), 18, label) for x, label in chart.x_ticks()]
    for x, drop, label in [*below, (WIDTH / 2, 38, _text(chart.x_label))]:
        axes.append(f'<text x="{x:.1f}" y="{HEIGHT + drop}" text-anchor="middle">{label}</text>')
    curves, keys = [], []
    for line in chart.lines:
        xs, ys = across(np.asarray(line.x)), down(chart.heights(line.y))
        points = [f"{x:.1f} {y:.1f}" for x, y in zip(xs, ys, strict=True) if not np.isnan(y)]
        stroke = f'class="line" stroke="{COLOURS[line.colour % len(COLOURS)]}"'
        stroke += ' stroke-dasharray="5 5"' if line.dashed else ""
        if points:
            curves.append(f'<path {stroke} d="M{points[0]}L{" ".join(points)}"/>')
        key = f'<svg width="28" height="10"><path {stroke} d="M1 5H27"/></svg>'
        keys.append(f"<span>{key} {_text(line.name)}</span>")
    return (
        f'<h2>{_text(chart.title)}</h2><svg role="img" aria-label="{_text(chart.title)}" '
        f'class="chart" viewBox="{-LEFT} {-TOP} {WIDTH + LEFT + 30} {HEIGHT + TOP + 44}">'
        f'{"".join(axes)}<svg width="{WIDTH + 3}" height="{HEIGHT + 1}">{"".join(curves)}</svg>'
        f'</svg><p class="keys">{"".join(keys)}</p>'
    )
