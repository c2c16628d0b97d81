"""Character language models: RNN, LSTM and GRU over one BPTT engine.

The names in `__all__` are public, and docs/api.md describes them. Every submodule is internal.
"""

from charrnn.system.errors import (
    CharRNNError,
    CheckpointError,
    DivergenceError,
    ResourceError,
    TextError,
    UsageError,
)

TYPE_CHECKING = False  # Importing it from typing would delay the program's handling of Ctrl-C.

__version__ = "0.1.0"
__all__ = [
    "CharRNNError",
    "CheckpointError",
    "Classifier",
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
    "check_cell",
    "compare",
    "from_torch",
    "load",
    "train",
]

if TYPE_CHECKING:
    from charrnn.api.cells import check_cell
    from charrnn.api.comparing import compare
    from charrnn.api.estimator import Classifier
    from charrnn.api.loading import from_torch, load
    from charrnn.api.model import Model
    from charrnn.api.monitor import Progress
    from charrnn.api.training import Interrupted, train
    from charrnn.jobs.inspect.gates import Gates
    from charrnn.jobs.write.drafts import Piece
    from charrnn.predict.scorer import Score
else:

    def __getattr__(name: str) -> object:  # Imports on first use, so `import charrnn` is instant.
        import importlib

        if name not in __all__:
            raise AttributeError(f"module 'charrnn' has no attribute {name!r}")
        homes = "model", "loading", "training", "comparing", "estimator", "cells"
        modules = (f"charrnn.api.{home}" for home in homes)
        return next(vars(m)[name] for m in map(importlib.import_module, modules) if name in vars(m))

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
