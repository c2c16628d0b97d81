"""Wx + b and its backward pass, which the inputs, the layers and the head all use."""

from collections.abc import Callable
from functools import cached_property, partial

from charrnn.backends.backend import Backend
from charrnn.backends.primitives import each, matmul, matmul_add
from charrnn.system.arrays import Array


class Packed:
    """Copies of matrices, in the layout that the backend's products read fastest.

    `stacks` has an array of the shape (slab, depth, columns) for each layer. `forward[layer]` and
    `transposed[layer]` are its copies, which are made when they are first needed.
    """

    def __init__(self, backend: Backend, stacks: list[Array], shape: tuple[int, ...]) -> None:
        self._backend, self.stacks, self._shape = backend, stacks, shape

    @cached_property
    def forward(self) -> Array:
        return self._new(False, *self._shape)

    @cached_property
    def transposed(self) -> Array:
        slabs, depth, columns = self._shape
        return self._new(True, slabs, columns, depth)

    def jobs(self, is_T: bool, copies: Array | None = None) -> list[Callable[[], None]]:
        """Each job brings one layer's copy up to date with `stacks`."""
        if copies is None:
            copies = self.transposed if is_T else self.forward
        stacks = [stack.swapaxes(1, 2) if is_T else stack for stack in self.stacks]
        return [partial(self._backend.pack, *pair) for pair in zip(stacks, copies, strict=True)]

    def _new(self, is_T: bool, *shape: int) -> Array:
        copies = self._backend.packed_zeros(len(self.stacks), *shape)
        for job in self.jobs(is_T, copies):
            job()
        return copies


def same(x: Array) -> Array:
    return x


def project(x: Array, W: Array, b: Array, sums: Array) -> None:
    """A kernel: sums = Wx + b for each slab of W, or Wx if b is empty. x: (positions, its size)."""
    for slab in range(len(W)):
        if len(b):
            each(same, (b[slab],), (sums[slab],))
            matmul_add(x, W[slab], sums[slab])
        else:
            matmul(x, W[slab], sums[slab])


def project_backward(d_sums: Array, Wt: Array, dx: Array) -> None:
    """A kernel for the gradient of x. `Wt` is W transposed."""
    matmul(d_sums[0], Wt[0], dx)
    for slab in range(1, len(Wt)):
        matmul_add(d_sums[slab], Wt[slab], dx)


def input_gradients(
    backend: Backend, x: Array, Wt: Array, d_sums: Array, dW: Array, dx: Array
) -> None:
    """Set the gradients of W and of x."""
    for d_sum, out in zip(d_sums, dW, strict=False):
        backend.matmul(x.T, d_sum, out)
    backend.compile(project_backward)(d_sums, Wt, dx)
