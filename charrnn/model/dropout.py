"""Dropout masks that depend on the seed, the step and the row, and not on who computes the row."""

import numpy as np

from charrnn.arrays import Array

DROPOUT = 2  # Keeps these random numbers apart from the others that come from the same seed.
LEVELS = 1 << 16


def fill_masks(masks: Array, rate: float, seed: int, step: int, first_row: int) -> None:
    """Set masks (layer, time, rows, hidden) to 0 with probability `rate`, else to 1 / (1 − rate)."""
    layers, time, rows, hidden = masks.shape
    size = layers * time * hidden
    words = -(-size // 4)  # One 64-bit draw makes four choices.
    source = np.random.PCG64([seed, DROPOUT, step]).advance(first_row * words)
    noise = source.random_raw(rows * words).view(np.uint16).reshape(rows, -1)[:, :size]
    kept = (noise >= min(round(rate * LEVELS), LEVELS - 1)).reshape(rows, layers, time, hidden)
    np.multiply(kept.transpose(1, 2, 0, 3), masks.dtype.type(1 / (1 - rate)), out=masks)
