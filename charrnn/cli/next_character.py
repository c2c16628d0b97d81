"""charrnn next"""

from typing import Annotated, Any

import typer

from charrnn.api.arguments import whole
from charrnn.cli import terminal
from charrnn.cli.options import Json, ModelPath, Prefix, given, require_model, use, with_settings
from charrnn.cli.views import characters

BAR = 40


@with_settings("backend")
def next_character(
    model: ModelPath = None,
    prefix: Prefix = "",
    top: Annotated[int, typer.Option(metavar="N", help="How many characters to show.")] = 10,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Show the likeliest next characters."""
    whole("--top", top, 1)
    loaded = require_model(model)[1].model
    likeliest = list(use(loaded).next(prefix, **given(flags)).items())[:top]
    if as_json:
        entries = [
            {"char": char, "probability": chance, "end": char == loaded.text.boundary}
            for char, chance in likeliest
        ]
        terminal.write(terminal.to_json({"next": entries}))
        return
    rows = [(characters.name(c, loaded.text.boundary), f"{p:.1%}", _bar(p)) for c, p in likeliest]
    terminal.write(terminal.columns(rows, "<><"))


def _bar(share: float) -> str:
    full, eighths = divmod(round(share * BAR * 8), 8)
    return "█" * full + " ▏▎▍▌▋▊▉"[eighths]
