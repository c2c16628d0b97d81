"""Character language models: RNN, LSTM and GRU over one BPTT engine.

The names in `__all__` are public, and docs/api.md describes them. Every submodule is internal.
"""

import importlib
from typing import TYPE_CHECKING

from charrnn.errors import (
    CharRNNError,
    CheckpointError,
    DivergenceError,
    ResourceError,
    TextError,
    UsageError,
)

__version__ = "0.1.0"
__all__ = [
    "CharRNNError",
    "CheckpointError",
    "DivergenceError",
    "Gates",
    "Interrupted",
    "Model",
    "Piece",
    "Progress",
    "ResourceError",
    "Score",
    "TextError",
    "UsageError",
    "load",
    "train",
]

if TYPE_CHECKING:
    from charrnn.analysis.gates import Gates
    from charrnn.api.model import Model, load
    from charrnn.api.training import Interrupted, Progress, train
    from charrnn.inference.sampling import Piece
    from charrnn.inference.scoring import Score
else:
    _HOMES = dict.fromkeys(("Gates", "Model", "Piece", "Score", "load"), "charrnn.api.model")
    _HOMES |= dict.fromkeys(("Interrupted", "Progress", "train"), "charrnn.api.training")

    def __getattr__(name: str) -> object:  # Imports on first use, so `import charrnn` is instant.
        if name not in _HOMES:
            raise AttributeError(f"module 'charrnn' has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
