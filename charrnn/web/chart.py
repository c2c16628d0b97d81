"""A line chart as data, with the scales that all its drawings use."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#808080")
DECADES = 12  # A log scale shows at most this many below 1, or a vanished line flattens the rest.


class Line(NamedTuple):
    name: str
    x: Sequence[float] | NDArray[Any]
    y: Sequence[float] | NDArray[Any]
    colour: int  # Lines about one model share a colour.
    dashed: bool = False


class Chart(NamedTuple):
    title: str
    x_label: str
    lines: list[Line]
    log: bool = False
    top: float = math.inf  # Values above this leave the chart.

    def heights(self, y: Sequence[float] | NDArray[Any]) -> NDArray[Any]:
        """Values as the scale has them, with NaN for any that it cannot show."""
        with np.errstate(divide="ignore", invalid="ignore"):
            heights = np.log10(y) if self.log else np.asarray(y, float)
        return np.where(np.isfinite(heights), heights, np.nan)

    def x_range(self) -> tuple[float, float]:
        low = min((min(line.x) for line in self.lines if len(line.x)), default=0)
        high = max((max(line.x) for line in self.lines if len(line.x)), default=1)
        return low, high if high > low else low + 1

    def x_ticks(self) -> list[tuple[float, str]]:
        """Steps and distances are whole numbers."""
        low, high = self.x_range()
        return [(x, label) for x, label in ticks(low, high) if low <= x <= high and x % 1 == 0]

    def y_ticks(self) -> list[tuple[float, str]]:
        """Round heights and their labels. The first and the last bound the chart."""
        heights = np.concatenate([[], *(self.heights(line.y) for line in self.lines)])
        heights = heights[~np.isnan(heights)]
        low, high = (heights.min(), heights.max()) if len(heights) else (0, 1)
        if self.log:
            first, last = max(math.floor(low), -DECADES), min(math.ceil(high - 1e-9), 3 * DECADES)
            stride = max(1, math.ceil((last - first) / 6))
            powers = range(last, min(first, last - 1) - stride, -stride)[::-1]
            return [(p, f"{10.0**p:g}" if -3 <= p <= 3 else f"1e{p}") for p in powers]
        return ticks(low, min(high, max(self.top, low)))


def loss_chart(curves: dict[str, Any]) -> Chart:
    """`curves` is a run's history."""
    steps, losses = curves["step"], curves["train_loss"]
    lines = [Line("training", steps, losses, 0)]
    if curves["val_step"]:
        lines.insert(0, Line("validation", curves["val_step"], curves["val_loss"], 1))
    # The first few steps start far above the rest, and would squash them.
    top = max([*losses[len(steps) // 30 :], *curves["val_loss"]])
    return Chart("Loss, in nats a character", "step", lines, top=top)


def ticks(low: float, high: float) -> list[tuple[float, str]]:
    rough = (high - low) / 5 or abs(high) / 5 or 1
    unit = 10.0 ** math.floor(math.log10(rough))
    stride = min(m * unit for m in (1, 2, 5, 10) if m * unit >= rough)
    first = math.floor(low / stride)
    counts = range(first, max(math.ceil(high / stride), first + 1) + 1)
    return [(n * stride, f"{n * stride:,.10g}") for n in counts]
