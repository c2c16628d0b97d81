"""charrnn inspect gates"""

from typing import Any

from charrnn.api.model import Model
from charrnn.cli.display import gate_views, terminal
from charrnn.cli.flags import outputs, with_flags
from charrnn.cli.models import SHAPE, shown_names, to_inspect
from charrnn.files.decoding import clean
from charrnn.settings.arguments import several
from charrnn.settings.values import read_value, whole
from charrnn.system.errors import UsageError

KEYS = ("plot", "html", "force", *SHAPE)
HELPS = {
    "label": "One of the model's labels. Otherwise the commonest.",
    "seed": "For untrained weights.  [default: 0]",
    "threads": "Most threads. One text is read on one.",
}


@with_flags(*KEYS, lists=["cell", "keep_bias"], helps=HELPS)
def command(
    *,
    text: str,
    model: str | None = None,
    label: str | None = None,
    layer: int | None = None,
    unit: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    json: bool = False,
    **options: Any,
) -> None:
    """Show each gate under each character of a text.

    With --cell or sizes, it looks at an untrained model.
    """
    files = outputs(options, html=gate_views.as_page, plot=gate_views.as_picture)
    (name, saved), *others = to_inspect(several(model), options, clean(text, "--text"), seed)
    if others:
        raise UsageError("`inspect gates` shows one model. Give --model or one --cell.")
    config = saved.config
    read_value("--layer", whole(1, config.layers), layer or 1)
    read_value("--unit", whole(0, config.hidden - 1), unit or 0)
    with files.claimed([saved.path, *several(options.get("cell"))]) as save:
        label = saved.tokenizer.one_label(label, terminal.note)
        gates = Model(saved, terminal.note).gates(text, label=label, threads=threads)
        layers = {n: slabs for n, slabs in enumerate(gates.layers, 1) if layer in (None, n)}
        cell, [name] = config.definition, shown_names([(name, saved)])
        report = gate_views.GatesReport(name, saved.tokenizer, cell, gates, layers, unit, label)
        save(report)
    terminal.write((gate_views.as_json if json else gate_views.as_text)(report))
