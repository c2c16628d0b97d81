"""A line's percentile says how many held-out lines of about its length had a lower loss."""

import functools
from typing import Literal

import numpy as np

from charrnn.checkpoint.calibration import Calibration
from charrnn.system.arrays import Array

ENOUGH_LINES, FEWEST_LINES = 1000, 20  # With fewer, a percentile is rough, and there is none.
NEIGHBOURS, NEIGHBOURS_SHARE = 500, 0.2  # At least so many count as being of about one length.
DAMPING = (0.1, 10, 30)  # of the slope of each difference, so that a few lines cannot tilt it far

Case = Literal["typed", "usual", "likelier"]  # The last is whichever of the two has the lower loss.


class Percentiles:
    """Where a loss stands among those of the held-out lines of about the same length.

    Those count as they were read in `case`. Given a label, each counts under its own.
    """

    def __init__(
        self, calibration: Calibration, prior: Array, label: int | None, case: Case
    ) -> None:
        self._lengths = np.array(calibration.lengths, float)
        self.count = len(self._lengths)
        self.different = min(self.count, calibration.different)
        self.neighbours = min(self.count, max(NEIGHBOURS, int(NEIGHBOURS_SHARE * self.count)))

        self._label_differences = np.zeros((self.count, 2))
        typed, usual = calibration.losses, calibration.usual_losses
        if label is not None and calibration.labels:
            typed, usual = calibration.label_losses, calibration.usual_label_losses
            labels = np.array(calibration.labels, int).clip(0, len(prior) - 1)
            self._label_differences[:, 0] = np.log(prior[labels] / prior[label])
            self._label_differences[:, 1] = labels != label
        usual = usual or typed
        by_case = {"typed": typed, "usual": usual, "likelier": np.minimum(typed, usual)}
        self._losses = np.array(by_case[case])
        self._comparable = functools.lru_cache(1000)(self._losses_at)

    def of(self, lengths: Array, losses: Array) -> Array:
        """All are NaN if there are too few held-out lines."""
        percentiles = np.full(len(losses), np.nan)
        if self.count >= FEWEST_LINES:
            lengths = lengths.clip(self._lengths.min(), self._lengths.max())
            for length in np.unique(lengths).tolist():
                alike = lengths == length
                held_out = self._comparable(length)
                ranks = 100 * np.arange(1, len(held_out) + 1) / (len(held_out) + 1)
                percentiles[alike] = np.interp(losses[alike], held_out, ranks, 0, 100)
        return percentiles

    def _losses_at(self, length: int) -> Array:
        """The losses of the lines nearest in length, as if they had this length and label.

        Shorter lines have another mean and a wider spread, and so have those of a rarer label. Both
        are fitted to three differences: in the logarithm of the length, in that of the label's
        share, and whether the label is another. Then they are taken where all three are 0.
        """
        distance = np.log(self._lengths / length)
        near = np.abs(distance) <= np.sort(np.abs(distance))[self.neighbours - 1]
        x, losses = np.column_stack([distance, self._label_differences])[near], self._losses[near]
        mean, mean_here = _fitted(x, losses)
        spread, spread_here = _fitted(x, np.abs(losses - mean))
        floor = 0.5 * spread.mean() + 1e-9
        moved = mean_here + (losses - mean) * max(spread_here, floor) / np.maximum(spread, floor)
        return np.sort(moved)


def _fitted(x: Array, y: Array) -> tuple[Array, float]:
    """Ridge regression of y on x (line, difference). Returns its value at each x, and at 0."""
    centre = x.mean(axis=0)
    centred = x - centre
    slopes = np.linalg.solve(centred.T @ centred + np.diag(DAMPING), centred.T @ y)
    return y.mean() + centred @ slopes, float(y.mean() - centre @ slopes)
