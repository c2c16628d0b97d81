"""From logits to the next character."""

import math
from dataclasses import dataclass

import numpy as np

from charrnn.arrays import Array
from charrnn.errors import UsageError
from charrnn.text.vocabulary import UNKNOWN


@dataclass(frozen=True)
class Chooser:
    """Temperature comes first, then top-k, then top-p of what is left."""

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise UsageError(f"--temperature must be 0 or more, not {self.temperature}.")
        if self.top_k is not None and self.top_k < 1:
            raise UsageError(f"--top-k must be 1 or more, not {self.top_k}.")
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise UsageError(f"--top-p must be above 0 and at most 1, not {self.top_p}.")

    def probabilities(self, logits: Array) -> Array:
        """(rows, vocab) in float64, with no chance left for the unknown symbol."""
        scores = logits.astype(np.float64)
        scores[:, UNKNOWN] = -np.inf
        if self.temperature == 0:
            return (np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]).astype(np.float64)
        scores -= scores.max(axis=1, keepdims=True)
        with np.errstate(over="ignore"):
            odds = np.exp(scores / self.temperature)
        if self.top_k is not None or self.top_p is not None:
            order = np.argsort(-odds, axis=1, kind="stable")
            ranked = np.take_along_axis(odds, order, axis=1)
            if self.top_k is not None:
                ranked[:, self.top_k :] = 0
            if self.top_p is not None:
                through = ranked.cumsum(axis=1)
                ranked[through - ranked >= self.top_p * through[:, -1:]] = 0
            np.put_along_axis(odds, order, ranked, axis=1)
        return odds / odds.sum(axis=1, keepdims=True)

    def choose(self, logits: Array, uniform: Array) -> Array:
        """An id for each row, given a number from [0, 1) for each."""
        through = self.probabilities(logits).cumsum(axis=1)
        return (through > uniform[:, None] * through[:, -1:]).argmax(axis=1)
