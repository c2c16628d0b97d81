"""Counting models, scored on the same held-out characters as the network."""

import numpy as np

from charrnn.corpus.corpus import Corpus
from charrnn.engine.batch import UNKNOWN, UNKNOWN_COST
from charrnn.engine.ngrams.counting import evenly_cut
from charrnn.engine.ngrams.kneser_ney import ORDER, PADDING, KneserNey, one_discount
from charrnn.system.arrays import Array

MAX_COUNTED, BLOCKS = 1_200_000, 100  # training characters, which bounds the work to about a second


def baselines(corpus: Corpus) -> dict[str, float]:
    """The loss of character frequencies, and of a Kneser-Ney model."""
    if not len(corpus.held_out):
        return {}
    train, tokenizer = evenly_cut(corpus.train, MAX_COUNTED, BLOCKS), corpus.tokenizer
    counts = np.bincount(train, minlength=len(tokenizer.vocabulary)) + 1
    counts[UNKNOWN] = 0

    def padded(ids: Array, starts: Array | list[int]) -> Array:
        """No context reaches back beyond the start of a text or of an example."""
        starts = np.append(starts, np.flatnonzero(ids == tokenizer.boundary_id) + 1)
        return np.insert(ids, starts.repeat(ORDER - 1), PADDING)

    sizes = corpus.held_out.lengths + 1
    starts, test = sizes.cumsum() - sizes, np.concatenate(corpus.held_out.pieces()).astype(int)
    is_scored = np.ones(len(test), bool)
    is_scored[starts] = corpus.is_running
    model = KneserNey(padded(train.astype(np.uint16), [0]), one_discount)
    # In the largest vocabulary, the last id is that of the padding. It counts as unknown.
    padded_test = padded(np.where(test == PADDING, UNKNOWN, test), starts)
    probabilities = {
        "unigram": counts[test] / counts.sum(),
        "ngram": model.probabilities(padded_test, len(counts) - 1)[padded_test != PADDING],
    }
    return {
        name: float(-np.log(np.where(test == UNKNOWN, np.exp(-UNKNOWN_COST), p))[is_scored].mean())
        for name, p in probabilities.items()
    }
