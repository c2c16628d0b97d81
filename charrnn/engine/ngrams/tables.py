"""N-gram tables hold a learned row of numbers for each frequent n-gram.

`network/inputs/ngram_rows.py` adds the rows to the first layer, and `adagrad.py` trains them.
"""

from typing import NamedTuple

import numpy as np

from charrnn.engine.backends.backend import Backend
from charrnn.engine.ngrams.counting import count_ngrams, evenly_cut
from charrnn.engine.ngrams.numbering import Ngrams
from charrnn.system.arrays import Array

LEAST_OCCURRENCES = 5  # The row of a rarer n-gram would only memorise.
CHARACTERS_A_ROW = 9  # By default, a table has at most one row for this many characters of text.
# So many characters are counted for each row, or for each second of a timed run if that is more.
# In a longer text, they are evenly spaced blocks.
COUNTED_FOR_A_ROW, COUNTED_FOR_A_SECOND = 10, 20_000
LEAST_COUNTED, MOST_COUNTED_FOR_TIME, BLOCKS = 500_000, 20_000_000, 1024


class NgramTables(NamedTuple):
    ngrams: Ngrams
    rows: Array  # (ngrams, width). The row of the empty n-gram is never used.

    def copy(self, backend: Backend) -> "NgramTables":
        rows = backend.zeros(*self.rows.shape)
        rows[...] = self.rows
        return NgramTables(self.ngrams, rows)


class RowGradient(NamedTuple):
    """The gradient of the tables, which is zero but for the few rows that a batch has used."""

    contexts: Array  # (positions,)
    values: Array  # (positions, width): the gradient of each row that was used there


def new_ngram_tables(
    text: Array,
    most: int,
    order: int,
    width: int,
    boundary: int | None,
    base: NgramTables | None,
    seconds: float = 0,
) -> NgramTables:
    """Make rows of zeros for the `most` commonest n-grams of a text. Keep any of `base`."""
    for_time = min(int(COUNTED_FOR_A_SECOND * seconds), MOST_COUNTED_FOR_TIME)
    ids = evenly_cut(text, max(LEAST_COUNTED, COUNTED_FOR_A_ROW * most, for_time), BLOCKS)
    ngrams = count_ngrams(ids, most, order, LEAST_OCCURRENCES, boundary)
    ngrams = ngrams._replace(counts=ngrams.counts * np.float32(len(text) / len(ids)))
    if base:
        ngrams, places = base.ngrams.union(ngrams)
    rows = np.zeros((len(ngrams.keys), width), np.float32)
    if base:
        rows[places] = base.rows
    return NgramTables(ngrams, rows)
