"""charrnn next"""

import unicodedata
from typing import Annotated

import numpy as np
import typer

from charrnn.backends.backend import NumpyBackend
from charrnn.cli import terminal
from charrnn.cli.options import Json, ModelPath, Prefix, prepared_prefix, require_model
from charrnn.errors import UsageError
from charrnn.inference.sampling import next_probabilities
from charrnn.model.network import Network

BAR = 40
NAMES = {" ": "␣ space", "\n": "↵ newline", "\t": "⇥ tab"}


def next_character(
    model: ModelPath = None,
    prefix: Prefix = "",
    top: Annotated[int, typer.Option(metavar="N", help="How many characters to show.")] = 10,
    as_json: Json = False,
) -> None:
    """Show the likeliest next characters."""
    if top < 1:
        raise UsageError(f"--top must be 1 or more, not {top}.")
    loaded = require_model(model)[1].model
    network = Network(loaded.weights, NumpyBackend()).repack()
    chances = next_probabilities(loaded, network, prepared_prefix(loaded, prefix))[1:]
    likeliest = [
        (loaded.vocabulary.characters[i], float(chances[i]))
        for i in np.argsort(-chances, kind="stable")[:top]
    ]
    if as_json:
        entries = [
            {"char": char, "probability": chance, "end": char == loaded.text.boundary}
            for char, chance in likeliest
        ]
        terminal.write(terminal.to_json({"next": entries}))
        return
    labels = ["∎ end" if char == loaded.text.boundary else _visible(char) for char, _ in likeliest]
    rows = [(name, f"{p:.1%}", _bar(p)) for name, (_, p) in zip(labels, likeliest, strict=True)]
    terminal.write(terminal.columns(rows, "<><"))


def _visible(char: str) -> str:
    if unicodedata.category(char)[0] == "M":
        return "◌" + char
    return NAMES.get(char) or (char if char.isprintable() else f"U+{ord(char):04X}")


def _bar(share: float) -> str:
    full, eighths = divmod(round(share * BAR * 8), 8)
    return "█" * full + " ▏▎▍▌▋▊▉"[eighths]
