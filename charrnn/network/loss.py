"""The loss is softmax cross-entropy, in nats: −ln of the target's probability."""

import numpy as np

from charrnn.backends.backend import Backend
from charrnn.system.arrays import Array
from charrnn.system.errors import DivergenceError
from charrnn.text.spans import Batch
from charrnn.text.vocabulary import UNKNOWN, UNKNOWN_COST

DISCRIMINATIVE = 2.8  # the weight of the discriminative term, below
SOFTENING = 1.4  # It divides each loss in that term: Bayes' rule on its own is too sure.


def cross_entropy(backend: Backend, logits: Array, batch: Batch) -> tuple[float, Array]:
    """Returns the batch's summed loss, and the gradient of that sum over `batch.divisor`.

    logits: (positions, vocab). The gradient is softmax − one-hot target, and overwrites them.
    Rows under wrong labels add to the gradient, but not to the loss that is returned.
    """
    real = batch.real.ravel()  # Padding has no loss and no gradient.
    scale = real * backend.dtype.type(1 / batch.divisor)
    losses = backend.cross_entropy(logits, batch.targets.ravel(), scale)
    if batch.log_priors is None or batch.own_weights is None:
        return float(losses.sum(where=real)), logits

    time = len(batch.inputs)
    nats = (losses * real).reshape(time, *batch.log_priors.shape).sum(axis=0)
    weights = _row_weights(backend, nats, batch.log_priors, batch.own_weights)
    logits *= np.tile(weights.ravel().astype(backend.dtype), time)[:, None]
    return float(nats[:, 0].sum()), logits


def _row_weights(backend: Backend, nats: Array, log_priors: Array, own_weights: Array) -> Array:
    """Add a discriminative term to the loss: DISCRIMINATIVE × −ln P(true label | text).

    nats: (example, copy), under the true label and then under wrong ones. Returns the derivative of
    the whole loss by each. So the text becomes likelier under its own label, and less likely under
    each wrong one, by as much as Bayes' rule now believes in that one.
    """
    weights = (log_priors - nats / SOFTENING).astype(backend.dtype)
    scale = np.repeat(backend.dtype.type(-DISCRIMINATIVE / SOFTENING), len(nats))
    backend.cross_entropy(weights, np.repeat(0, len(nats)), scale)  # The true label is first.
    weights[:, 0] += own_weights
    return weights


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
