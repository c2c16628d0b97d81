"""charrnn inspect memory"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from charrnn.api.inspecting import SHAPE, MemoryReport, inspect_memory
from charrnn.cli.display import terminal, text_chart
from charrnn.cli.display.pictures import charts_picture
from charrnn.cli.flags import outputs, with_flags
from charrnn.web import pages
from charrnn.web.chart import Chart, Line

KEYS = ("label", "text", "file", "span", "plot", "html", "force", "encoding", "seed", *SHAPE)
HELPS = {
    "label": "One of the model's labels. Otherwise the commonest.",
    "text": "The text to read. Otherwise the model's own.",
    "seed": "For untrained weights and own text.  [default: 0]",
}


@with_flags(*KEYS, repeated=["model"], lists=["cell", "keep_bias"], helps=HELPS)
def command(*, model: Sequence[str] = (), json: bool = False, **options: Any) -> None:
    """Show how far back a gradient reaches.

    With --cell or sizes, it looks at untrained models. --cell and --keep-bias take several values,
    with commas between.
    """
    files = outputs(options, plot=lambda r, kind: charts_picture([_chart(r)], kind), html=_page)
    reports = inspect_memory(model, files, **options)
    if json:
        documents = [{"model": report.name} | report.flow.to_json() for report in reports]
        terminal.write(terminal.to_json(documents[0] | {"models": documents}))
    else:
        table = terminal.columns(_table(reports), "<>>>>>")
        terminal.write(text_chart.draw(_chart(reports)) + "\n" + table)


def _short_names(reports: list[MemoryReport]) -> list[str]:
    """Whole paths overflow the table, so folders and suffixes go, if the rest tells them apart."""
    names = [Path(report.name).stem if report.is_file else report.name for report in reports]
    return names if len(set(names)) == len(names) else [report.name for report in reports]


def _chart(reports: list[MemoryReport]) -> Chart:
    lines = []
    for colour, (name, (*_, cell, flow)) in enumerate(
        zip(_short_names(reports), reports, strict=True)
    ):
        k = range(len(flow.gradient))
        lines.append(Line(f"{name}: gradient, h to h", k, flow.gradient, colour))
        if flow.direct_path is not None:
            kept = cell.carried[-1]  # An LSTM's keep gate acts on c, not on h.
            name += f": direct path, {kept} to {kept}" if cell.biases else ": direct path"
            lines.append(Line(name, k, flow.direct_path, colour, dashed=True))
    return Chart("How much of the state reaches k steps on", "distance k", lines, log=True)


def _table(reports: list[MemoryReport]) -> list[tuple[str, ...]]:
    """Its headings take two rows."""
    span = min(len(report.flow.gradient) for report in reports) - 1
    near = min(5, (span + 1) // 2)
    rows: list[tuple[str, ...]] = [
        ("", "direct", "gradient", "gradient", "spectral", "largest"),
        ("model", f"at {near}", f"at {near}", f"at {span}", "radius", "singular"),
    ]
    for name, (*_, flow) in zip(_short_names(reports), reports, strict=True):
        direct = "-" if flow.direct_path is None else f"{flow.direct_path[near]:.1%}"
        gradients = (f"{flow.gradient[k]:.2g}" for k in (near, span))
        layers = zip(flow.spectral_radius or (), flow.singular_value or (), strict=True)
        *lower, top = [[f"{x:.2f}" for x in pair] for pair in layers] or [["-", "-"]]
        rows.append((name, direct, *gradients, *top))
        rows += [(f"  layer {n}", "", "", "", *pair) for n, pair in enumerate(lower, 1)]
    return rows


def _page(reports: list[MemoryReport]) -> bytes:
    upper, lower, *rows = _table(reports)
    table = pages.table([tuple(map(" ".join, zip(upper, lower, strict=True))), *rows])
    return pages.page("Memory", pages.figure(_chart(reports)), "<p>" + table)
