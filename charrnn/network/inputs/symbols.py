"""The characters, as the first layer's Wx + b. x is a row of the embedding, or a one-hot vector.

A batch has far fewer distinct symbols than positions. So Wx + b, the symbol's *projection*, is
computed once for each distinct symbol, and every position looks it up.
"""

from typing import NamedTuple

import numpy as np

from charrnn.backends.backend import Backend, Scratch
from charrnn.backends.primitives import look_up, sum_by_id
from charrnn.network.linear import Packed, input_gradients, project
from charrnn.network.parameters import Parameters
from charrnn.network.state import State
from charrnn.system.arrays import Array


class Distinct(NamedTuple):
    """For the ids 7 3 7, `ids` is 3 7 and `places` is 1 0 1."""

    ids: Array
    places: Array

    @classmethod
    def of(cls, ids: Array) -> "Distinct":
        """np.unique(ids, return_inverse=True), without its sort."""
        is_present = np.bincount(ids.ravel()) > 0
        return cls(is_present.nonzero()[0], (is_present.cumsum() - 1).take(ids.ravel()))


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
        self.W = Packed(backend, [] if self._embedding is None else [self._W], self._W.shape)

    def projections(self, ids: Array, scratch: Scratch) -> Array:
        """(slab, ids, hidden)"""
        W, b = self._W, self._b
        out = scratch.array("projections", len(W), len(ids), W.shape[-1])
        if self._embedding is None:  # Multiplying by a one-hot vector picks a row.
            out[...] = W[:, ids]
            out[: len(b)] += b[:, None]
        else:
            self._backend.compile(project)(self._embedding[ids], self.W.forward[0], b, out)
        return out

    def forward(self, ids: Array, state: State, sums: Array, scratch: Scratch) -> Distinct:
        used = Distinct.of(ids)
        projections = self.projections(used.ids, scratch)
        self._backend.compile(look_up_symbols)(projections, used.places, sums)
        return used

    def backward(
        self, used: Distinct, d_sums: Array, gradients: Parameters, scratch: Scratch
    ) -> None:
        dW, _, db = gradients.layer(0)
        d_projections = scratch.array("projections", len(dW), len(used.ids), dW.shape[-1])
        self._backend.compile(look_up_backward)(d_sums, used.places, d_projections)
        if len(self._b):
            self._backend.sum_rows(d_projections, db)
        if self._embedding is None:
            dW[...] = 0
            dW[:, used.ids] = d_projections
        else:
            x = self._embedding[used.ids]
            dx = scratch.array("d_embedding", *x.shape)
            input_gradients(self._backend, x, self.W.transposed[0], d_projections, dW, dx)
            gradients["embedding"][...] = 0
            gradients["embedding"][used.ids] = dx
