"""What a notebook shows for a model and for its gates. It has no script: notebooks remove those."""

from collections.abc import Mapping
from typing import Any

from charrnn.system.arrays import Array
from charrnn.system.escaping import sign
from charrnn.web.chart import loss_chart
from charrnn.web.pages import figure, paragraph, table, text

COLUMNS, MOST = 50, 500  # characters in a line, and in all
BLUE, ORANGE = "20,130,205", "230,105,10"


def model_html(title: str, parts: list[tuple[str, str, str]], curves: dict[str, Any] | None) -> str:
    outline = [part for part in parts if not part[0].startswith(" ")]
    sections = [paragraph(title), table([("part", "size", "parameters"), *outline])]
    if curves and curves["step"]:
        sections.append(figure(loss_chart(curves)))
    return "\n".join(sections)


def strips(characters: str, surprise: Array, most: float, rows: Mapping[str, Array]) -> str:
    """The characters are shaded by `surprise`. Each of `rows` has a value, from 0, for each."""

    def row(name: str, values: Array, top: float, colour: str, signs: list[str]) -> str:
        cells = "".join(
            f'<td title="{value:.2f}" style="padding:0;min-width:1.1em;text-align:center;'
            f'background:rgba({colour},{min(1, value / top):.2f})">{text(shown)}</td>'
            for value, shown in zip(values, signs, strict=True)
        )
        heading = (
            f'<th style="padding:0 .6em;font-weight:normal;text-align:right">{text(name)}</th>'
        )
        return f"<tr>{heading}{cells}</tr>"

    tables = []
    for start in range(0, min(len(characters), MOST), COLUMNS):
        part = slice(start, start + COLUMNS)
        signs = list(map(sign, characters[part]))
        lines = [row("surprise", surprise[part], most / 0.7, ORANGE, signs)] + [
            row(name, values[part], max(1, values.max()), BLUE, [""] * len(signs))
            for name, values in rows.items()
        ]
        style = (
            "border-collapse:collapse;font-family:monospace;white-space:nowrap;margin-bottom:1em"
        )
        tables.append(f'<table style="{style}">{"".join(lines)}</table>')
    if len(characters) > MOST:
        tables.append(paragraph(f"These are the first {MOST} of {len(characters):,} characters."))
    return f'<div style="overflow-x:auto">{"".join(tables)}</div>'
