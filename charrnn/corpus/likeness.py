"""Whether the held-out text is like the rest. The end of a book may be a licence or an index."""

import numpy as np

from charrnn.engine.ngrams.counting import evenly_cut
from charrnn.system.arrays import Array

BLOCKS, MIN_BLOCK, MAX_BLOCK = 40, 200, 5000
UNLIKE_RATIO, UNLIKE_NATS = 1.25, 0.5  # A held-out loss must pass both to count as unlike.


def is_unlike(held_out: Array, train: Array) -> bool:
    """Whether character pairs predict it much worse than they do three in four parts of the rest.

    Each part is scored with the counts of the other parts, so none has an advantage.
    """
    size = min(len(held_out), MAX_BLOCK, len(train) // 4)
    if size < MIN_BLOCK:
        return False
    ours, theirs = (_pairs(ids, size) for ids in (train, held_out))
    distinct, numbers = np.unique(np.vstack([ours, theirs]), return_inverse=True)
    blocks = numbers.reshape(-1, size - 1)
    counts = [np.bincount(block, minlength=len(distinct)) for block in blocks[: len(ours)]]
    first, second, total = distinct >> 16, distinct & 0xFFFF, np.sum(counts, axis=0)

    def loss(block: Array, known: Array) -> float:
        alone = (np.bincount(second, known) + 0.1)[second] / known.sum()
        after = (known + 5 * alone) / (np.bincount(first, known)[first] + 5)
        return float(-np.log(after[block]).mean())

    usual = [loss(block, total - own) for block, own in zip(blocks, counts, strict=False)]
    held = np.mean([loss(block, total) for block in blocks[len(ours) :]])
    most = np.quantile(usual, 0.75)
    return bool(held > max(UNLIKE_RATIO * most, most + UNLIKE_NATS))


def _pairs(ids: Array, size: int) -> Array:
    """(block, size − 1): a number for each pair of neighbours, in evenly spaced blocks."""
    count = min(BLOCKS, len(ids) // size)
    blocks = evenly_cut(ids, count * size, count).reshape(count, size).astype(np.int64)
    return blocks[:, :-1] << 16 | blocks[:, 1:]
