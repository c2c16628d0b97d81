"""Softmax cross-entropy, in nats: −ln of the probability that softmax gives to the target."""

import numpy as np

from charrnn.backends.backend import Backend
from charrnn.system.arrays import Array
from charrnn.text.spans import Batch
from charrnn.text.vocabulary import UNKNOWN, UNKNOWN_COST


def cross_entropy(backend: Backend, logits: Array, batch: Batch) -> tuple[float, Array]:
    """The batch's summed loss, and the gradient of that sum over `batch.divisor`.

    logits: (positions, vocab). The gradient is softmax − one-hot target, and overwrites them.
    """
    real = batch.real.ravel()  # Padding has no loss and no gradient.
    scale = real * backend.dtype.type(1 / batch.divisor)
    targets = np.arange(len(logits)), batch.targets.ravel()
    target_logits = logits[targets]
    losses = backend.softmax(logits, scale) - target_logits
    logits[targets] -= scale
    return float(losses.sum(where=real)), logits


def surprise(backend: Backend, logits: Array, targets: Array) -> Array:
    """The loss at each position, with a fixed cost for an unknown character. Overwrites logits."""
    target_logits = logits[np.arange(len(logits)), targets]
    return np.where(targets == UNKNOWN, UNKNOWN_COST, backend.softmax(logits) - target_logits)
