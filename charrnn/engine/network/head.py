"""The head is the only place that makes logits: logits = Wh + b.

In a network that looks back, the same product also gives the gates of `lookback.py`, after them.
"""

from typing import NamedTuple

from charrnn.engine.backends.backend import Backend, Scratch
from charrnn.engine.backends.primitives import each, matmul_add
from charrnn.engine.network.linear import Packed, project, project_backward
from charrnn.engine.network.parameters import Parameters
from charrnn.system.arrays import Array


class Head:
    def __init__(self, weights: Parameters, backend: Backend) -> None:
        self._backend, (W, self.b) = backend, weights.head()
        self.W = Packed(backend, [W.T[None]])  # one slab: (1, hidden, outputs)

    def forward(self, h: Array, scratch: Scratch) -> Array:
        """Turn h (positions, hidden) into logits, and any gates: (positions, outputs)."""
        logits = scratch.array("logits", len(h), len(self.b))
        self._backend.compile(project)(h, self.W.forward[0], self.b[None], logits[None])
        return logits

    def backward(self, h: Array, d_logits: Array, gradients: Parameters, dh: Array) -> None:
        dW, db = gradients.head()
        self._backend.matmul(d_logits.T, h, dW)
        self._backend.sum_rows(d_logits, db)
        self._backend.compile(project_backward)(d_logits[None], self.W.transposed[0], dh)


class HeadWeights(NamedTuple):
    W: Array  # packed
    b: Array


def plus(a: Array, b: Array) -> Array:
    return a + b


def add_logits(head: HeadWeights, h: Array, scores: Array) -> None:
    """This is the forward pass in the decoder's kernel, whose scores already hold random noise."""
    each(plus, (scores, head.b), (scores,))
    matmul_add(h, head.W, scores)
