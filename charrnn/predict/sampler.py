"""From logits to the next character."""

import numpy as np

from charrnn.engine.backends.truncation import DrawSettings, kept
from charrnn.engine.batch import UNKNOWN
from charrnn.system.arrays import Array

HOTTEST = 1e30  # Every character is as likely as another long before this; float32 ends soon after.
COLDEST = 1e-6  # It stands for 0 where texts are weighed against each other.


class Sampler:
    """Temperature comes first, then top-k, then top-p of what is left."""

    def __init__(
        self,
        temperature: float = 1,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int = 0,
    ) -> None:
        self.draw_settings = DrawSettings(
            float(temperature), min(top_k or 0, 2**31), float(top_p or 0)
        )
        self.is_greedy = temperature == 0 or top_k == 1
        self.temperature = 0.0 if self.is_greedy else float(temperature)
        self.random = np.random.default_rng(seed)

    @np.errstate(under="ignore")
    def draw_labels(self, log_posterior: Array, rows: int) -> Array:
        """Draw a place in `log_posterior` for each row. If it has only one, nothing is drawn."""
        if len(log_posterior) == 1:
            return np.zeros(rows, np.intp)
        return self.random.choice(len(log_posterior), rows, p=np.exp(log_posterior))

    def noise(self, shape: tuple[int, ...]) -> Array:
        """Returns Gumbel noise (..., vocab), times the temperature T.

        The highest of logits + noise is a draw from softmax(logits / T). So the noise can be drawn
        ahead, and the decoder needs only an addition and an argmax.
        """
        noise: Array = self.random.random(shape, np.float32)
        with np.errstate(divide="ignore", under="ignore"):
            np.log(-np.log(noise), out=noise)
            noise = np.minimum(noise, 100) * -min(self.draw_settings.temperature, HOTTEST)
        noise[..., UNKNOWN] = -np.inf
        return noise

    def log_probabilities(self, logits: Array, truncation_cost: float = np.inf) -> Array:
        """(rows, vocab) in float64. What top-k or top-p rules out loses `truncation_cost` nats."""
        temperature, top_k, top_p = self.draw_settings
        scores = logits.astype(np.float64) / min(max(temperature, COLDEST), HOTTEST)
        scores[:, UNKNOWN] = -np.inf
        if top_k or top_p:
            scores -= np.where(kept(scores, DrawSettings(1, top_k, top_p)), 0, truncation_cost)
        return scores - log_sum(scores, axis=1)[:, None]


PLAIN = Sampler()  # Its probabilities are the model's own.


def log_sum(x: Array, axis: int | None = None) -> Array:
    """ln Σ eˣ, which is −∞ for no terms."""
    top = x.max(axis, keepdims=True, initial=np.finfo(x.dtype).min)
    with np.errstate(divide="ignore", under="ignore"):
        return np.log(np.exp(x - top).sum(axis)) + top.squeeze(axis)


@np.errstate(under="ignore")
def probabilities(logits: Array) -> Array:
    """Returns (rows, vocab) in float64, with a probability of 0 for the unknown symbol."""
    return np.exp(PLAIN.log_probabilities(logits))
