"""charrnn next"""

from typing import Any

from charrnn import Model
from charrnn.cli.display import terminal
from charrnn.cli.flags import keywords, with_flags
from charrnn.cli.models import open_model
from charrnn.files.text_options import BOUNDARIES
from charrnn.system.escaping import character_name

BAR = 40


@with_flags(*keywords(Model.next))
def command(*, model: str | None = None, top: int = 10, json: bool = False, **options: Any) -> None:
    """Show the likeliest next characters."""
    loaded = open_model(model)
    likeliest, end = list(loaded.next(**options).items())[:top], BOUNDARIES[loaded.mode]
    if json:
        entries = [{"char": char, "probability": p, "end": char == end} for char, p in likeliest]
        terminal.write(terminal.to_json({"next": entries}))
    else:
        rows = [(character_name(char, end), f"{p:.1%}", _bar(p)) for char, p in likeliest]
        terminal.write(terminal.columns(rows, "<><"))


def _bar(probability: float) -> str:
    full, eighths = divmod(round(probability * BAR * 8), 8)
    return "█" * full + " ▏▎▍▌▋▊▉"[eighths]
