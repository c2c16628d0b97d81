"""The automaton that `pattern.py` makes of --match. It says which characters may come next."""

from typing import NamedTuple

import numpy as np

from charrnn.system.arrays import Array

DEAD, START = 0, 1
MAX_WORK = 3_000_000  # visits to nodes or states, which take about a second


class Automaton(NamedTuple):
    """It is deterministic. It is at START after the prefix, and stays at DEAD once it fails."""

    moves: Array  # (state, class): the next state
    classes: Array  # (vocab,): symbols that the expression cannot tell apart have one class
    distances: Array  # (state,): the fewest characters that complete a match, or ∞

    def after(self, states: Array) -> Array:
        """(rows, vocab): the state that each symbol leads to."""
        return self.moves[states][:, self.classes]

    def accepts(self, ids: Array) -> bool:
        state = START
        for kind in self.classes[ids].tolist():
            state = self.moves[state, kind]
        return self.distances[state] == 0

    def fewest_characters(self, least: int) -> float:
        """The length of the shortest match with at least `least` characters, or a lower bound."""
        states, steps = np.array([START]), min(least, MAX_WORK // self.moves.size)
        for _ in range(steps):
            states = np.unique(self.moves[states])
        return max(least, steps + self.distances[states].min())
