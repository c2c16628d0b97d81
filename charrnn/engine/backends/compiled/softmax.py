"""This is the compiled softmax of each row."""

import numpy as np

from charrnn.engine.backends.backend import same
from charrnn.engine.backends.compiled.each import largest, times, total
from charrnn.engine.backends.primitives import each
from charrnn.system.arrays import Array

ROWS = 16  # Each pass takes this many, so that the processor can overlap their short loops.


def _exponential(x: Array, top: float) -> Array:
    return np.exp(x - top)


def cross_entropy(x: Array, targets: Array, scale: Array, chosen: Array, totals: Array) -> None:
    """A row's loss is ln(its total) − its chosen value. `scale` may be empty."""
    if len(targets) != len(x):
        raise ValueError("cross_entropy needs one target for each row")
    for first in range(0, len(x), ROWS):
        last = min(first + ROWS, len(x))
        for row in range(first, last):
            if not 0 <= targets[row] < x.shape[1]:
                raise IndexError("cross_entropy was given a target that is out of range")
            totals[row] = largest(same, (x[row],))
            chosen[row] = x[row, targets[row]] - totals[row]
        for row in range(first, last):
            each(_exponential, (x[row], totals[row]), (x[row],))
        for row in range(first, last):
            totals[row] = total(same, (x[row],))
        for row in range(first, min(last, len(scale))):
            each(times, (scale[row] / totals[row], x[row]), (x[row],))
        for row in range(first, min(last, len(scale))):
            x[row, targets[row]] -= scale[row]
