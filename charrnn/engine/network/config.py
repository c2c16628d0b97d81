"""A config is the shape of a network. Every parameter's shape follows from it."""

import math
from dataclasses import dataclass
from typing import Any

from charrnn.engine.backends.votes import CLASSES
from charrnn.engine.cells import STANDARD, cell_for
from charrnn.engine.cells.cell import Cell
from charrnn.engine.ngrams.numbering import MAX_NGRAMS
from charrnn.system.errors import UsageError

MAX_HIDDEN = 16_384
MAX_LAYERS = 64
MAX_EMBED = 16_384
MAX_LOOKBACK = 65_536
MAX_VOCAB = 65_536  # Every id fits 16 bits.
MAX_LABELS = 1000
MAX_PARAMETERS = 1_000_000_000


@dataclass(frozen=True)
class ModelConfig:
    cell: str
    vocab_size: int
    hidden: int
    layers: int
    embed: int  # 0 feeds the first layer one-hot vectors
    label_count: int = 0
    equations: str | None = None  # Only a cell that is not STANDARD has them.
    ngram_rows: int = 0  # 0 with no tables
    ngram_width: int = 0
    lookback: int = 0  # the characters that can vote

    def __post_init__(self) -> None:
        if not isinstance(self.cell, str) or not isinstance(self.equations, str | None):
            raise UsageError("A cell's name and its equations must be text.")
        if (self.cell in STANDARD) != (self.equations is None):
            raise UsageError(
                f"The cell {self.cell!r:.60} must be a standard one or have equations."
            )
        for name, low, high in (
            ("vocab_size", 2, MAX_VOCAB),
            ("hidden", 1, MAX_HIDDEN),
            ("layers", 1, MAX_LAYERS),
            ("embed", 0, MAX_EMBED),
            ("label_count", 0, MAX_LABELS),
            ("ngram_rows", 0, MAX_NGRAMS),
            ("ngram_width", 1, self.hidden) if self.ngram_rows else ("ngram_width", 0, 0),
            ("lookback", 0, MAX_LOOKBACK),
        ):
            value = getattr(self, name)
            if type(value) is not int or not low <= value <= high:
                raise UsageError(f"{name} must be from {low} to {high:,}, not {value!r}.")

    def to_json(self) -> dict[str, Any]:
        optional = ("label_count", "equations", "ngram_rows", "ngram_width", "lookback")
        return {key: value for key, value in vars(self).items() if value or key not in optional}

    @property
    def definition(self) -> Cell:
        """The `Cell` that `cell` names. For "gru", it is that of `cells/gru.py`."""
        return cell_for(self.cell, self.equations)

    def input_size(self, layer: int) -> int:
        return self.hidden if layer else self.embed or self.vocab_size

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """N-gram rows are not among these. A layer's matrices are stacked by gate, for x @ W."""
        cell, hidden = self.definition, self.hidden
        shapes: dict[str, tuple[int, ...]] = {}
        if self.embed:
            shapes["embedding"] = (self.vocab_size, self.embed)
        if self.label_count:
            shapes["label_embedding"] = (self.label_count, self.input_size(0))
        for layer in range(self.layers):
            shapes[f"layers.{layer}.W"] = (len(cell.W), self.input_size(layer), hidden)
            shapes[f"layers.{layer}.U"] = (len(cell.U), hidden, hidden)
            shapes[f"layers.{layer}.b"] = (len(cell.b), hidden)
        shapes["output.W"] = (self.vocab_size, hidden)
        shapes["output.b"] = (self.vocab_size,)
        if self.lookback:
            shapes["lookback.W"] = (2 * CLASSES, hidden)
            shapes["lookback.b"] = (2 * CLASSES,)
        return shapes

    def state_shape(self, rows: int) -> tuple[int, int, int, int]:
        return self.layers, len(self.definition.carried), rows, self.hidden

    @property
    def ngram_parameters(self) -> int:
        return self.ngram_rows * self.ngram_width

    @property
    def search_work(self) -> int:
        """The multiply-adds that take as long as looking back from one character does."""
        return 12_000 + 3 * self.lookback if self.lookback else 0

    @property
    def parameters(self) -> int:
        return self.count() + self.ngram_parameters

    def count(self, prefix: str = "") -> int:
        """Returns the number of parameters in `shapes` whose names start with `prefix`."""
        shapes = self.shapes().items()
        return sum(math.prod(shape) for name, shape in shapes if name.startswith(prefix))
