"""The processor prepares each batch for the device.

XLA compiles a program for each shape of its arrays, so a batch is padded to one of a few. The
search for n-grams is done here, as in any other run, and adds one number to each id.

Padding gets an index past the end of its array, which reads as 0 and drops what is added to it. On
a GPU, additions to one real place would have to wait for each other.
"""

from typing import Any, NamedTuple

import numpy as np

from charrnn.engine.batch import Batch
from charrnn.engine.network.inputs.ngram_rows import find_contexts
from charrnn.engine.network.network import Network
from charrnn.engine.network.state import State
from charrnn.system.arrays import Array

NOWHERE = 2**31 - 1


class Feed(NamedTuple):
    inputs: Array  # These four are (time, rows).
    targets: Array
    real: Array
    contexts: Array
    time: int  # the steps before the padding
    restart: Array  # These two are (rows,).
    labels: Array


def padded(x: Array, *shape: int, dtype: Any = None, value: float = 0) -> Array:
    out = np.full(shape, value, dtype or x.dtype)
    out[tuple(map(slice, x.shape))] = x
    return out


def feed_of(network: Network, batch: Batch, state: State, time: int) -> Feed:
    """It is padded to `time` steps, and to the rows of `state`.

    The contexts and labels of `state` move on in place. The device holds the rest.
    """
    steps, rows = len(batch.inputs), len(state.labels)
    restart = padded(np.broadcast_to(batch.restart, batch.inputs.shape[1]), rows, value=True)
    state.contexts[restart] = 0
    if batch.labels is not None:
        state.labels[:] = padded(batch.labels, rows)

    contexts = np.zeros((time, rows), np.int32)
    if ngram_tables := network.weights.ngram_tables:
        ids = padded(batch.inputs, steps, rows, dtype=np.intp)
        find = network.backend.compile(find_contexts)
        find(ngram_tables.ngrams, ids, state.contexts, contexts.reshape(-1))

    inputs = padded(batch.inputs, time, rows, dtype=np.int32, value=NOWHERE)
    targets = padded(batch.targets, time, rows, dtype=np.int32)
    real, labels = padded(batch.real, time, rows), state.labels.astype(np.int32)
    return Feed(inputs, targets, real, contexts, steps, restart, labels)
