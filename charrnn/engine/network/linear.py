"""The inputs, the layers and the head all use this Wx + b, and its backward pass."""

from collections.abc import Callable, Sequence
from functools import partial

from charrnn.engine.backends.backend import Backend, same
from charrnn.engine.backends.primitives import each, matmul, matmul_add
from charrnn.system.arrays import Array

FORWARD, TRANSPOSED = (0, 1, 2), (0, 2, 1)  # the order of the axes in each kind of copy


class Packed:
    """It holds copies of matrices, in the layout that the backend's products read fastest.

    `stacks` has an array (slab, depth, columns) for each layer, and may be empty. `forward[layer]`
    and `transposed[layer]` are the copies of that array.
    """

    masks: Array | None = None  # For weight dropout, the copies are of `stacks` times these.
    _transposed: Array | None = None

    def __init__(self, backend: Backend, stacks: Sequence[Array]) -> None:
        self._backend, self._stacks = backend, stacks
        self.forward = self._new_copies(FORWARD)

    @property
    def transposed(self) -> Array:
        """These copies are made at their first use, since only the backward pass needs them."""
        if self._transposed is None:
            self._transposed = self._new_copies(TRANSPOSED)
        return self._transposed

    def tasks(self) -> list[Callable[[], None]]:
        """Each task brings one copy up to date with the weights and the masks."""
        return [
            partial(self._pack, layer, axes, copies)
            for layer in range(len(self._stacks))
            for axes, copies in ((FORWARD, self.forward), (TRANSPOSED, self.transposed))
        ]

    def _new_copies(self, axes: tuple[int, ...]) -> Array:
        shape = self._stacks[0].transpose(axes).shape if self._stacks else (1, 1, 1)
        copies = self._backend.packed_zeros(len(self._stacks), *shape)
        for layer in range(len(copies)):
            self._pack(layer, axes, copies)
        return copies

    def _pack(self, layer: int, axes: tuple[int, ...], copies: Array) -> None:
        stack = self._stacks[layer]
        if self.masks is not None:
            stack = stack * self.masks[layer]
        self._backend.pack(stack.transpose(axes), copies[layer])


def project(x: Array, W: Array, b: Array, sums: Array) -> None:
    """This kernel sets sums = Wx + b for each slab of W, or Wx if b is empty. x is (rows, size)."""
    for slab in range(len(W)):
        if len(b):
            each(same, (b[slab],), (sums[slab],))
            matmul_add(x, W[slab], sums[slab])
        else:
            matmul(x, W[slab], sums[slab])


def project_backward(d_sums: Array, Wt: Array, dx: Array) -> None:
    """This kernel computes the gradient of x. `Wt` is W transposed."""
    matmul(d_sums[0], Wt[0], dx)
    for slab in range(1, len(Wt)):
        matmul_add(d_sums[slab], Wt[slab], dx)


def input_gradients(
    backend: Backend, x: Array, Wt: Array, d_sums: Array, dW: Array, dx: Array
) -> None:
    """Set the gradients of W and of x."""
    backend.matmul(x.T, d_sums[: len(dW)], dW)
    backend.compile(project_backward)(d_sums, Wt, dx)
