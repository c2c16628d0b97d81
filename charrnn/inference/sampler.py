"""From logits to the next character."""

import numpy as np

from charrnn.system.arrays import Array
from charrnn.text.vocabulary import UNKNOWN

HOTTEST = 1e30  # Every character is as likely as another long before this; float32 ends soon after.


class Sampler:
    """Temperature comes first, then top-k, then top-p of what is left."""

    def __init__(
        self, temperature: float, top_k: int | None, top_p: float | None, seed: int
    ) -> None:
        self.temperature, self.top_k, self.top_p = temperature, top_k, top_p
        self.is_greedy = temperature == 0 or top_k == 1
        self.truncates = temperature > 0 and (top_k is not None or top_p is not None)
        self._random = np.random.default_rng(seed)

    def draw_labels(self, prior: Array, rows: int) -> Array:
        """Places in `prior`. With only one, no random number is used up."""
        if len(prior) == 1:
            return np.zeros(rows, np.intp)
        return self._random.choice(len(prior), rows, p=prior)

    def noise(self, shape: tuple[int, ...]) -> Array:
        """Gumbel noise (..., vocab). The highest of logits + noise is a draw from their softmax.

        So the noise can be drawn ahead, and the decoder needs only an addition and an argmax.
        """
        noise: Array = self._random.random(shape, np.float32)
        with np.errstate(divide="ignore", under="ignore"):
            np.log(-np.log(noise), out=noise)
            noise = np.minimum(noise, 100) * -min(self.temperature, HOTTEST)
        noise[..., UNKNOWN] = -np.inf
        return noise

    def draw_truncated(self, logits: Array, noise: Array) -> Array:
        """An id for each row, from among those that top-k and top-p leave."""
        p = probabilities(logits, self.temperature)
        likeliest = np.argsort(-p, axis=1, kind="stable")[:, : self.top_k]
        rows = np.arange(len(logits))
        scores = (logits + noise)[rows[:, None], likeliest]
        if self.top_p is not None:
            through = p[rows[:, None], likeliest].cumsum(axis=1)
            scores[:, 1:][through[:, :-1] >= self.top_p * through[:, -1:]] = -np.inf
        return likeliest[rows, scores.argmax(axis=1)]


def probabilities(logits: Array, temperature: float = 1.0) -> Array:
    """(rows, vocab) in float64, with a probability of 0 for the unknown symbol."""
    scores = logits.astype(np.float64)
    scores[:, UNKNOWN] = -np.inf
    scores -= scores.max(axis=1, keepdims=True)
    with np.errstate(over="ignore", under="ignore"):
        p = np.exp(scores / temperature)
    return p / p.sum(axis=1, keepdims=True)
