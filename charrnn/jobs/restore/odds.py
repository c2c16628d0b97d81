"""How sure the search is of each choice, from the readings that it gave up.

The *regret* of a candidate is how many nats worse than the best text the best one through it is.
Say that "está" won, and "esta" was 3 behind when both had read the same next ten characters. Then
"esta" has a regret of 3, and weighs about e⁻³. The accent has the rest of the weight.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from charrnn.system.arrays import Array

# The model is surer than it has a right to be. Regrets are scaled by this in text that is damaged,
SURENESS = 0.9
TRUST = 0.7  # and by this in judging whether it is, since the model may not know such text.
FARTHEST = 14.0  # nats. A candidate that is further behind is not remembered.


class Candidates(NamedTuple):
    """The ways in which the rows could have read one character. Those that were kept come first."""

    parents: Array  # the row before
    places: Array  # of the character, in the whole input
    shown: Array  # a number for the text that it gives, with any space
    kinds: Array  # (candidate, kind): whether it puts back something of that kind
    heirs: Array  # the row that it became, or that it gave way to. It is −1 if there was none.
    deficits: Array  # how far it was behind that row, or else behind the best


@np.errstate(under="ignore")
def odds_of(
    steps: Sequence[Candidates], endings: Sequence[Array], winners: Array
) -> tuple[Array, Array]:
    """Returns the `sure` and the `gains` of a `Reading`.

    `endings` has, after each step, the regret of each row that ends there, and else ∞.
    `winners` has the number of the text that the best reading gives for each character.
    """
    by_step, of_rows = [], endings[-1]
    for step, earlier in zip(reversed(steps), reversed([None, *endings[:-1]]), strict=True):
        by_step.append(step.deficits + np.where(step.heirs < 0, 0, of_rows[step.heirs]))
        if earlier is not None:
            of_rows = earlier.copy()
            np.minimum.at(of_rows, step.parents, by_step[-1])

    regrets = np.concatenate(by_step[::-1])
    places = np.concatenate([step.places for step in steps])

    def log_odds(is_for: Array, scale: float) -> Array:
        weights, least = np.exp(-scale * regrets), np.exp(-scale * FARTHEST)
        totals = [np.bincount(places, weights * side, len(winners)) for side in (is_for, ~is_for)]
        return np.log((totals[0] + least) / (totals[1] + least))

    agrees = np.concatenate([step.shown for step in steps]) == winners[places]
    gains = [log_odds(is_change, TRUST) for is_change in np.vstack([s.kinds for s in steps]).T]
    return 1 / (1 + np.exp(-log_odds(agrees, SURENESS))), np.stack(gains, axis=1)
