"""Two ways to learn weights (n-gram, label) from texts' vectors. They make different mistakes."""

import numpy as np

from charrnn.jobs.classify.importance import totals_by_label
from charrnn.predict.bag_features import Vectors
from charrnn.system.arrays import Array

COST = 0.7  # C: what an example's squared shortfall costs, beside half the weights' squares
BATCH, STEPS = 16, 4  # examples that are solved together, and the steps taken on their duals
RATE = 1.5  # Any below 2 converges.
BIAS = 0.25  # The empty n-gram's value. At 1, it makes all examples alike, which slows learning.
SMOOTHING = 0.003  # Naive Bayes adds this to every n-gram's total under every label.


def linear_svm(
    vectors: Vectors, labels: Array, weights: Array, shape: tuple[int, int], epochs: int
) -> Array:
    """A support vector machine for each label against the rest, with the squared hinge loss.

    Each example should score at least +1 under its own label, and at most −1 under the others. W is
    a sum of the examples' vectors, each times its *dual* for that label. A batch of examples gets
    better duals, with all others as they are (dual coordinate descent; Hsieh et al., 2008). The
    examples must be in a random order.
    """
    W, targets = np.zeros(shape, np.float32), 2 * np.eye(shape[1], dtype=np.float32) - 1
    batches = [
        Batch(part, targets[labels[texts]], COST * weights[texts])
        for texts, part in vectors.parts(BATCH)
    ]
    random = np.random.default_rng(0)
    for _ in range(epochs):
        for index in random.permutation(len(batches)).tolist():
            batches[index].improve(W)
    W[0] *= BIAS
    return W


class Batch:
    """A few vectors are one matrix X, with a column for each n-gram that any of them has."""

    def __init__(self, vectors: Vectors, targets: Array, costs: Array) -> None:
        self.ngram_ids, columns = np.unique(vectors.ngram_ids, return_inverse=True)
        rows = np.arange(len(targets)).repeat(vectors.sizes)
        self.places = (rows * len(self.ngram_ids) + columns).astype(np.int32)
        self.values, self.targets, self.duals = vectors.values, targets, np.zeros_like(targets)
        X, self.slack = self.matrix(), 0.5 / costs[:, None]
        # (example, example): how much one's dual takes from the other's shortfall
        self.coupling = X @ X.T + np.diagflat(self.slack)
        self.rates = RATE / self.coupling.sum(axis=1, keepdims=True)

    def matrix(self) -> Array:
        """It is mostly zeros, so it is made again each time."""
        X = np.zeros((len(self.targets), len(self.ngram_ids)), np.float32)
        X.ravel()[self.places] = self.values
        X[:, 0] = BIAS
        return X

    def improve(self, W: Array) -> None:
        X, rows, old = self.matrix(), W.take(self.ngram_ids, axis=0), self.duals
        shortfalls = self.targets - X @ rows - self.slack * old  # (example, label)
        for _ in range(STEPS):
            new = self.duals + self.rates * (shortfalls - self.coupling @ (self.duals - old))
            self.duals = new * (new * self.targets > 0)  # A dual has its target's sign, or is 0.
        rows += X.T @ (self.duals - old)
        W[self.ngram_ids] = rows


def naive_bayes(vectors: Vectors, labels: Array, weights: Array, shape: tuple[int, int]) -> Array:
    """ln P(n-gram | label), less its mean over the labels. There are no biases."""
    totals = totals_by_label(vectors, labels, shape[::-1], weights)
    totals[:, 0] = 0
    totals += SMOOTHING * totals.any(axis=0)
    # An n-gram that no example has must count for no label.
    shares = np.where(totals > 0, totals / (totals.sum(axis=1, keepdims=True) + SMOOTHING), 1)
    W = np.log(shares.T, order="C")  # Each n-gram's weights must lie side by side, for speed.
    W -= W.mean(axis=1, keepdims=True)
    return W
