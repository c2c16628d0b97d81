"""Each character gives the first layer its Wx + b. x is a row of the embedding, or one-hot.

A batch has far fewer distinct symbols than positions. So Wx + b, the symbol's *projection*, is
computed once for each distinct symbol, and every position looks it up.
"""

import numpy as np

from charrnn.engine.backends.backend import Backend, Scratch
from charrnn.engine.backends.primitives import look_up, sum_by_id
from charrnn.engine.network.linear import Packed, input_gradients, project
from charrnn.engine.network.parameters import Parameters
from charrnn.engine.network.state import State
from charrnn.system.arrays import Array


def distinct(ids: Array) -> tuple[Array, Array]:
    """For the ids 7 3 7, it returns the distinct ids 3 7, and the place of each among those, 1 0 1.

    This is np.unique(ids, return_inverse=True), without its sort.
    """
    is_present = np.bincount(ids) > 0
    return is_present.nonzero()[0], (is_present.cumsum() - 1).take(ids)


def look_up_symbols(projections: Array, places: Array, sums: Array) -> None:
    for slab in range(len(projections)):
        look_up(projections[slab], places, sums[slab])


def look_up_backward(d_sums: Array, places: Array, d_projections: Array) -> None:
    for slab in range(len(d_projections)):
        sum_by_id(d_sums[slab], places, d_projections[slab])


class Symbols:
    def __init__(self, weights: Parameters, backend: Backend) -> None:
        self._backend = backend
        self._embedding = weights.named.get("embedding")  # (vocab, embed), or None if one-hot
        self._W, _, b = weights.layer(0)
        self._b = b[: weights.config.definition.biases]
        self.W = Packed(backend, [] if self._embedding is None else [self._W])

    def projections(self, ids: Array, scratch: Scratch) -> Array:
        """Returns Wx + b for each of the ids: (slab, ids, hidden)."""
        W, b = self._W, self._b
        out = scratch.array("projections", len(W), len(ids), W.shape[-1])
        if self._embedding is None:  # Multiplying by a one-hot vector picks a row.
            out[...] = W[:, ids]
            out[: len(b)] += b[:, None]
        else:
            self._backend.compile(project)(self._embedding[ids], self.W.forward[0], b, out)
        return out

    def forward(self, ids: Array, state: State, sums: Array, scratch: Scratch) -> tuple[Array, ...]:
        ids, places = distinct(ids.ravel())
        self._backend.compile(look_up_symbols)(self.projections(ids, scratch), places, sums)
        return ids, places

    def backward(
        self, used: tuple[Array, ...], d_sums: Array, gradients: Parameters, scratch: Scratch
    ) -> None:
        ids, places = used
        dW, _, db = gradients.layer(0)
        d_projections = scratch.array("projections", len(dW), len(ids), dW.shape[-1])
        self._backend.compile(look_up_backward)(d_sums, places, d_projections)
        if len(self._b):
            self._backend.sum_rows(d_projections, db)
        if self._embedding is None:
            dW[...] = 0
            dW[:, ids] = d_projections
        else:
            x = self._embedding[ids]
            dx = scratch.array("d_embedding", *x.shape)
            input_gradients(self._backend, x, self.W.transposed[0], d_projections, dW, dx)
            gradients["embedding"][...] = 0
            gradients["embedding"][ids] = dx
