"""Bayes' rule turns a text's loss under each label into the probability of each label."""

import numpy as np

from charrnn.system.arrays import Array


def bayes(nats: Array, prior: Array, temperature: float = 1.0) -> tuple[Array, Array]:
    """Returns ln P(label | text) and −ln P(text). `nats` is −ln P(text | label), as (..., label).

    A temperature makes the answer less sure (Guo et al., 2017). It is the model that is too sure,
    more than the prior, so that is divided by less. Leaving the prior whole is a little more
    accurate again, but misses many more rare labels.
    """
    joint = np.log(prior) / np.sqrt(temperature) - nats / temperature
    total = np.logaddexp.reduce(joint, axis=-1)
    return joint - total[..., None], -total
