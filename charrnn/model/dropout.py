"""Dropout masks that depend on the seed, the step and the row, and not on who computes the row."""

import numpy as np

from charrnn.arrays import Array

OUTPUTS, WEIGHTS = 2, 3  # Keep these random numbers apart from others that come from one seed.
LEVELS = 1 << 16


def fill_masks(masks: Array, rate: float, key: tuple[int, ...], first_row: int = 0) -> None:
    """Set masks (..., rows, hidden) to 0 with chance `rate`, and otherwise to 1 / (1 − rate)."""
    by_row = np.moveaxis(masks, -2, 0)
    rows, size = len(by_row), by_row[0].size
    words = -(-size // 4)  # One 64-bit draw makes four choices.
    source = np.random.PCG64(key).advance(first_row * words)
    noise = source.random_raw(rows * words).view(np.uint16).reshape(rows, -1)[:, :size]
    kept = noise >= min(round(rate * LEVELS), LEVELS - 1)
    np.multiply(kept.reshape(by_row.shape), masks.dtype.type(1 / (1 - rate)), out=by_row)
