"""Two ways to learn weights (n-gram, label) from texts' vectors. They make different mistakes."""

from collections.abc import Sequence

import numpy as np

from charrnn.system.arrays import Array

COST = 0.7  # C: what an example's squared shortfall costs, beside half the weights' squares
SMOOTHING = 0.003  # Naive Bayes adds this to every n-gram's total under every label.

Example = tuple[Array, Array, int]  # the ids of its n-grams, their values, and its label


def linear_svm(examples: Sequence[Example], shape: tuple[int, int], epochs: int) -> Array:
    """A support vector machine for each label against the rest, with the squared hinge loss.

    Each example should score at least +1 under its own label, and at most −1 under the others. W is
    a sum of the examples' vectors, each times its *dual* for that label. A step gives one example
    its best duals, with all others as they are (dual coordinate descent; Hsieh et al., 2008).
    """
    W, duals = np.zeros(shape, np.float32), np.zeros((len(examples), shape[1]), np.float32)
    targets, slack = 2 * np.eye(shape[1], dtype=np.float32) - 1, 0.5 / COST
    curvatures = [float(values @ values) + slack for _, values, _ in examples]
    random = np.random.default_rng(0)
    for _ in range(epochs):
        for index in random.permutation(len(examples)).tolist():
            ngram_ids, values, label = examples[index]
            target, old = targets[label], duals[index]
            new = (
                old + (target - values.dot(W.take(ngram_ids, 0)) - slack * old) / curvatures[index]
            )
            new[new * target <= 0] = 0  # A dual has the sign of its target, or is 0.
            steps = new - old
            old += steps
            moved = steps.nonzero()[0]
            if len(moved):  # Most labels are far enough away already.
                W[ngram_ids[:, None], moved] += values[:, None] * steps[moved]
    return W


def naive_bayes(examples: Sequence[Example], shape: tuple[int, int]) -> Array:
    """ln P(n-gram | label), less its mean over the labels. There are no biases."""
    totals = np.full(shape[::-1], SMOOTHING, np.float32)
    for ngram_ids, values, label in examples:
        totals[label][ngram_ids[1:]] += values[1:]
    totals /= totals.sum(axis=1, keepdims=True)
    W = np.log(totals.T, order="C")  # Each n-gram's weights must lie side by side, for speed.
    W -= W.mean(axis=1, keepdims=True)
    W[0] = 0
    return W
