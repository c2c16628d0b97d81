"""A line's percentile says how many held-out lines of about its length had a lower loss."""

import functools

import numpy as np

from charrnn.checkpoint.calibration import Calibration
from charrnn.system.arrays import Array

ENOUGH_LINES, FEWEST_LINES = 1000, 20  # With fewer, a percentile is rough, and there is none.
LABEL_LINES = 100  # A label with this many held-out lines is judged by those alone.
NEIGHBOURS = 500  # The least number of lines that count as being of about one length.


class Percentiles:
    """Where a loss stands among those of the held-out lines of about the same length."""

    def __init__(self, calibration: Calibration, label: int | None) -> None:
        losses = calibration.losses if label is None else calibration.label_losses
        # If a label has few lines, all lines count, each under its own label.
        is_own = np.array(calibration.labels) == label
        chosen = is_own if is_own.sum() >= LABEL_LINES else slice(None)
        self._lengths = np.array(calibration.lengths, float)[chosen]
        self._losses = np.array(losses)[chosen]
        self.count = len(self._losses)
        self.different = min(self.count, calibration.different)
        self._shortest = self._lengths.min(initial=np.inf)
        self._longest = self._lengths.max(initial=0)
        self._comparable = functools.lru_cache(1000)(self._losses_at)

    def of(self, lengths: Array, losses: Array) -> Array:
        """All are NaN if there are too few held-out lines."""
        percentiles = np.full(len(losses), np.nan)
        if self.count >= FEWEST_LINES:
            lengths = lengths.clip(self._shortest, self._longest)
            for length in np.unique(lengths).tolist():
                alike = lengths == length
                percentiles[alike] = np.interp(losses[alike], *self._comparable(length), 0, 100)
        return percentiles

    def _losses_at(self, length: int) -> tuple[Array, Array]:
        """The losses of the lines nearest in length, as if they had this length, in order.

        Shorter lines have another mean and a wider spread, so both are fitted by straight lines
        against the logarithm of the length, and then taken at this one.
        """
        distance = np.log(self._lengths / length)
        near = np.abs(distance) <= np.sort(np.abs(distance))[min(NEIGHBOURS, self.count) - 1]
        x, losses = distance[near], self._losses[near]
        mean, mean_here = _line(x, losses)
        spread, spread_here = _line(x, np.abs(losses - mean))
        floor = 0.5 * spread.mean() + 1e-9
        moved = mean_here + (losses - mean) * max(spread_here, floor) / np.maximum(spread, floor)
        return np.sort(moved), 100 * np.arange(1, len(x) + 1) / (len(x) + 1)


def _line(x: Array, y: Array) -> tuple[Array, float]:
    """The least-squares line through these points, at each x and at 0."""
    slope = np.sum((x - x.mean()) * y) / (np.sum((x - x.mean()) ** 2) + 0.1)
    return y.mean() + slope * (x - x.mean()), float(y.mean() - slope * x.mean())
