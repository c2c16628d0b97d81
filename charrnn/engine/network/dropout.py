"""Dropout applies to each layer's output, and to the recurrent weights (Merity et al., 2018).

The masks depend only on the seed, the step and the row, so a resumed run draws the same ones.
"""

from typing import NamedTuple

from charrnn.engine.backends.backend import Scratch
from charrnn.engine.batch import Batch
from charrnn.engine.network.network import Network
from charrnn.system.arrays import Array

OUTPUTS, WEIGHTS = 2, 3  # They keep these random numbers apart from others of the same seed.


class Dropout(NamedTuple):
    outputs: float = 0.0  # the fraction dropped of each layer's h
    weights: float = 0.0  # the fraction dropped of U
    seed: int = 0

    def output_masks(
        self, network: Network, step: int, batch: Batch, first_row: int, scratch: Scratch
    ) -> Array | None:
        """Returns masks (layer, positions, hidden) for the rows of a batch from `first_row` on.

        The copies of an example get one mask, so that only their labels differ.
        """
        if not self.outputs:
            return None
        layers, hidden, copies = network.config.layers, network.config.hidden, batch.copies
        time, rows = batch.inputs.shape
        masks = scratch.array("masks", layers, time, rows // copies, hidden)
        key = self.seed, OUTPUTS, step
        network.backend.dropout_mask(masks, self.outputs, key, first_row // copies)
        return (masks.repeat(copies, axis=2) if copies > 1 else masks).reshape(layers, -1, hidden)

    def drop_weights(self, network: Network, step: int) -> None:
        """Give U new masks, which hold for a whole batch. They take effect when it is packed."""
        if not self.weights:
            return
        U, backend = network.layers.U, network.backend
        if U.masks is None:
            U.masks = backend.zeros(network.config.layers, *network.weights["layers.0.U"].shape)
        for layer, mask in enumerate(U.masks):
            backend.dropout_mask(mask, self.weights, (self.seed, WEIGHTS, step, layer))
