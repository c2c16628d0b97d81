"""What each change must be worth, given how damaged the text around it is seen to be.

A wrong change costs a reader more than a missed one, since they have to find it. So a first search
only *proposes* changes. Those, and the signs that have survived, show the rate of each kind of
damage. Where one accent in ten was lost, a change must make the text ten times likelier. Where none
was, there is no change.
"""

import re
from typing import NamedTuple

import numpy as np

from charrnn.jobs.restore.damage import KINDS, SMALL, SPACE, Damage
from charrnn.jobs.restore.kept import Kept
from charrnn.jobs.restore.odds import TRUST
from charrnn.jobs.restore.rates import NONE_OR_ALL, SOME_OR_ALL, RateFinder
from charrnn.jobs.restore.signs import Letters, signs_of
from charrnn.system.arrays import Array

# The least rate at which the model may change what it often gets wrong
RISKY_RATE = 0.25
SPACELESS = 0.2  # Where more of the spaces are lost, tokens are not judged.
ANY_TOKEN = 0.006  # counts as so much of a survivor, since damage would show sooner or later
# The nats that it costs for the rate to change, before a token
NEW_ROW, NEW_LINE, NEW_SENTENCE, NEW_WORD = 3.0, 5.0, 8.0, 12.0


class Judgement(NamedTuple):
    """Both are (character, kind)."""

    rates: Array  # the share that was lost around there
    costs: Array  # in nats, of a change


class Caution:
    """It follows one file, which may come in pieces."""

    def __init__(self, damage: Damage) -> None:
        self._kinds = damage.kinds
        self._finders = {k: RateFinder(NONE_OR_ALL if k == SMALL else SOME_OR_ALL) for k in KINDS}

    def judge(self, text: str, gains: Array, kept: Kept, tokens: Array, rows: Array) -> Judgement:
        """`gains` (character, kind) are those of the proposals.

        `tokens` are not language, and join `kept` unless their spaces are lost. `rows` are the
        spans of any separate examples.
        """
        letters, (starts, switch_costs) = Letters(text, rows[:, 0]), _token_starts(text, rows)
        rates, costs = np.zeros(gains.shape), np.full(gains.shape, np.inf)
        for kind in sorted(self._kinds, reverse=True):  # The spaces come first.
            signs = signs_of(kind, letters, gains[:, kind], tokens, kept.characters)
            signs.survivors[starts] += ANY_TOKEN
            own = rates[:, kind]
            own[:] = self._finders[kind].rates(signs, starts, switch_costs)
            if kind == SPACE:
                kept.add(tokens[own[tokens[:, 0]] <= SPACELESS].tolist())
            if kind == SMALL:  # A row is too short to show it in any other way.
                for start, end in rows.tolist():
                    own[start:end] = text[start:end].isupper() or own[start:end]
            is_possible = own > np.where(signs.is_risky, RISKY_RATE, 0)
            costs[is_possible, kind] = -np.log(own[is_possible]) / TRUST
        costs[kept.characters, :SPACE] = costs[kept.joints, SPACE] = np.inf
        return Judgement(rates, costs)


def _token_starts(text: str, rows: Array) -> tuple[Array, Array]:
    """Where each token starts, with the white space before it, and what a new rate costs there."""
    new_line = NEW_ROW if len(rows) else NEW_LINE
    starts, costs = [0], [new_line]
    for found in re.finditer(r"(?<=\S)\s+(?=\S)", text):
        in_a_line = NEW_SENTENCE if text[found.start() - 1] in ".!?" else NEW_WORD
        starts.append(found.start())
        costs.append(new_line if "\n" in found[0] else in_a_line)
    return np.array(starts), np.array(costs)
