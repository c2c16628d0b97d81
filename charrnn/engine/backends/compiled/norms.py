"""This is the compiled layer normalisation. A row stays in the nearest cache for its passes."""

import math

from charrnn.engine.backends import primitives
from charrnn.engine.backends.backend import same
from charrnn.engine.backends.compiled.each import total
from charrnn.engine.backends.compiled.kernels import body_of
from charrnn.engine.backends.primitives import NORM_EPSILON, each
from charrnn.system.arrays import Array


def _centred_times(x: Array, mean: float, weight: Array) -> Array:
    return (x - mean) * weight


def _centred_square(x: Array, mean: float) -> Array:
    return (x - mean) * (x - mean)


def _backward(x: Array, dy: Array, mean: float, scale: float, shift: float, slope: float) -> Array:
    return (dy - shift - (x - mean) * slope) * scale


def _mean_and_scale(x: Array) -> tuple[float, float]:
    mean = total(same, (x,)) / len(x)
    return mean, 1 / math.sqrt(total(_centred_square, (x, mean)) / len(x) + NORM_EPSILON)


@body_of(primitives.normalize)
def _normalize(x: Array, out: Array) -> None:
    if len(x) != len(out):
        raise ValueError("normalize needs arrays of one shape")
    for row in range(len(x)):
        mean, scale = _mean_and_scale(x[row])
        each(_centred_times, (x[row], mean, scale), (out[row],))


@body_of(primitives.normalize_backward)
def _normalize_backward(x: Array, d_out: Array, dx: Array) -> None:
    if not len(x) == len(d_out) == len(dx):
        raise ValueError("normalize_backward needs arrays of one shape")
    for row in range(len(x)):
        mean, scale = _mean_and_scale(x[row])
        shift = total(same, (d_out[row],)) / x.shape[1]
        slope = total(_centred_times, (x[row], mean, d_out[row])) / x.shape[1] * scale * scale
        each(_backward, (x[row], d_out[row], mean, scale, shift, slope), (dx[row],))
