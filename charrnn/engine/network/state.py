"""The state is what each row of a batch carries from one character to the next."""

from typing import NamedTuple

import numpy as np

from charrnn.system.arrays import Array


class State(NamedTuple):
    """A network with no n-gram tables ignores `contexts`, and one with no labels `labels`.

    If it does not look back, `past_ids` has no columns.
    """

    slabs: Array  # (layer, carried slab, rows, hidden): h, and an LSTM's c
    contexts: Array  # (rows,): the number of the longest n-gram that the row has just read
    labels: Array  # (rows,): the label that the row is read under
    past_ids: Array  # (rows, lookback): the last ids that the row has read, after any zeros

    @classmethod
    def start(cls, slabs: Array, labels: Array | None = None, lookback: int = 0) -> "State":
        contexts = np.zeros(slabs.shape[2], np.intp)
        past_ids = np.zeros((len(contexts), lookback), np.uint16)
        return cls(slabs, contexts, contexts + (0 if labels is None else labels), past_ids)

    def rows(self, chosen: Array | slice) -> "State":
        """As in NumPy, a slice gives a view, and an array of row numbers gives a copy."""
        return State(
            self.slabs[:, :, chosen],
            self.contexts[chosen],
            self.labels[chosen],
            self.past_ids[chosen],
        )

    def set_rows(self, chosen: Array | slice, values: "State") -> None:
        self.slabs[:, :, chosen] = values.slabs
        self.contexts[chosen] = values.contexts
        self.labels[chosen] = values.labels
        self.past_ids[chosen] = values.past_ids

    def joined(self, other: "State") -> "State":
        slabs = np.concatenate([self.slabs, other.slabs], axis=2)
        return State(slabs, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))

    def copy(self) -> "State":
        return State(*(part.copy() for part in self))

    def restarted(self, rows: Array | bool, labels: Array | None) -> "State":
        """Returns a copy for a new batch, with its labels, and zeros in the marked rows."""
        state = self.copy()
        state.slabs[:, :, rows] = state.contexts[rows] = state.past_ids[rows] = 0
        if labels is not None:
            state.labels[:] = labels
        return state

    def to_tensor(self, has_contexts: bool) -> Array:
        """Returns one array to save. The contexts are the first numbers of one more slab."""
        if not has_contexts:
            return self.slabs
        tensor = np.pad(self.slabs, [(0, 0), (0, 1), (0, 0), (0, 0)])
        tensor[0, -1, :, 0] = self.contexts
        return tensor

    def load(self, tensor: Array) -> None:
        """Take the values of a tensor that `to_tensor` gave. Each batch brings its own labels."""
        carried = self.slabs.shape[1]
        self.slabs[...] = tensor[:, :carried]
        if tensor.shape[1] > carried:
            self.contexts[...] = tensor[0, -1, :, 0]
