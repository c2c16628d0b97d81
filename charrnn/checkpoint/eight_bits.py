"""Weights in a quarter of the space, as the ready models have them.

A matrix is cut into blocks of 256 weights. Each block has a scale, and each weight is the nearest
whole multiple of it from −127 to 127. So [0.5, −0.254] becomes 0.5 / 127 and [127, −65].

The keys of n-gram tables become three 16-bit numbers each: how many n-grams extend this one, its
last symbol, and the logarithm of its count. Only the counts are rounded.
"""

import math

import numpy as np

from charrnn.checkpoint.layout import WEIGHTS, Layout, Tensors
from charrnn.engine.network.parameters import is_bias
from charrnn.system.arrays import Array

BLOCK, LARGEST = 256, 127
SCALES = ".scales"
KEYS = WEIGHTS + "ngrams.keys"
STEPS_IN_A_NAT = 1024  # of a count's logarithm


def packed_layout(layout: Layout) -> Layout:
    """The types and shapes that `packed` gives these tensors."""
    result = {}
    for name, (dtype, shape) in layout.items():
        if name == KEYS:
            result[name] = "U16", shape
        elif is_bias(name):
            result[name] = dtype, shape
        else:
            result[name] = "I8", shape
            result[name + SCALES] = "F32", (math.ceil(math.prod(shape) / BLOCK),)
    return result


def packed(weights: Tensors) -> Tensors:
    result = {}
    for name, values in weights.items():
        if name == KEYS:
            prefixes, symbols, counts = values.T
            extensions = np.bincount(prefixes[1:].astype(int), minlength=len(values))
            columns = extensions, symbols, np.rint(STEPS_IN_A_NAT * np.log(counts))
            result[name] = np.stack(columns, axis=1).astype(np.uint16)
        elif is_bias(name):
            result[name] = values
        else:
            peaks = np.maximum.reduceat(np.abs(values).ravel(), np.arange(0, values.size, BLOCK))
            scales = np.maximum(peaks / LARGEST, np.finfo(np.float32).tiny)
            result[name] = np.rint(values / _for_each_weight(scales, values)).astype(np.int8)
            result[name + SCALES] = scales
    return result


def unpacked(tensors: Tensors) -> Tensors:
    """Returns them all in float32. Those that were not packed stay as they are."""
    result = {name: values for name, values in tensors.items() if not name.endswith(SCALES)}
    for name, values in result.items():
        if name == KEYS:
            extensions, symbols, logarithms = values.T
            if extensions.sum() != len(values) - 1:
                raise ValueError("its n-grams are out of order")
            prefixes = np.append(0, np.arange(len(values)).repeat(extensions))
            columns = prefixes, symbols, np.exp(logarithms / STEPS_IN_A_NAT)
            result[name] = np.stack(columns, axis=1, dtype=np.float32)
        elif name + SCALES in tensors:
            with np.errstate(all="ignore"):  # A damaged scale is found when weights are checked.
                result[name] = values * _for_each_weight(tensors[name + SCALES], values)
    return result


def _for_each_weight(scales: Array, values: Array) -> Array:
    return scales.repeat(BLOCK)[: values.size].reshape(values.shape)
