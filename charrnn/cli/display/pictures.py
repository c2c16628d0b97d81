"""PNG and SVG files, through Matplotlib."""

import contextlib
import importlib.util
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from charrnn.cli.display import terminal
from charrnn.system.errors import UsageError, missing_extra
from charrnn.web.chart import COLOURS, Chart

MAX_LABELS = 160  # characters under a heat map


def picture_format(path: str) -> str:
    """Refuses a picture that could not be drawn, so call it before any long work."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in ("png", "svg"):
        raise UsageError(f"--plot needs a name that ends in .png or .svg, not {path}.")
    if not importlib.util.find_spec("matplotlib"):
        raise missing_extra("plot", "--plot")
    return kind


@contextlib.contextmanager
def _figure(file: io.BytesIO, kind: str, width: float, height: float) -> Iterator[Any]:
    import matplotlib
    from matplotlib.figure import Figure

    style: Any = {"text.parse_math": False, "svg.fonttype": "none"}
    style |= {"axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.rc_context(style), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = Figure((width, height), dpi=110, layout="constrained")
        yield figure
        figure.savefig(file, format=kind)
    if kind == "png" and any("Glyph" in str(warning.message) for warning in caught):
        terminal.note("Warning: the PNG's font lacks some characters. Use .svg or --html for them.")


def charts_picture(charts: list[Chart], kind: str) -> bytes:
    file = io.BytesIO()
    with _figure(file, kind, 8, 1.8 + 2.4 * len(charts)) as figure:
        for number, chart in enumerate(charts, 1):
            axes, drawn = figure.add_subplot(len(charts), 1, number), []
            for line in chart.lines:
                colour, style = COLOURS[line.colour % len(COLOURS)], "--" if line.dashed else "-"
                mark = "o" if len(line.x) < 25 and not line.dashed else ""
                drawn += axes.plot(line.x, chart.heights(line.y), mark + style, color=colour, ms=3)
            heights, labels = zip(*chart.y_ticks(), strict=True)
            axes.set_yticks(heights, labels)
            axes.set_xticks(*zip(*chart.x_ticks(), strict=True))
            axes.set(xlabel=chart.x_label, xlim=chart.x_range(), ylim=(heights[0], heights[-1]))
            axes.set_title(chart.title, loc="left")
            axes.grid(axis="y", alpha=0.3)
            axes.legend(
                drawn, [terminal.escaped(line.name, True) for line in chart.lines], fontsize=8
            )
    return file.getvalue()


def heat_map(
    title: str, labels: list[str], names: list[str], levels: NDArray[Any], kind: str
) -> bytes:
    """levels: (name, character), each from 0 to 1."""
    file = io.BytesIO()
    width = min(3.5 + 0.14 * len(labels), 26)
    with _figure(file, kind, width, 1.3 + 0.35 * len(names)) as figure:
        axes = figure.subplots()
        image = axes.imshow(levels, "viridis", aspect="auto", vmin=0, vmax=1, interpolation="none")
        axes.set_yticks(range(len(names)), names)
        if len(labels) <= MAX_LABELS:
            axes.set_xticks(range(len(labels)), labels, family="monospace")
        axes.set_title(terminal.escaped(title, True), loc="left")
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        figure.colorbar(image, label="fraction of the row's range", aspect=8, pad=0.01)
    return file.getvalue()
