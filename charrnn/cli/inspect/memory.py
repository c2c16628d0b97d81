"""charrnn inspect memory"""

from typing import Annotated, Any

import typer

from charrnn.analysis.memory import Memory, measure_memory
from charrnn.api.arguments import whole
from charrnn.cli import terminal
from charrnn.cli.inspect.subjects import SHAPE, Html, Plot, Subject, subjects
from charrnn.cli.options import MODEL_HELP, Force, Json, given, text_option, use, with_settings
from charrnn.cli.views import pages, pictures, text_chart
from charrnn.cli.views.chart import Chart, Line
from charrnn.cli.views.saving import saving
from charrnn.errors import UsageError
from charrnn.text.reading import Reader, clean, total_bytes

SPAN, MAX_SPAN = 40, 2000
READ = 1000  # characters beyond the span, at most


@with_settings(*SHAPE, "seed", "encoding")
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
    **flags: Any,
) -> None:
    """Show how far back a gradient reaches.

    With --cell or sizes, it looks at untrained models. --cell and --keep-bias take several values,
    with commas between.
    """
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
            read = subject.model.text.apply(read)
            reach = span or max(1, min(SPAN, len(read) - 1))
            results.append((subject.name, measure_memory(subject.model, read, reach)))
        chart, table = _chart(results), _table(results)
        save(plot, lambda: pictures.charts_picture([chart], kind))
        save(html, lambda: pages.page("Memory", pages.figure(chart), "<p>" + pages.table(table)))
    if as_json:
        documents = [_document(name, result) for name, result in results]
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
    return (subject.model.text.boundary or "").join(samples)[:length].ljust(length, "\n")


def _chart(results: list[tuple[str, Memory]]) -> Chart:
    lines = []
    for colour, (name, result) in enumerate(results):
        distances = range(len(result.gradient))
        lines.append(Line(f"{name}: gradient, by all paths", distances, result.gradient, colour))
        if result.direct_path is not None:
            lines.append(Line(f"{name}: direct path", distances, result.direct_path, colour, True))
    return Chart("How much of h(t−k) reaches h(t)", "distance k", lines, log=True)


def _table(results: list[tuple[str, Memory]]) -> list[tuple[str, ...]]:
    span = min(len(result.gradient) for _, result in results) - 1
    near = min(5, span)
    headings = f"direct at {near}", f"gradient at {near}", f"at {span}"
    rows: list[tuple[str, ...]] = [
        ("model", *headings, "spectral radius", "largest singular value")
    ]
    for name, m in results:
        direct = "-" if m.direct_path is None else f"{m.direct_path[near]:.1%}"
        matrices = (
            ", ".join(f"{x:.2f}" for x in xs) for xs in (m.spectral_radius, m.singular_value)
        )
        rows.append((name, direct, f"{m.gradient[near]:.2g}", f"{m.gradient[span]:.2g}", *matrices))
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
