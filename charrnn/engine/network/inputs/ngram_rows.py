"""The rows of all the n-grams that end at a character are added to the candidate's first units."""

import numpy as np

from charrnn.engine.backends.backend import Backend, Scratch
from charrnn.engine.backends.primitives import follow, look_up_sum
from charrnn.engine.network.parameters import Parameters
from charrnn.engine.network.state import State
from charrnn.engine.ngrams.numbering import Ngrams
from charrnn.engine.ngrams.tables import NgramTables, RowGradient
from charrnn.system.arrays import Array


def find_contexts(ngrams: Ngrams, ids: Array, contexts: Array, used: Array) -> None:
    """Move `contexts` (rows,) on through ids (time, rows). `used` gets each position's context."""
    keys, _, firsts, suffixes = ngrams
    for t in range(len(ids)):
        follow(keys, firsts, suffixes, ids[t], contexts)
        for row in range(len(contexts)):
            used[t * len(contexts) + row] = contexts[row]


def add_rows(
    ngram_tables: NgramTables, ids: Array, contexts: Array, used: Array, sums: Array
) -> None:
    find_contexts(ngram_tables.ngrams, ids, contexts, used)
    look_up_sum(ngram_tables.rows, ngram_tables.ngrams.suffixes, used, sums)


class NgramRows:
    def __init__(self, weights: Parameters, backend: Backend) -> None:
        self._add_rows, self._weights = backend.compile(add_rows), weights
        self._slab = weights.config.definition.candidate_W

    def forward(self, ids: Array, state: State, sums: Array, scratch: Scratch) -> Array:
        assert self._weights.ngram_tables
        ids, used = ids.astype(np.intp, copy=False), np.empty(ids.size, np.intp)
        self._add_rows(self._weights.ngram_tables, ids, state.contexts, used, sums[self._slab])
        return used

    def backward(self, used: Array, d_sums: Array, gradients: Parameters, scratch: Scratch) -> None:
        width = gradients.config.ngram_width
        gradients.used_rows = RowGradient(used, d_sums[self._slab, :, :width])
