"""Fitting a bag of n-grams to labelled examples.

1. Both learners are fitted without the held-out examples, and score them. If those are few, further
   tenths of the examples take their turn to be left out (cross-validation).
2. Those scores choose how much each learner counts, so that softmax gives honest probabilities.
   They also give the accuracy, and the figures for --unsure.
3. Both are fitted again on all the examples, and their weights are added in that proportion.
"""

import bisect
import itertools
import math
from typing import NamedTuple

import numpy as np

from charrnn.checkpoint.bag import Accuracy, Bag
from charrnn.engine.backends.backend import NUMPY
from charrnn.jobs.classify.importance import commonest_ngrams, importance_of
from charrnn.jobs.classify.learners import linear_svm, naive_bayes
from charrnn.predict.bag_features import Vectors, as_read, blocks
from charrnn.predict.bag_logits import BagOutput
from charrnn.system.arrays import Array

MOST_NGRAMS = 1_000_000
MAX_WEIGHTS = 32_000_000  # 128 MB. With many labels, this limits the number of n-grams.
FOLDS = 10
ENOUGH_HELD_OUT, MOST_FOR_MIXTURE = 800, 3000  # examples
EPOCHS = 6  # of the SVM

SCALES = np.geomspace(0.3, 12, 50).tolist()  # of the SVM's scores, to make logits
SHARES = (0, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.25)  # of naive Bayes, beside 1 of the SVM
USUAL_SCALE, USUAL_SHARE = 3.0, 0.07  # A few held-out examples cannot move far from these.


class Examples(NamedTuple):
    """They are in a random order."""

    texts: Array  # of strings
    labels: Array  # their ids
    weights: Array  # how much each counts for the learners, usually 1
    is_held_out: Array
    is_learned: Array  # in the end. Those of a validation file are not.


def epoch_seconds(examples: Examples, label_count: int) -> float:
    """About how long `fit_bag` takes for each epoch. It is not measured, so that runs repeat."""
    count, characters = len(examples.texts), sum(map(len, examples.texts))
    fits = 1 + min(FOLDS, math.ceil(FOLDS * ENOUGH_HELD_OUT / count))
    return fits * (5 * count + (0.15 + 0.004 * label_count) * characters) / 1e6


def fit_bag(examples: Examples, label_counts: Array, epochs: int) -> Bag:
    """Take the three steps above."""
    texts, labels, weights, is_held_out, is_learned = examples
    most = min(MOST_NGRAMS, MAX_WEIGHTS // len(label_counts)) - 1
    features = commonest_ngrams(texts[is_learned].tolist(), most)
    parts = [features.counts(texts[block].tolist()) for block in blocks(texts.tolist())]
    counts = Vectors(*map(np.concatenate, zip(*parts, strict=True)))
    shape = len(features.importance), len(label_counts)
    # Texts that the bag cannot tell apart, as in another letter case, have one number.
    numbers: dict[str, int] = {}
    kinds = np.array([numbers.setdefault(as_read(text), len(numbers)) for text in texts])
    # Of the copies of an example, only one is scored. A validation file is taken as it is.
    is_scored = ~is_learned
    is_scored[np.unique(kinds * shape[1] + labels, return_index=True)[1]] = True

    def learned(is_seen: Array) -> tuple[Array, Array, Array]:
        """The importance of each n-gram, and the weights of the SVM and of naive Bayes."""
        vectors, own = counts.chosen(is_seen), labels[is_seen]
        importance = importance_of(features.ngrams, vectors, own)
        vectors = vectors.weighted(importance)
        svm = linear_svm(vectors, own, weights[is_seen], shape, epochs)
        return importance, svm, naive_bayes(vectors, own, weights[is_seen], shape)

    def scored(is_unseen: Array) -> BagOutput:
        """The SVM's scores, and beside them those of naive Bayes."""
        importance, svm, bayes = learned(is_learned & ~np.isin(kinds, kinds[is_unseen]))
        return BagOutput.of(counts.chosen(is_unseen), importance, np.hstack([svm, bayes]))

    # 1. Score examples that the learners have not seen.
    trials: list[Array] = []
    for is_unseen in (is_held_out, *(~is_held_out & (kinds % FOLDS == n) for n in range(FOLDS))):
        if (is_unseen & is_scored).any() and np.sum(trials) < ENOUGH_HELD_OUT:
            trials.append(is_unseen & is_scored)
    both = BagOutput.joined(list(map(scored, trials)))
    unseen = np.concatenate(list(map(np.flatnonzero, trials)))
    svm, bayes = np.hsplit(both.logits, 2)

    # 2. Weigh the learners.
    true, some = labels[unseen], slice(MOST_FOR_MIXTURE)
    scale, share = _mixture(svm[some], bayes[some], true[some])
    output = both._replace(logits=scale * (svm + share * bayes))
    is_measured = is_learned[unseen] == is_learned.all()  # A validation file is measured alone.
    accuracy = Accuracy(
        examples=int(is_measured.sum()),
        right=float(np.mean(output.logits.argmax(axis=1) == true, where=is_measured)),
        commonest=float(np.mean(label_counts.argmax() == true, where=is_measured)),
    )

    # 3. Learn from all the examples. A label counts as common as its examples' weights make it.
    totals, rows = (np.bincount(labels, each, shape[1]) for each in (weights, None))
    label_counts = np.maximum(label_counts * totals / np.maximum(rows, 1), 1).astype(np.float32)
    importance, svm, bayes = learned(is_learned)
    return Bag(
        alphabet=features.alphabet,
        ngrams=features.ngrams,
        importance=importance,
        W=scale * (svm + share * bayes),
        counts=label_counts,
        familiarity=output.evened(label_counts).familiarity().astype(np.float32),
        merges_i=features.merges_i,
        is_even=True,
        accuracy=accuracy,
    )


def _mixture(svm: Array, bayes: Array, true: Array) -> tuple[float, float]:
    """The scale and the share that make the true labels likeliest."""

    def cost(mixture: tuple[float, float]) -> float:
        scale, share = mixture
        nats = NUMPY.cross_entropy(scale * (svm + share * bayes), true)
        unusual = 2 * math.log(scale / USUAL_SCALE) ** 2 + 50 * (share - USUAL_SHARE) ** 2
        return float(nats.sum()) + unusual

    def best_with(share: float) -> tuple[float, float]:
        """The cost falls with the scale, and then rises. This finds the turn."""
        steps = list(itertools.pairwise((scale, share) for scale in SCALES))
        turn = bisect.bisect(steps, False, key=lambda two: cost(two[0]) < cost(two[1]))
        return SCALES[turn], share

    return min(map(best_with, SHARES), key=cost)
