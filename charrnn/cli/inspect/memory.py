"""charrnn inspect memory"""

from pathlib import Path
from typing import Annotated, Any

import typer

from charrnn.analysis.memory import SPAN, Memory, measure_memory
from charrnn.api.arguments import whole
from charrnn.cells import CELLS
from charrnn.cli import terminal
from charrnn.cli.inspect.subjects import SHAPE, Html, Plot, Seed, Subject, subjects
from charrnn.cli.options import MODEL_HELP, Force, Json, given, text_option, use, with_settings
from charrnn.cli.views import pages, pictures, text_chart
from charrnn.cli.views.chart import Chart, Line
from charrnn.cli.views.saving import saving
from charrnn.errors import UsageError
from charrnn.text.reading import Reader, clean, total_bytes

MAX_SPAN = 2000
READ = 1000  # characters beyond the span, at most


@with_settings(*SHAPE, "encoding")
def memory(
    models: Annotated[
        list[str] | None,
        text_option("--model", "-m", metavar="PATH", help=f"{MODEL_HELP} Repeatable."),
    ] = None,
    text: Annotated[
        str | None,
        text_option("--text", metavar="TEXT", help="The text to read. Otherwise the model's own."),
    ] = None,
    file: Annotated[
        str | None, text_option("--file", metavar="FILE", help="Read the start of this file.")
    ] = None,
    span: Annotated[
        int | None, typer.Option(metavar="N", help=f"The farthest distance.  [default: {SPAN}]")
    ] = None,
    plot: Plot = None,
    html: Html = None,
    force: Force = False,
    as_json: Json = False,
    seed: Seed = None,
    **flags: Any,
) -> None:
    """Show how far back a gradient reaches.

    With --cell or sizes, it looks at untrained models. --cell and --keep-bias take several values,
    with commas between.
    """
    flags["seed"] = seed
    kind = "" if plot is None else pictures.picture_format(plot)
    enough = READ + (SPAN if span is None else whole("--span", span, 1, MAX_SPAN))
    settings = given({key: flags[key] for key in ("seed", "encoding")})
    if file is not None:
        if text is not None:
            raise UsageError("--text and --file cannot go together. Choose one.")
        text = _start_of(file, settings.get("encoding", "utf-8"), enough)
    text = None if text is None else clean(text, "--text")[:enough]
    found = subjects(models or [], flags, text or "")

    with saving([plot, html], force, filter(None, [file, *(s.path for s in found)])) as save:
        results = []
        for subject in found:
            read = _own_text(subject, enough - READ, settings) if text is None else text
            result = measure_memory(subject.model, subject.model.text.marked(read), span)
            results.append((subject, result))
        labelled = _briefly_named(results)
        chart, table = _chart(labelled), _table(labelled)
        joined = [tuple(map(" ".join, zip(*table[:2], strict=True))), *table[2:]]
        save(plot, lambda: pictures.charts_picture([chart], kind))
        save(html, lambda: pages.page("Memory", pages.figure(chart), "<p>" + pages.table(joined)))
    if as_json:
        documents = [_document(subject.name, result) for subject, result in results]
        terminal.write(terminal.to_json(documents[0] | {"models": documents}))
    else:
        terminal.write(text_chart.draw(chart) + "\n" + terminal.columns(table, "<>>>>>"))


def _start_of(path: str, encoding: str, enough: int) -> str:
    total_bytes([path])
    text = ""
    for chunk in Reader(encoding, terminal.note).chunks(path):
        if len(text := text + chunk) >= enough:
            break
    return text


def _own_text(subject: Subject, span: int, settings: dict[str, Any]) -> str:
    """Samples, so that the model reads the kind of text that it knows."""
    model, length = use(subject.model), span + 200
    count = 1 if model.mode == "text" else length
    samples = model.samples(count, length=length, seed=settings.get("seed", 0), backend="numpy")
    return "\n\n".join(samples)[: length if count == 1 else 4 * length]


def _briefly_named(results: list[tuple[Subject, Memory]]) -> list[tuple[Subject, Memory]]:
    """Whole paths overflow the table, so folders and suffixes go, if the rest tells them apart."""
    names = [Path(s.path).stem if s.path else s.name for s, _ in results]
    if len(set(names)) < len(names):
        return results
    return [(s._replace(name=name), m) for name, (s, m) in zip(names, results, strict=True)]


def _chart(results: list[tuple[Subject, Memory]]) -> Chart:
    lines = []
    for colour, ((name, model, _), result) in enumerate(results):
        k = range(len(result.gradient))
        lines.append(Line(f"{name}: gradient, h to h", k, result.gradient, colour))
        if result.direct_path is not None:
            kept = CELLS[model.config.cell].carried[-1]  # An LSTM's keep gate acts on c, not on h.
            name = f"{name}: direct path, {kept} to {kept}"
            lines.append(Line(name, k, result.direct_path, colour, dashed=True))
    return Chart("How much of the state reaches k steps on", "distance k", lines, log=True)


def _table(results: list[tuple[Subject, Memory]]) -> list[tuple[str, ...]]:
    """Its headings take two rows."""
    span = min(len(result.gradient) for _, result in results) - 1
    near = min(5, (span + 1) // 2)
    rows: list[tuple[str, ...]] = [
        ("", "direct", "gradient", "gradient", "spectral", "largest"),
        ("model", f"at {near}", f"at {near}", f"at {span}", "radius", "singular"),
    ]
    for subject, m in results:
        direct = "-" if m.direct_path is None else f"{m.direct_path[near]:.1%}"
        gradients = (f"{m.gradient[k]:.2g}" for k in (near, span))
        layers = zip(m.spectral_radius, m.singular_value, strict=True)
        *lower, top = ([f"{x:.2f}" for x in pair] for pair in layers)
        rows.append((subject.name, direct, *gradients, *top))
        rows += [(f"  layer {n}", "", "", "", *pair) for n, pair in enumerate(lower, 1)]
    return rows


def _document(name: str, result: Memory) -> dict[str, Any]:
    return {
        "model": name,
        "direct_path": None if result.direct_path is None else result.direct_path.tolist(),
        "gradient": result.gradient.tolist(),
        "positions": result.positions,
        "spectral_radius": result.spectral_radius,
        "singular_value": result.singular_value,
    }
