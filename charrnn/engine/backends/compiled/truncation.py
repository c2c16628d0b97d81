"""This is the compiled draw under top-k and top-p. It needs no sort.

Take the id with the highest score, and count the likelier ones. Most often they are few enough, and
it wins. If not, it is cut, and so is every id that is less likely. Then try again among the others.
"""

import math

from charrnn.engine.backends import truncation
from charrnn.engine.backends.compiled.kernels import body_of
from charrnn.engine.backends.truncation import DrawSettings
from charrnn.system.arrays import Array


def _likelier(logits: Array, p: Array, than: int) -> tuple[int, float]:
    """Returns how many ids are likelier than this one, and the sum of their p."""
    count, total, logit = 0, 0.0, logits[than]
    for other in range(len(logits)):
        is_likelier = (logits[other] > logit) | ((logits[other] == logit) & (other < than))
        count, total = count + is_likelier, total + (p[other] if is_likelier else 0.0)
    return count, total


def _sum_of_top(logits: Array, p: Array, top_k: int) -> float:
    """It looks for the id that has `top_k` likelier ones, between bounds that close in on it."""
    low, high = -math.inf, math.inf
    for one in range(len(logits) if top_k < len(logits) else 0):
        if low <= logits[one] <= high:
            count, total = _likelier(logits, p, one)
            if count == top_k:
                return total
            low, high = (float(logits[one]), high) if count > top_k else (low, float(logits[one]))
    total = 0.0
    for one in range(len(logits)):
        total += p[one]
    return total


@body_of(truncation.draw_truncated)
def _draw_truncated(
    logits: Array, limits: DrawSettings, p: Array, scores: Array, out: Array
) -> None:
    vocab = logits.shape[1]
    if logits.shape != scores.shape or len(out) != len(logits) or len(p) != vocab:
        raise ValueError("draw_truncated was given shapes that do not fit")
    top_k = limits.top_k or vocab
    for row in range(len(out)):
        x, row_scores, top, enough = logits[row], scores[row], -math.inf, math.inf
        for one in range(vocab):
            row_scores[one] += x[one]
            top = x[one] if x[one] > top else top
        if limits.top_p:
            for one in range(vocab):
                p[one] = math.exp((x[one] - top) / limits.temperature)
            enough = limits.top_p * _sum_of_top(x, p, top_k)

        cut, cut_logit = vocab, -math.inf  # the likeliest id that is known to be cut
        while True:
            best, most = 0, -math.inf
            for one in range(vocab):
                is_left = (x[one] > cut_logit) | ((x[one] == cut_logit) & (one < cut))
                if is_left & (row_scores[one] > most):
                    best, most = one, row_scores[one]
            count, total = _likelier(x, p, best)
            is_kept = count < top_k and not (count and limits.top_p and total >= enough)
            if is_kept or most == -math.inf:
                break
            cut, cut_logit = best, x[best]
        out[row] = best
