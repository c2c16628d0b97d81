"""charrnn inspect memory"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from charrnn.api.model import Model
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.cli.display import terminal, text_chart
from charrnn.cli.display.pictures import charts_picture
from charrnn.cli.flags import outputs, with_flags
from charrnn.cli.models import SHAPE, shown_names, to_inspect
from charrnn.files.decoding import clean
from charrnn.files.reading import Reader
from charrnn.jobs.inspect.gradient_flow import READ, GradientFlow
from charrnn.settings.arguments import several
from charrnn.settings.options import SPAN
from charrnn.system.errors import UsageError
from charrnn.web import pages
from charrnn.web.chart import Chart, Line

KEYS = ("plot", "html", "force", *SHAPE)
HELPS = {
    "label": "One of the model's labels. Otherwise the commonest.",
    "text": "The text to read. Otherwise the model's own.",
    "seed": "For untrained weights and own text.  [default: 0]",
}


class MemoryReport(NamedTuple):
    name: str
    saved: Checkpoint
    flow: GradientFlow


@with_flags(*KEYS, repeated=["model"], lists=["cell", "keep_bias"], helps=HELPS)
def command(
    *,
    model: Sequence[str] = (),
    text: str | None = None,
    file: str | None = None,
    span: int | None = None,
    label: str | None = None,
    encoding: str = "utf-8",
    seed: int = 0,
    threads: int | None = None,
    json: bool = False,
    **options: Any,
) -> None:
    """Show how far back a gradient reaches.

    With --cell or sizes, it looks at untrained models. --cell and --keep-bias take several values,
    with commas between.
    """
    files = outputs(options, plot=lambda r, kind: charts_picture([_chart(r)], kind), html=_page)
    reach = span or SPAN
    if file is not None:
        if text is not None:
            raise UsageError("--text and --file cannot go together. Choose one.")
        text = Reader(encoding, note=terminal.note).start(file, READ + reach)
    text = text and clean(text, "--text")[: READ + reach]
    models, reports = to_inspect(model, options, text or "", seed), []
    if label is not None and not any(saved.tokenizer.labels for _, saved in models):
        raise UsageError("This model has no labels. Leave out --label.")
    with files.claimed(
        [file, *several(options.get("cell")), *(saved.path for _, saved in models)]
    ) as save:
        for name, saved in models:
            own = label if saved.tokenizer.labels else None
            loaded = Model(saved, terminal.note)
            flow = loaded.memory(text, span=span, label=own, seed=seed, threads=threads)
            reports.append(MemoryReport(name, saved, GradientFlow(**flow)))
        save(reports)
    if json:
        documents = [{"model": report.name} | report.flow._asdict() for report in reports]
        terminal.write(terminal.to_json(documents[0] | {"models": documents}))
    else:
        table = terminal.columns(_table(reports), "<>>>>>")
        terminal.write(text_chart.draw(_chart(reports)) + "\n" + table)


def _with_short_names(reports: list[MemoryReport]) -> list[MemoryReport]:
    names = shown_names([(one.name, one.saved) for one in reports])
    return [one._replace(name=name) for one, name in zip(reports, names, strict=True)]


def _chart(reports: list[MemoryReport]) -> Chart:
    lines = []
    for colour, (name, saved, flow) in enumerate(_with_short_names(reports)):
        k, config = range(len(flow.gradient)), saved.config
        state = config.definition.recurrent
        lines.append(Line(f"{name}: gradient, {state} to {state}", k, flow.gradient, colour))
        if flow.direct_path is not None:
            kept = config.definition.carried[-1]  # An LSTM's keep gate acts on c, not on h.
            name += ": direct path" if config.equations else f": direct path, {kept} to {kept}"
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
    for name, _, flow in _with_short_names(reports):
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
