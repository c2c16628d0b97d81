"""charrnn inspect gates"""

from typing import Any

from charrnn.api.inspecting import SHAPE, inspect_gates
from charrnn.cli.display import gate_views, terminal
from charrnn.cli.flags import outputs, with_flags

KEYS = ("label", "layer", "unit", "plot", "html", "force", "seed", *SHAPE)
HELPS = {
    "label": "One of the model's labels. Otherwise the commonest.",
    "seed": "For untrained weights.  [default: 0]",
}


@with_flags(*KEYS, lists=["cell", "keep_bias"], helps=HELPS)
def command(*, text: str, model: str | None = None, json: bool = False, **options: Any) -> None:
    """Show each gate under each character of a text.

    With --cell or sizes, it looks at an untrained model.
    """
    files = outputs(options, html=gate_views.as_page, plot=gate_views.as_picture)
    report = inspect_gates(model, files, text, **options)
    terminal.write((gate_views.as_json if json else gate_views.as_text)(report))
