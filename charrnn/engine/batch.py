"""The engine is given batches of ids. An id is the number of a character in a vocabulary.

A *row* is one of the sequences that a batch holds side by side.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from charrnn.system.arrays import Array

UNKNOWN = 0  # The id of every character that the vocabulary lacks. It comes first.
UNKNOWN_COST = math.log(0x110000)  # A uniform guess over Unicode, the same for every model.


class Batch(NamedTuple):
    inputs: Array  # (time, rows)
    targets: Array  # (time, rows): the character after each input
    real: Array  # (time, rows): False where a short row is padded on the right
    divisor: float = 1.0  # training divides the summed loss by this
    restart: Array | bool = False  # (rows,): True where training resets the state to zero first
    labels: Array | None = None  # (rows,)
    copies: int = 1  # the rows that each example takes, side by side
    # From each row's loss and label, this gives how much the row counts in the gradient.
    weigh: Callable[[Array, Array], Array] | None = None

    @property
    def characters(self) -> int:
        return int(self.real.sum()) // self.copies

    def rows(self, part: slice) -> "Batch":
        """Returns some of the rows. `part` must keep the copies of an example together."""
        return self._replace(
            inputs=self.inputs[:, part],
            targets=self.targets[:, part],
            real=self.real[:, part],
            restart=False,
            labels=None if self.labels is None else self.labels[part],
        )
