"""Fitting a bag of n-grams to labelled examples.

1. Both learners are fitted without the held-out examples, and score them. If those are few, further
   tenths of the examples take their turn to be left out (cross-validation).
2. Those scores choose how much each learner counts, so that softmax gives honest probabilities.
3. Both are fitted again on all the examples, and their weights are added in that proportion.
"""

import bisect
import itertools
import math
from typing import NamedTuple

import numpy as np

from charrnn.checkpoint.bag import Bag
from charrnn.engine.backends.backend import NUMPY
from charrnn.jobs.classify.learners import linear_svm, naive_bayes
from charrnn.predict.bag_features import Features, as_read, blocks
from charrnn.predict.bag_logits import BagOutput, bag_output
from charrnn.system.arrays import Array

MOST_NGRAMS = 1_000_000
MAX_WEIGHTS = 32_000_000  # 128 MB. With many labels, this limits the number of n-grams.
FOLDS = 10
ENOUGH_HELD_OUT, MOST_HELD_OUT = 800, 3000  # examples
MOST_EPOCHS = 8  # of the SVM

SCALES = np.geomspace(0.3, 12, 50).tolist()  # of the SVM's scores, to make logits
SHARES = (0, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.25)  # of naive Bayes, beside 1 of the SVM
USUAL_SCALE, USUAL_SHARE = 3.0, 0.07  # A few held-out examples cannot move far from these.


class LabelledTexts(NamedTuple):
    texts: Array  # of strings
    labels: Array  # their ids

    def chosen(self, which: Array | slice) -> "LabelledTexts":
        return LabelledTexts(self.texts[which], self.labels[which])

    def at_most(self, count: int) -> "LabelledTexts":
        """Returns evenly spaced ones, since a file may be sorted by label."""
        return self.chosen(slice(None, None, max(1, math.ceil(len(self.texts) / count))))

    def and_then(self, other: "LabelledTexts") -> "LabelledTexts":
        return LabelledTexts(*map(np.append, self, other))


def epoch_seconds(examples: LabelledTexts, label_count: int) -> float:
    """About how long `fit_bag` takes for each epoch. It is not measured, so that runs repeat."""
    count, characters = len(examples.texts), sum(map(len, examples.texts))
    fits = 1 + min(FOLDS, math.ceil(FOLDS * ENOUGH_HELD_OUT / count))
    return fits * (20 * count + (0.2 + 0.007 * label_count) * characters) / 1e6


def fit_bag(
    train: LabelledTexts, held_out: LabelledTexts, counts: Array, epochs: int, learns_held_out: bool
) -> Bag:
    """Take the three steps above. `counts` has the number of examples of each label."""
    label_count = len(counts)

    def with_held_out(examples: LabelledTexts) -> LabelledTexts:
        return examples.and_then(held_out) if learns_held_out else examples

    def scored(seen: LabelledTexts, unseen: LabelledTexts) -> BagOutput:
        """The SVM's scores, and beside them those of naive Bayes.

        They learn no text that the bag could not tell from an unseen one, as in another case.
        """
        copies = set(map(as_read, unseen.texts))
        seen = seen.chosen(np.array([as_read(text) not in copies for text in seen.texts], bool))
        features, svm, bayes = _learned(seen, label_count, epochs)
        return bag_output(features, np.hstack([svm, bayes]), unseen.texts.tolist())

    # 1. Score examples that the learners have not seen.
    trials = [(train, held_out)] if len(held_out.texts) else []
    distinct, which = np.unique(train.texts, return_inverse=True)  # Copies stay together.
    folds = np.random.default_rng(0).permutation(len(distinct))[which] % FOLDS
    for fold in np.unique(folds):
        if sum(len(unseen.texts) for _, unseen in trials) < ENOUGH_HELD_OUT:
            trials.append((with_held_out(train.chosen(folds != fold)), train.chosen(folds == fold)))
    trials = [(seen, unseen.at_most(MOST_HELD_OUT)) for seen, unseen in trials]
    both = BagOutput.joined(list(itertools.starmap(scored, trials)))
    svm, bayes = np.hsplit(both.logits, 2)

    # 2. Weigh the learners.
    scale, share = _mixture(svm, bayes, np.concatenate([unseen.labels for _, unseen in trials]))
    familiarity = both._replace(logits=scale * (svm + share * bayes)).familiarity()

    # 3. Learn from all the examples.
    features, svm, bayes = _learned(with_held_out(train), label_count, epochs)
    return Bag(
        alphabet=features.alphabet,
        ngrams=features.ngrams,
        importance=features.importance,
        W=scale * (svm + share * bayes),
        counts=np.maximum(counts, 1).astype(np.float32),
        familiarity=familiarity.astype(np.float32),
        merges_i=features.merges_i,
    )


def _learned(
    examples: LabelledTexts, label_count: int, epochs: int
) -> tuple[Features, Array, Array]:
    texts = examples.texts.tolist()
    features = Features.of(texts, examples.labels, min(MOST_NGRAMS, MAX_WEIGHTS // label_count) - 1)
    vectors = [row for block in blocks(texts) for row in features.vectors(texts[block]).rows()]
    rows = [(*row, label) for row, label in zip(vectors, examples.labels.tolist(), strict=True)]
    shape = len(features.importance), label_count
    return features, linear_svm(rows, shape, epochs), naive_bayes(rows, shape)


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
