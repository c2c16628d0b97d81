"""From logits to the next character."""

import numpy as np

from charrnn.backends.truncation import Truncation, kept
from charrnn.system.arrays import Array
from charrnn.text.vocabulary import UNKNOWN

HOTTEST = 1e30  # Every character is as likely as another long before this; float32 ends soon after.
COLDEST = 1e-6  # It stands for 0 where texts are weighed against each other.


class Sampler:
    """Temperature comes first, then top-k, then top-p of what is left."""

    def __init__(
        self, temperature: float = 1, top_k: int | None = None, top_p: float | None = None,
        seed: int = 0,
    ) -> None:  # fmt: skip
        self.temperature, self.top_k, self.top_p = temperature, top_k, top_p
        self.truncation = Truncation(float(temperature), min(top_k or 0, 2**31), float(top_p or 0))
        self.is_greedy = temperature == 0 or top_k == 1
        self.truncates = bool(top_k or top_p)
        self.random = np.random.default_rng(seed)

    @np.errstate(under="ignore")
    def draw_labels(self, log_posterior: Array, rows: int) -> Array:
        """Draw a place in `log_posterior` for each row. If it has only one, nothing is drawn."""
        if len(log_posterior) == 1:
            return np.zeros(rows, np.intp)
        return self.random.choice(len(log_posterior), rows, p=np.exp(log_posterior))

    def noise(self, shape: tuple[int, ...]) -> Array:
        """Gumbel noise (..., vocab). The highest of logits + noise is a draw from their softmax.

        So the noise can be drawn ahead, and the decoder needs only an addition and an argmax.
        """
        noise: Array = self.random.random(shape, np.float32)
        with np.errstate(divide="ignore", under="ignore"):
            np.log(-np.log(noise), out=noise)
            noise = np.minimum(noise, 100) * -min(self.temperature, HOTTEST)
        noise[..., UNKNOWN] = -np.inf
        return noise

    def log_probabilities(self, logits: Array, truncation_cost: float = np.inf) -> Array:
        """(rows, vocab) in float64. What top-k or top-p rules out loses `truncation_cost` nats."""
        scores = logits.astype(np.float64) / min(max(self.temperature, COLDEST), HOTTEST)
        scores[:, UNKNOWN] = -np.inf
        if self.truncates:
            is_kept = kept(scores, self.truncation._replace(temperature=1))
            scores -= np.where(is_kept, 0, truncation_cost)
        return scores - log_sum(scores, axis=1)[:, None]


def log_sum(x: Array, axis: int | None = None) -> Array:
    """ln Σ eˣ, which is −∞ for no terms."""
    top = x.max(axis, keepdims=True, initial=-1e300)
    with np.errstate(divide="ignore", under="ignore"):
        return np.log(np.exp(x - top).sum(axis)) + top.squeeze(axis)


def probabilities(logits: Array) -> Array:
    """(rows, vocab) in float64, with a probability of 0 for the unknown symbol."""
    scores = logits.astype(np.float64)
    scores[:, UNKNOWN] = -np.inf
    scores -= scores.max(axis=1, keepdims=True)
    with np.errstate(under="ignore"):
        p = np.exp(scores)
    return p / p.sum(axis=1, keepdims=True)
