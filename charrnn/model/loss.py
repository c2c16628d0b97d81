"""Softmax cross-entropy, in nats."""

import numpy as np

from charrnn.arrays import Array


def cross_entropy(logits: Array, targets: Array, weights: Array | float | None = None) -> Array:
    """−ln softmax(logits)[target] at each position, for logits: (positions, vocab).

    `logits` is overwritten. Given each position's weight, it is left holding the gradient of the
    weighted sum of losses, which is weight × (softmax − one-hot target).
    """
    chosen = np.arange(len(targets)), targets
    logits -= logits.max(axis=1, keepdims=True)
    target_logits = logits[chosen]
    odds = np.exp(logits, out=logits)
    totals = odds.sum(axis=1)
    if weights is not None:
        odds *= (weights / totals)[:, None]
        odds[chosen] -= weights
    return np.log(totals) - target_logits
