"""The text that each row of a run can look back on.

It is the user's own text, so no checkpoint holds it. A batch follows from the seed and the step,
so a resumed run reads it again from the batches that came before.
"""

import numpy as np

from charrnn.corpus.batches import Batches
from charrnn.system.arrays import Array


def refill_past_ids(past_ids: Array, batches: Batches, step: int) -> None:
    """Give each row of `past_ids` (rows, lookback) the ids that it read before this step."""
    goes_on = ~np.asarray(batches.at(step).restart)  # (rows,): whether it needs earlier ids
    end = past_ids.shape[1]
    while end and step and goes_on.any():
        step -= 1
        batch = batches.at(step)
        ids = batch.inputs[-end:].T  # (rows, time)
        past_ids[np.flatnonzero(goes_on), end - ids.shape[1] : end] = ids[goes_on]
        end -= ids.shape[1]
        goes_on &= ~np.asarray(batch.restart)
