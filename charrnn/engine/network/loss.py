"""The loss is softmax cross-entropy, in nats: −ln of the target's probability."""

import numpy as np

from charrnn.engine.backends.backend import Backend
from charrnn.engine.batch import UNKNOWN, UNKNOWN_COST, Batch
from charrnn.system.arrays import Array
from charrnn.system.errors import DivergenceError


def cross_entropy(backend: Backend, logits: Array, batch: Batch) -> tuple[float, Array]:
    """Returns the batch's summed loss, and the gradient of that sum over `batch.divisor`.

    logits: (positions, vocab). The gradient is softmax − one-hot target, and overwrites them.
    Only the first copy of an example adds to the loss that is returned.
    """
    real = batch.real.ravel()  # Padding has no loss and no gradient.
    scale = real * backend.dtype.type(1 / batch.divisor)
    losses = backend.cross_entropy(logits, batch.targets.ravel(), scale)
    if not batch.weigh or batch.labels is None:
        return float(losses.sum(where=real)), logits

    nats = (losses * real).reshape(batch.real.shape).sum(axis=0)
    weights = batch.weigh(nats, batch.labels).astype(backend.dtype)
    logits *= np.tile(weights, len(batch.inputs))[:, None]
    return float(nats[:: batch.copies].sum()), logits


def surprise(backend: Backend, logits: Array, targets: Array) -> Array:
    """Returns each position's loss, and overwrites logits. An unknown character's cost is fixed."""
    return np.where(targets == UNKNOWN, UNKNOWN_COST, backend.cross_entropy(logits, targets))


def require_finite(values: Array) -> None:
    """A hand-written cell cannot overflow, but one from equations may, on a text unlike its own."""
    if not np.isfinite(values).all():
        raise DivergenceError(
            "The cell's values have overflowed on this text, or are not numbers. Bound its state "
            "with tanh or norm, and keep what it divides by or takes the sqrt of above 0."
        )
