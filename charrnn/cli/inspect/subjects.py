"""What the inspect commands share: their options, and the models that they look at."""

import string
from typing import Annotated, Any, NamedTuple

from charrnn.cells import CELLS
from charrnn.cli.options import given, require_model, text_option
from charrnn.errors import UsageError
from charrnn.memory import require_memory
from charrnn.model.config import ModelConfig
from charrnn.model.model import Model
from charrnn.model.parameters import initial_parameters
from charrnn.text.options import TextOptions
from charrnn.text.vocabulary import Vocabulary
from charrnn.training.recipe import DEFAULTS, flag

SHAPE = ("cell", "hidden", "layers", "embed", "keep_bias", "init_std")
UNTRAINED = {"hidden": 64, "layers": 1, "embed": 64, "seed": 0}

Seed = Annotated[
    str | None, text_option(metavar="N", help="For untrained weights and own text.  [default: 0]")
]
Plot = Annotated[str | None, text_option(metavar="FILE", help="Save a picture, .png or .svg.")]
Html = Annotated[str | None, text_option(metavar="FILE", help="Save a page that works offline.")]


class Subject(NamedTuple):
    name: str
    model: Model
    path: str | None  # None for an untrained model


def subjects(paths: list[str], flags: dict[str, Any], text: str) -> list[Subject]:
    """The checkpoints named, then an untrained model for each cell and keep bias named."""
    shaped = [key for key in SHAPE if flags.get(key) is not None]
    if paths and shaped and "cell" not in shaped:
        raise UsageError(f"A model has its own shape. Leave out {flag(shaped[0])}.")
    opened = [require_model(path) for path in paths] if paths or shaped else [require_model(None)]
    found = [Subject(str(path), saved.model, str(path)) for path, saved in opened]
    if shaped:
        cells, biases = ((flags.get(key) or "").split(",") for key in ("cell", "keep_bias"))
        for cell in cells:
            for bias in biases:
                one = {"cell": cell.strip() or None, "keep_bias": bias or None}
                subject = _untrained(DEFAULTS | UNTRAINED | given(flags | one), text)
                if subject.name not in (other.name for other in found):
                    found.append(subject)
    return found


def _untrained(s: dict[str, Any], text: str) -> Subject:
    vocabulary = Vocabulary("").extended(text + string.ascii_lowercase + " ")
    config = ModelConfig(s["cell"], len(vocabulary), s["hidden"], s["layers"], s["embed"])
    require_memory(40 * config.count(), "This model", "Lower --hidden or --layers.")
    weights = initial_parameters(config, s["seed"], s.get("init_std"), s["keep_bias"])
    name = f"untrained {config.cell}"
    if s["keep_bias"] and CELLS[config.cell].keep:
        name += f", keep bias {s['keep_bias']:g}"
    return Subject(name, Model(weights, vocabulary, TextOptions()), None)
