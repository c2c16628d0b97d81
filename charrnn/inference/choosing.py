"""From logits to the next character."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from charrnn.arrays import Array
from charrnn.errors import UsageError
from charrnn.text.vocabulary import UNKNOWN

HOTTEST = 1e30  # Every character is as likely as another long before this; float32 ends soon after.


@dataclass(frozen=True)
class Chooser:
    """Temperature comes first, then top-k, then top-p of what is left."""

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.temperature, Real) and 0 <= self.temperature < math.inf):
            raise UsageError(f"--temperature must be 0 or more, not {self.temperature!r}.")
        if self.top_k is not None and self.top_k < 1:
            raise UsageError(f"--top-k must be 1 or more, not {self.top_k}.")
        if self.top_p is not None and not (isinstance(self.top_p, Real) and 0 < self.top_p <= 1):
            raise UsageError(f"--top-p must be above 0 and at most 1, not {self.top_p!r}.")

    @property
    def truncates(self) -> bool:
        return self.temperature > 0 and (self.top_k is not None or self.top_p is not None)

    def noise(self, random: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Gumbel noise (..., vocab). The highest of logits + noise is a draw from their softmax.

        Unlike a search of the running total, that needs nothing of the model's but an addition.
        """
        noise: Array = random.random(shape, np.float32)
        with np.errstate(divide="ignore", under="ignore"):
            np.log(-np.log(noise), out=noise)
            noise = np.minimum(noise, 100) * -min(self.temperature, HOTTEST)
        noise[..., UNKNOWN] = -np.inf
        return noise

    def choose(self, logits: Array, noise: Array) -> Array:
        """An id for each row, from among those that top-k and top-p leave."""
        odds = probabilities(logits, self.temperature)
        likeliest = np.argsort(-odds, axis=1, kind="stable")[:, : self.top_k]
        rows = np.arange(len(logits))
        scores = (logits + noise)[rows[:, None], likeliest]
        if self.top_p is not None:
            through = odds[rows[:, None], likeliest].cumsum(axis=1)
            scores[:, 1:][through[:, :-1] >= self.top_p * through[:, -1:]] = -np.inf
        return likeliest[rows, scores.argmax(axis=1)]


def probabilities(logits: Array, temperature: float = 1.0) -> Array:
    """(rows, vocab) in float64, with no chance left for the unknown symbol."""
    scores = logits.astype(np.float64)
    scores[:, UNKNOWN] = -np.inf
    scores -= scores.max(axis=1, keepdims=True)
    with np.errstate(over="ignore", under="ignore"):
        odds = np.exp(scores / temperature)
    return odds / odds.sum(axis=1, keepdims=True)
