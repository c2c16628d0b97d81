"""--negatives: the network also reads each example under wrong labels, to learn what sets it apart.

The loss of an example becomes its own, times a weight, plus DISCRIMINATIVE × −ln P(true label |
text). That probability comes from Bayes' rule. A few wrong labels stand for all of them there, as
in a sampled softmax.
"""

import numpy as np

from charrnn.engine.batch import Batch
from charrnn.system.arrays import Array

DISCRIMINATIVE = 2.8
SOFTENING = 1.4  # It divides each loss in that term: Bayes' rule on its own is too sure.
NEGATIVES = 4  # This keeps our random numbers apart from others that come from one seed.


class Negatives:
    def __init__(self, prior: Array, count: int, seed: int) -> None:
        self._prior, self._seed, self.copies = prior, seed, 1 + count
        self._takes_all = self.copies == len(prior)  # If so, none is drawn.
        # The square root makes rare labels be drawn more often than they occur.
        self._chances = np.sqrt(prior) / np.sqrt(prior).sum()
        # Their own examples count for more too, or the negatives would leave them poorly learnt.
        self.own_weights = 1.5 * prior ** (-1 / 3) / (prior ** (2 / 3)).sum()

    def added_to(self, batch: Batch, *key: int) -> Batch:
        """Each row is followed by its copies under wrong labels. One key gives the same labels."""
        assert batch.labels is not None
        true, count = batch.labels[:, None], len(self._prior)
        if self._takes_all:
            wrong = (true + np.arange(1, count)) % count
        else:
            random = np.random.default_rng([self._seed, NEGATIVES, *key])
            wrong = random.choice(count, (len(true), self.copies - 1), p=self._chances)
        return batch._replace(
            inputs=batch.inputs.repeat(self.copies, axis=1),
            targets=batch.targets.repeat(self.copies, axis=1),
            real=batch.real.repeat(self.copies, axis=1),
            restart=np.repeat(batch.restart, self.copies),
            labels=np.hstack([true, wrong]).ravel(),
            copies=self.copies,
            weigh=self.weigh,
        )

    def log_priors(self, labels: Array) -> Array:
        """The weights in Bayes' rule of labels (example, copy), whose true one is first."""
        log_priors, wrong = np.log(self._prior)[labels], labels[:, 1:]
        if not self._takes_all:
            log_priors[:, 1:] -= np.log((self.copies - 1) * self._chances)[wrong]
            log_priors[:, 1:][wrong == labels[:, :1]] = -np.inf
        return log_priors

    def weigh(self, nats: Array, labels: Array) -> Array:
        """The derivative of the whole loss by the nats of each row.

        So a text becomes likelier under its own label, and less likely under each wrong one, by as
        much as Bayes' rule now believes in that one.
        """
        labels = labels.reshape(-1, self.copies)
        joint = self.log_priors(labels) - nats.reshape(labels.shape) / SOFTENING
        beliefs = np.exp(joint - np.logaddexp.reduce(joint, axis=1, keepdims=True))
        weights = -DISCRIMINATIVE / SOFTENING * beliefs
        weights[:, 0] += DISCRIMINATIVE / SOFTENING + self.own_weights[labels[:, 0]]
        return weights.ravel()
