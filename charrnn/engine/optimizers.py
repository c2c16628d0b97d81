"""The rules that turn a gradient into new weights.

Each is a kernel over a slice of the flat buffers. It is given the clipping factor as `scale`, which
saves a pass over the gradient, and counts steps from 1.
"""

from collections.abc import Callable

import numpy as np

from charrnn.engine.backends.backend import Backend
from charrnn.engine.backends.primitives import each
from charrnn.engine.network.parameters import Parameters
from charrnn.system.arrays import Array

BETA1, BETA2, EPSILON = 0.9, 0.99, 1e-8
SLOW_BETA = 0.999


def sgd_rule(w: Array, g: Array, scale: float, rate: float, decay: float) -> Array:
    return w - rate * (scale * g + decay * w)


def sgd(w: Array, g: Array, _: Array, scale: float, rate: float, decay: float, step: int) -> None:
    each(sgd_rule, (w, g, scale, rate, decay), (w,))


def adamw_rule(
    w: Array,
    g: Array,
    m: Array,
    v: Array,
    scale: float,
    rate: float,
    decay: float,
    unbias_m: float,
    unbias_v: float,
) -> tuple[Array, Array, Array]:
    g = scale * g
    m = BETA1 * m + (1 - BETA1) * g
    v = BETA2 * v + (1 - BETA2) * g * g
    w = w - rate * (unbias_m * m / (np.sqrt(unbias_v * v) + EPSILON) + decay * w)
    return w, m, v


def unbiasing(step: int) -> tuple[float, float]:
    """The averages start from 0, and so are too small at first. These factors make up for that."""
    return 1 / (1 - BETA1**step), 1 / (1 - BETA2**step)


def adamw(
    w: Array, g: Array, moments: Array, scale: float, rate: float, decay: float, step: int
) -> None:
    m, v = moments
    unbias_m, unbias_v = unbiasing(step)
    each(adamw_rule, (w, g, m, v, scale, rate, decay, unbias_m, unbias_v), (w, m, v))


def rmsprop_rule(w: Array, g: Array, v: Array, rate: float, unbias: float) -> tuple[Array, Array]:
    v = SLOW_BETA * v + (1 - SLOW_BETA) * g * g
    return w - rate * g / (np.sqrt(unbias * v) + EPSILON), v


def rmsprop(
    w: Array, g: Array, moments: Array, scale: float, rate: float, decay: float, step: int
) -> None:
    """Adam without momentum, clipping or decay, for learning while scoring."""
    each(rmsprop_rule, (w, g, moments[0], rate, 1 / (1 - SLOW_BETA**step)), (w, moments[0]))


KERNELS: dict[str, Callable[..., None]] = {"adamw": adamw, "sgd": sgd, "rmsprop": rmsprop}
MOMENTS = {"adamw": 2, "sgd": 0, "rmsprop": 1}  # running averages kept for each parameter


class Optimizer:
    def __init__(
        self, name: str, weights: Parameters, backend: Backend, weight_decay: float
    ) -> None:
        self._kernel, self._weights = backend.compile(KERNELS[name]), weights
        self._weight_decay = weight_decay
        self.moments = backend.zeros(MOMENTS[name], len(weights.flat))

    def update(self, part: slice, gradient: Array, scale: float, rate: float, step: int) -> None:
        """Only matrices decay, not biases. `step` counts from 0."""
        matrices = slice(part.start, min(part.stop, self._weights.first_bias))
        biases = slice(max(part.start, self._weights.first_bias), part.stop)
        for own, decay in ((matrices, self._weight_decay), (biases, 0.0)):
            w, g, moments = self._weights.flat[own], gradient[own], self.moments[:, own]
            self._kernel(w, g, moments, scale, rate, decay, step + 1)
