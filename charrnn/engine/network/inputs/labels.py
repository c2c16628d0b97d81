"""A row's label has an embedding, which is added to x at every step of that row.

W(x + label) = Wx + W label, so this input adds the second term, once computed, to the sums.
"""

from typing import NamedTuple

import numpy as np

from charrnn.engine.backends.backend import Backend, Scratch
from charrnn.engine.backends.primitives import look_up_add
from charrnn.engine.network.inputs.symbols import distinct, look_up_backward
from charrnn.engine.network.parameters import Parameters
from charrnn.engine.network.state import State
from charrnn.system.arrays import Array


class LabelProjections(NamedTuple):
    ids: Array  # the distinct labels
    projections: Array  # (slab, ids, hidden): W times the embedding of each
    places: Array  # (positions,): where the label of each position stands in `ids`


def add_labels(labels: LabelProjections, sums: Array) -> None:
    for slab in range(len(labels.projections)):
        look_up_add(labels.projections[slab], labels.places, sums[slab])


class Labels:
    def __init__(self, weights: Parameters, backend: Backend) -> None:
        self._backend, self._W = backend, weights.layer(0)[0]
        self._embedding = weights["label_embedding"]  # (label, the size of x)

    def projections(self, labels: Array, time: int, scratch: Scratch) -> LabelProjections:
        ids, places = distinct(labels)
        projections = scratch.array("labels", len(self._W), len(ids), self._W.shape[-1])
        self._backend.matmul(self._embedding[ids], self._W, projections)
        return LabelProjections(ids, projections, np.tile(places, time))

    def forward(self, ids: Array, state: State, sums: Array, scratch: Scratch) -> LabelProjections:
        used = self.projections(state.labels, len(ids), scratch)
        self._backend.compile(add_labels)(used, sums)
        return used

    def backward(
        self, used: LabelProjections, d_sums: Array, gradients: Parameters, scratch: Scratch
    ) -> None:
        """It adds to the gradient of W, which the symbols have set."""
        x = self._embedding[used.ids]
        d_projections = scratch.array("labels", *used.projections.shape)
        self._backend.compile(look_up_backward)(d_sums, used.places, d_projections)
        dx, dW = scratch.array("d_embedding", *x.shape), scratch.array("dW", *self._W.shape)
        self._backend.matmul(x.T, d_projections, dW)
        gradients["layers.0.W"][...] += dW
        gradients["label_embedding"][...] = 0
        for slab, d_projection in enumerate(d_projections):
            self._backend.matmul(d_projection, self._W[slab].T, dx)
            gradients["label_embedding"][used.ids] += dx
