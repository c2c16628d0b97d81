"""How sure the search is of each choice, from the readings that it gave up.

The *regret* of a candidate is how many nats worse than the best text the best one through it is.
Say that "está" won, and "esta" was 3 behind when both had read the same next ten characters. Then
"esta" has a regret of 3, and weighs e⁻³ to the power of TRUST. The accent has the rest of the weight.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from charrnn.system.arrays import Array

TRUST = 0.7  # The model is surer than it has a right to be.
FARTHEST = 14.0  # nats. A candidate that is further behind is not remembered.


class Candidates(NamedTuple):
    """The ways in which the rows could have read one character. Those that were kept come first."""

    parents: Array  # the row before
    places: Array  # of the character, in the whole input
    shown: Array  # a number for the text that it gives, with any space
    kinds: Array  # (candidate, kind): whether it puts back something of that kind
    heirs: Array  # the row that it became, or that it gave way to. It is −1 if there was none.
    deficits: Array  # how far it was behind that row, or else behind the best


class Odds(NamedTuple):
    sure: Array  # (character,): the probability that it is restored rightly
    gains: Array  # (character, kind): ln of the odds for a change of that kind


@np.errstate(under="ignore")
def odds_of(steps: Sequence[Candidates], endings: Sequence[Array], winners: Array) -> Odds:
    """`endings` has, after each step, the regret of every row that ends there, and ∞ for the others.

    `winners` has the number of the text that the best reading gives for each character.
    """
    weights, regrets = [], endings[-1]
    for step, earlier in zip(reversed(steps), reversed([None, *endings[:-1]]), strict=True):
        own = step.deficits + np.where(step.heirs < 0, 0, regrets[step.heirs])
        weights.append(np.exp(-TRUST * own))
        if earlier is not None:
            regrets = earlier.copy()
            np.minimum.at(regrets, step.parents, own)

    weight = np.concatenate(weights[::-1])
    places, shown, kinds = (
        np.concatenate([getattr(step, key) for step in steps])
        for key in ("places", "shown", "kinds")
    )

    def total(is_counted: Array) -> Array:
        return np.bincount(places, weight * is_counted, len(winners)) + np.exp(-TRUST * FARTHEST)

    agrees = shown == winners[places]
    gains = [np.log(total(is_change) / total(~is_change)) for is_change in kinds.T]
    return Odds(1 / (1 + total(~agrees) / total(agrees)), np.stack(gains, axis=1))
