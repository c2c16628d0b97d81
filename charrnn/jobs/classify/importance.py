"""Which n-grams a new bag has, and how much each one matters."""

from collections.abc import Sequence

import numpy as np

from charrnn.checkpoint.bag import ORDER, START
from charrnn.corpus.vocabulary import MAX_CHARACTERS, Vocabulary
from charrnn.engine.ngrams.counting import count_ngrams
from charrnn.engine.ngrams.numbering import Ngrams
from charrnn.predict.bag_features import Features, Vectors, spelled
from charrnn.system.arrays import Array

LEAST_OCCURRENCES = 2
TEXTS_AT_ONCE = 256
IMAGINED_TEXTS = 3  # Each n-gram counts as being in so many more, with the usual shares of labels.


def commonest_ngrams(texts: Sequence[str], most: int) -> Features:
    """They have no importance yet."""
    spelling = spelled(texts)
    alphabet = Vocabulary("".join(sorted({START, *spelling})[:MAX_CHARACTERS]))
    start = int(alphabet.encode(START)[0])
    ngrams = count_ngrams(alphabet.encode(spelling), most, ORDER, LEAST_OCCURRENCES, start)
    return Features(alphabet, ngrams, np.zeros(len(ngrams.keys), np.float32))


def totals_by_label(
    vectors: Vectors, labels: Array, shape: tuple[int, int], weights: Array | None = None
) -> Array:
    """Returns (label, n-gram): the sum of the vectors of each label, times any weights."""
    totals = np.zeros(shape, np.float32)
    for texts, part in vectors.parts(TEXTS_AT_ONCE):
        places = (labels[texts] * shape[1]).repeat(part.sizes) + part.ngram_ids
        values = part.values if weights is None else part.values * weights[texts].repeat(part.sizes)
        np.add.at(totals.ravel(), places, values)
    return totals


def importance_of(ngrams: Ngrams, counts: Vectors, labels: Array) -> Array:
    """An n-gram is important if few texts have it (idf), if it is short, and if the labels of those
    texts are unlike the labels of all texts (Kullback-Leibler divergence).

    One that these texts have too seldom gets 0, as does the empty one.
    """
    [occurrences] = totals_by_label(counts, np.zeros_like(labels), (1, len(ngrams.keys)))
    is_known = occurrences >= LEAST_OCCURRENCES
    present = counts._replace(values=np.ones_like(counts.values))
    having = totals_by_label(present, labels, (labels.max(initial=0) + 1, len(ngrams.keys)))
    totals = having.sum(axis=0)
    idf, divergence = 1 + np.log((1 + totals[0]) / (1 + totals)), np.zeros_like(totals)
    for own in having[having[:, 0] > 0]:
        usual = own[0] / totals[0]
        shares = (own + IMAGINED_TEXTS * usual) / (totals + IMAGINED_TEXTS)
        divergence += shares * np.log(shares / usual)
    lengths = np.count_nonzero(ngrams.suffixes, axis=1)
    mean = divergence[is_known].sum() / max(1, is_known.sum())
    # The fourth root keeps the labels from mattering much, since the learners will use them again.
    telling = (0.1 + divergence / max(1e-3, mean)) ** 0.25
    return np.append(0, (idf * telling * is_known)[1:] / lengths[1:]).astype(np.float32)
