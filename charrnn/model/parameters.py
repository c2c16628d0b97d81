"""One flat buffer with a named view for each parameter. Gradients take the same form."""

import math

import numpy as np
from numpy.typing import DTypeLike

from charrnn.arrays import Array, aligned_zeros
from charrnn.cells import CELLS
from charrnn.model.config import ModelConfig
from charrnn.text.vocabulary import UNKNOWN

LARGEST_WEIGHT = 1e12  # No forward pass can overflow float32 with weights below this.


class Parameters:
    """Starts as zeros. `flat[:matrices]` holds the matrices, and the rest of it the biases."""

    def __init__(self, config: ModelConfig, dtype: DTypeLike = np.float32) -> None:
        self.config = config
        self.flat = aligned_zeros((config.count(),), dtype)
        self.named: dict[str, Array] = {}
        self.matrices = end = 0
        for name, shape in sorted(config.shapes().items(), key=lambda item: is_bias(item[0])):
            start, end = end, end + math.prod(shape)
            self.named[name] = self.flat[start:end].reshape(shape)
            if not is_bias(name):
                self.matrices = end

    def __getitem__(self, name: str) -> Array:
        return self.named[name]

    def layer(self, index: int) -> tuple[Array, Array, Array]:
        """W, U and b."""
        return self[f"layers.{index}.W"], self[f"layers.{index}.U"], self[f"layers.{index}.b"]

    def copy(self, dtype: DTypeLike | None = None) -> "Parameters":
        copy = Parameters(self.config, dtype or self.flat.dtype)
        copy.flat[:] = self.flat
        return copy


def is_bias(name: str) -> bool:
    return name.endswith(".b")


def is_sound(weights: Array) -> bool:
    """Whether these weights are fit to save and to use. NaN fails both comparisons."""
    return bool(weights.min() > -LARGEST_WEIGHT and weights.max() < LARGEST_WEIGHT)


def initial_parameters(
    config: ModelConfig, seed: int, init_std: float | None = None, keep_bias: float = 0.0
) -> Parameters:
    """Normal matrices and zero biases, but for the keep gate's.

    Without `init_std`, a matrix is scaled to the number of values that each of its units adds up.
    """
    random = np.random.default_rng(seed)
    weights = Parameters(config)
    for name, values in weights.named.items():
        if not is_bias(name):
            random.standard_normal(dtype=np.float32, out=values)
            values *= _natural_std(config, name) if init_std is None else init_std
    symbol_inputs(weights)[UNKNOWN] = 0  # Never trained, so it should say nothing.
    cell = CELLS[config.cell]
    if cell.keep:
        for layer in range(config.layers):
            weights[f"layers.{layer}.b"][cell.biases.index(cell.keep)] = keep_bias
    return weights


def symbol_inputs(weights: Parameters) -> Array:
    """A view of the weights that belong to each input symbol, with the symbol as its first axis."""
    return weights["embedding"] if weights.config.embed else weights["layers.0.W"].swapaxes(0, 1)


def _natural_std(config: ModelConfig, name: str) -> float:
    if name == "embedding":
        return 1.0
    if name == "layers.0.W":
        return (3 * (config.embed or 1)) ** -0.5
    return (3 * config.hidden) ** -0.5
