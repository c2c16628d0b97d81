"""charrnn complete"""

from typing import Any

from charrnn import Model
from charrnn.cli.display import terminal
from charrnn.cli.flags import keywords, with_flags
from charrnn.cli.models import open_model
from charrnn.settings.options import LENGTHS

HELPS = {
    "length": "Most new characters in a completion.",
    "stop": r"Finish all up to this, and not just the word. Knows \n \t \\.",
}


@with_flags(*keywords(Model.complete), helps=HELPS)
def command(*, model: str | None = None, json: bool = False, **options: Any) -> None:
    """List the likeliest ways to finish an example or a word."""
    loaded = open_model(model)
    found = loaded.complete(**options)
    if json:
        entries = [{"text": text, "probability": p} for text, p in found.items()]
        terminal.write(terminal.to_json({"completions": entries}))
    elif found:
        rows = [
            (_percentage(p), terminal.escaped(text, one_line=True)) for text, p in found.items()
        ]
        terminal.write(terminal.columns(rows, "><"))
    if not found:
        length = options.get("length", LENGTHS[loaded.mode])
        terminal.note(f"The search found no way to finish within --length {length:,}.")


def _percentage(p: float) -> str:
    return f"{p:.2%}" if p >= 1e-4 else f"{100 * p:.1e}%"
