"""This primitive draws a character from among those that top-k and top-p leave."""

from typing import NamedTuple

import numpy as np

from charrnn.system.arrays import Array


class DrawSettings(NamedTuple):
    """Temperature comes first, then top-k, then top-p of what is left. A limit of 0 is none."""

    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 0.0


def kept(logits: Array, draw_settings: DrawSettings) -> Array:
    """Returns whether each id is left, as (rows, vocab). Of equal logits, the first is likelier."""
    temperature, top_k, top_p = draw_settings
    likeliest = np.argsort(-logits, axis=1, kind="stable")[:, : top_k or None]
    rows, is_kept = np.arange(len(logits))[:, None], np.zeros(logits.shape, bool)
    is_kept[rows, likeliest] = True
    if top_p:  # An id is cut if those that are likelier make up top-p without it.
        falling = logits[rows, likeliest].astype(np.float64)
        with np.errstate(over="ignore", under="ignore"):
            sums = np.exp((falling - falling[:, :1]) / temperature).cumsum(axis=1)
        is_kept[rows, likeliest[:, 1:]] = sums[:, :-1] < top_p * sums[:, -1:]
    return is_kept


def draw_truncated(
    logits: Array, draw_settings: DrawSettings, buffer: Array, scores: Array, out: Array
) -> None:
    """Add the logits to `scores`. Then out[i] = the kept id with the highest score in row i.

    The compiled body needs `buffer`, which is (vocab,) in float64.
    """
    scores += logits
    out[...] = np.where(kept(logits, draw_settings), scores, -np.inf).argmax(axis=1)
