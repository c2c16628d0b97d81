"""HTML pages that need no other file and no network."""

import json
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from charrnn.system.escaping import escaped
from charrnn.web.chart import COLOURS, Chart

WIDTH, HEIGHT, LEFT, TOP = 680, 260, 64, 10
# A chart needs no style sheet, so that a notebook can show it too.
CHART = 'fill="currentColor" font-size="12" style="width:100%;max-width:50rem"'
LINE = 'fill="none" stroke-width="2" stroke-linecap="round" stroke-linejoin="round"'
# An untrusted notebook drops the tags of an SVG, and keeps what is inside them. Then this sentence
# shows, and the numbers on the axes take the font size 0 of the element around the chart.
UNTRUSTED = '<desc><span style="font-size:14px">Trust this notebook to see the chart.</span></desc>'
# The browser itself refuses any request that a page might make.
POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:"


def source(name: str) -> str:
    """A script, a style sheet or some markup from this folder."""
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def page(title: str, *sections: str, styles: Sequence[str] = ()) -> bytes:
    """`sections` are HTML already. The title is text."""
    style = "".join(map(source, ("page.css", *styles)))
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<link rel="icon" href="data:,">\n<title>{text(title)}</title>\n'
        f"<style>{style}</style>\n<h1>{text(title)}</h1>\n" + "\n".join(sections) + "\n</html>\n"
    ).encode(errors="replace")


def text(words: str) -> str:
    return escape(escaped(words, one_line=True))


def literal(data: object) -> str:
    """As JavaScript, which cannot close the script that it stands in."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def script(*parts: str) -> str:
    return '<script type="module">\n' + "\n".join(parts) + "</script>"


def paragraph(words: str) -> str:
    return f"<p>{text(words)}</p>"


def table(rows: Sequence[Sequence[str]]) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{text(cell)}</{tag}>" for cell in cells) + "</tr>"

    cells = row(rows[0], "th") + "".join(row(r, "td") for r in rows[1:])
    return f'<div style="overflow-x:auto"><table>{cells}</table></div>'


def figure(chart: Chart) -> str:
    y_ticks, (left, right) = chart.y_ticks(), chart.x_range()
    low, high = y_ticks[0][0], y_ticks[-1][0]

    def across(x: Any) -> Any:
        return (x - left) / (right - left) * WIDTH

    def down(height: Any) -> Any:
        return (high - height) / (high - low) * HEIGHT

    axes = [
        f'<path stroke="#8885" d="M0 {down(h):.1f}H{WIDTH}"/>'
        f'<text x="-8" y="{down(h) + 4:.1f}" text-anchor="end">{label}</text>'
        for h, label in y_ticks
    ]
    below = [(across(x), 18, label) for x, label in chart.x_ticks()]
    for x, drop, label in [*below, (WIDTH / 2, 38, text(chart.x_label))]:
        axes.append(f'<text x="{x:.1f}" y="{HEIGHT + drop}" text-anchor="middle">{label}</text>')
    curves, keys = [], []
    for line in chart.lines:
        xs, ys = across(np.asarray(line.x)), down(chart.heights(line.y))
        points = [f"{x:.1f} {y:.1f}" for x, y in zip(xs, ys, strict=True) if not np.isnan(y)]
        stroke = f'{LINE} stroke="{COLOURS[line.colour % len(COLOURS)]}"'
        stroke += ' stroke-dasharray="5 5"' if line.dashed else ""
        if points:
            curves.append(f'<path {stroke} d="M{points[0]}L{" ".join(points)}"/>')
        key = f'<svg width="28" height="10"><path {stroke} d="M1 5H27"/></svg>'
        keys.append(f'<span style="display:inline-block">{key} {text(line.name)}</span>')
    return (
        f'<h2>{text(chart.title)}</h2><div style="font-size:0">'
        f'<svg role="img" aria-label="{text(chart.title)}" '
        f'{CHART} viewBox="{-LEFT} {-TOP} {WIDTH + LEFT + 30} {HEIGHT + TOP + 44}">'
        f"{UNTRUSTED}"
        f'{"".join(axes)}<svg width="{WIDTH + 3}" height="{HEIGHT + 1}">{"".join(curves)}</svg>'
        f"</svg></div><p>{' &emsp;'.join(keys)}</p>"
    )
