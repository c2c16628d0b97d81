"""How much of one kind of damage each place of a text has: none, some, or all.

Each accent that is still there says that few were lost around it. Each that the model would add
says that many were, but only so loudly, since the model also has ideas about names that it has
never met. The rate tends to stay the same from one token to the next, and to change only between
lines. That makes a hidden Markov model, in which the forward-backward algorithm finds the rates.
"""

from typing import NamedTuple

import numpy as np

from charrnn.jobs.restore.signs import Signs
from charrnn.system.arrays import Array


class Rates(NamedTuple):
    shares: tuple[float, ...]  # that may have been lost. The first is that of right text.
    prior: tuple[float, ...]  # of each, at the start. The user has said that something is lost.


SOME_OR_ALL = Rates((0.0, 0.04, 0.4, 0.995), (0.3, 0.03, 0.07, 0.6))
NONE_OR_ALL = Rates((0.0, 0.995), (0.4, 0.6))


class RateFinder:
    """It follows one text, which may come in pieces."""

    def __init__(self, rates: Rates) -> None:
        self._shares, self._prior = np.array(rates.shares), np.array(rates.prior)
        self._belief = self._prior  # after the last token so far

    @np.errstate(under="ignore")
    def rates(self, signs: Signs, starts: Array, switch_costs: Array) -> Array:
        """The share that was lost, around each character of the next piece. It is 0 if right.

        Each token has its start, and the cost in nats of another rate than that of the one before.
        """
        shares = self._shares
        by_character = np.log1p(signs.odds[:, None] * shares)
        by_character += signs.survivors[:, None] * np.log1p(-shares)
        logs = np.add.reduceat(by_character, starts)
        likelihoods = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -200))
        switches = np.exp(-switch_costs).tolist()

        beliefs, belief = np.empty_like(likelihoods), self._belief
        for token, switch in enumerate(switches):
            belief = (belief * (1 - switch) + switch * self._prior) * likelihoods[token]
            beliefs[token] = belief = belief / belief.sum()
        self._belief = belief

        future = np.ones(len(shares))  # the likelihood of the later tokens, under each rate
        for token, switch in reversed(list(enumerate(switches))):
            beliefs[token] *= future
            future = future * likelihoods[token]
            future = future * (1 - switch) + switch * (future @ self._prior)
            future /= future.max()
        beliefs /= beliefs.sum(axis=1, keepdims=True)
        by_token = np.where(beliefs[:, 0] > 0.5, 0, beliefs @ shares)
        return by_token.repeat(np.diff(starts, append=len(signs.odds)))
