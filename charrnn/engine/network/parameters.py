"""The weights are one flat buffer, with a named view of each parameter. So are the gradients."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from charrnn.engine.backends.backend import NUMPY, Backend
from charrnn.engine.backends.votes import CLASSES
from charrnn.engine.batch import UNKNOWN
from charrnn.engine.network.config import ModelConfig
from charrnn.engine.ngrams.numbering import EMPTY
from charrnn.engine.ngrams.tables import NgramTables, RowGradient
from charrnn.system.arrays import Array

LARGEST_WEIGHT = 1e12  # No forward pass can overflow float32 with weights below this.
NEW_SYMBOL_BIAS = -3.0  # in nats, from the mean output bias of the old symbols
START_AT_ZERO = ("label_embedding", "lookback.W")
FIRST_GATES = (0.0, 4.0), (-2.0, 4.0)  # lookback.py's a and b, from the first class to the last


class Parameters:
    """They start as zeros. `flat[:first_bias]` holds the matrices, and the rest the biases.

    N-gram tables stand apart, since a step touches few of their rows. Weights have
    `ngram_tables`, and gradients have `used_rows`.
    """

    used_rows: RowGradient | None = None

    def __init__(
        self, config: ModelConfig, backend: Backend = NUMPY, ngram_tables: NgramTables | None = None
    ) -> None:
        self.config, self.ngram_tables = config, ngram_tables
        self.flat = backend.zeros(config.count())
        self.named = self.views_of(self.flat)
        self.first_bias = sum(
            values.size for name, values in self.named.items() if not is_bias(name)
        )

    def views_of(self, flat: Array) -> dict[str, Array]:
        """Returns each parameter's part of a buffer that is laid out as `self.flat` is."""
        named, end, shapes = {}, 0, self.config.shapes()
        for name in sorted(shapes, key=is_bias):
            start, end = end, end + math.prod(shapes[name])
            named[name] = flat[start:end].reshape(shapes[name])
        return named

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling the views too would make copies of them."""
        return Parameters, (self.config,), (self.flat, self.ngram_tables)

    def __setstate__(self, state: tuple[Array, NgramTables | None]) -> None:
        self.flat[:], self.ngram_tables = copy.deepcopy(state)  # joblib sends read-only arrays.

    def __getitem__(self, name: str) -> Array:
        return self.named[name]

    def layer(self, index: int) -> tuple[Array, Array, Array]:
        """Returns the layer's W, U and b."""
        return self[f"layers.{index}.W"], self[f"layers.{index}.U"], self[f"layers.{index}.b"]

    def layer_biases(self) -> Array:
        """Returns a view (layer, slab, hidden) of every b. They lie side by side in `flat`."""
        biases = self.flat[self.first_bias :][: self.config.layers * self["layers.0.b"].size]
        return biases.reshape(self.config.layers, *self["layers.0.b"].shape)

    def head(self) -> tuple[Array, Array]:
        """Returns the head's W and b: those of "output", and after them any of "lookback"."""
        b = self.flat[self.first_bias + self.layer_biases().size :]
        W = self.flat[self.first_bias - len(b) * self.config.hidden : self.first_bias]
        return W.reshape(len(b), -1), b

    def copy(self, backend: Backend = NUMPY) -> "Parameters":
        twin = Parameters(
            self.config, backend, self.ngram_tables and self.ngram_tables.copy(backend)
        )
        twin.flat[:] = self.flat
        return twin

    def are_sound(self) -> bool:
        return is_sound(self.flat) and (not self.ngram_tables or is_sound(self.ngram_tables.rows))


def is_bias(name: str) -> bool:
    return name.endswith(".b")


def is_sound(weights: Array) -> bool:
    """Whether these weights are fit to save and to use. NaN fails both comparisons."""
    return bool(weights.min() > -LARGEST_WEIGHT and weights.max() < LARGEST_WEIGHT)


def initial_parameters(
    config: ModelConfig, seed: int, init_std: float | None = None, keep_bias: float = 0.0
) -> Parameters:
    """Matrices start random, and biases at 0, except the keep gate's. A vector k… starts at 1.

    Without `init_std`, a matrix is scaled to the number of values that each of its units adds up.
    """
    random = np.random.default_rng(seed)
    weights = Parameters(config)
    for name, values in weights.named.items():
        if not is_bias(name) and name not in START_AT_ZERO:
            random.standard_normal(dtype=np.float32, out=values)
            values *= _natural_std(config, name) if init_std is None else init_std
    symbol_inputs(weights)[UNKNOWN] = 0  # It is never trained, so it should have no effect.
    cell, b = config.definition, weights.layer_biases()
    b[:, [row for row, name in enumerate(cell.b) if name.startswith("k")]] = 1
    if cell.keep_bias:
        row, sign = cell.keep_bias
        b[:, row] = sign * keep_bias
    if config.lookback:
        weights["lookback.b"][:] = np.ravel([np.linspace(*ends, CLASSES) for ends in FIRST_GATES])
    return weights


def in_miniature(
    rehearse: Callable[[Parameters, Backend], None], config: ModelConfig, backend: Backend
) -> None:
    """Rehearse on the smallest network with the same parts, which needs the same kernels."""
    sizes = ("hidden", "layers", "embed", "label_count", "ngram_rows", "ngram_width", "lookback")
    smallest: dict[str, Any] = {key: min(1, getattr(config, key)) for key in sizes}
    config = replace(config, vocab_size=2, **smallest)
    ngram_tables = NgramTables(EMPTY, backend.zeros(1, 1)) if config.ngram_rows else None
    rehearse(Parameters(config, backend, ngram_tables), backend)


def grown(old: Parameters, config: ModelConfig, seed: int) -> Parameters:
    """Add weights for new symbols, labels or gates. The head's old outputs stay as they were."""
    weights = initial_parameters(config, seed)
    new = slice(old.config.vocab_size, None)
    symbol_inputs(weights)[new] *= np.std(symbol_inputs(old)) / np.std(symbol_inputs(weights))
    # A new symbol starts as the average old one, made rarer, so that it takes little from them.
    for name, shift in (("output.W", 0), ("output.b", NEW_SYMBOL_BIAS)):
        weights[name][new] = np.delete(old[name], UNKNOWN, axis=0).mean(axis=0) + shift
    for name, values in old.named.items():
        weights[name][tuple(map(slice, values.shape))] = values
    return weights


def symbol_inputs(weights: Parameters) -> Array:
    """Returns a view of the weights of each input symbol, with the symbol as its first axis."""
    return weights["embedding"] if weights.config.embed else weights["layers.0.W"].swapaxes(0, 1)


def _natural_std(config: ModelConfig, name: str) -> float:
    if name == "embedding":
        return 1.0
    if name == "layers.0.W":
        return (3 * (config.embed or 1)) ** -0.5  # One-hot input adds up one value.
    if not (name.startswith("layers.") and name.endswith(".W")):
        return (3 * config.hidden) ** -0.5
    # A layer's output starts out smaller than its input. Unless the W above it makes up for that,
    # nothing reaches the top of a stack. Gates start half open, so an LSTM's third halves it again.
    return (3 * config.hidden) ** -0.5 * (8 if len(config.definition.gates) > 2 else 4)
