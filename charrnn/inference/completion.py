"""The likeliest ways to finish an example or a word, by beam search."""

import heapq
import unicodedata

import numpy as np

from charrnn.inference.beam import Beam
from charrnn.inference.continuation import Continuation
from charrnn.inference.sampler import Sampler, log_sum
from charrnn.system.limits import require_memory
from charrnn.text.decoding import JOINERS

WIDTH = 256  # texts in the beam, unless more are wanted
MOST_ROWS = 16_384  # Each text takes a row for each label, so many labels narrow the beam.
ROW_BYTES = 48  # for each symbol of the vocabulary


def completions(c: Continuation, top: int) -> dict[str, float]:
    """Up to `top` texts, likeliest first. With no stop, the text ends where its word does.

    Each has the probability, given the prefix, of its new characters and then of its ending.
    """
    labels, vocab = len(c.prior), len(c.vocabulary)
    width = max(2 * top, min(WIDTH, MOST_ROWS // labels))
    row_bytes = ROW_BYTES * vocab + 2 * c.states.nbytes / labels
    # Given the prefix, some labels are likelier than they were.
    weights = np.log(c.prior) - c.nats
    weights = (weights - log_sum(weights))[None]  # (text, label)
    in_word = np.array([False, *map(is_in_word, c.vocabulary.characters)])
    beam = Beam.start(c, Sampler(1, None, None, 0).log_probabilities)
    has_begun = bool(c.opening) and bool(c.stops or is_in_word(c.opening[-1]))
    best = list[tuple[float, str]]()
    while True:
        going_on = beam.going_on()
        if c.stops:
            ending = beam.stopping(np.arange(len(beam.texts)))
        else:
            ending, going_on[:, ~in_word] = log_sum(beam.next[:, ~in_word], axis=1), -np.inf
        if beam.step or has_begun:
            ended = log_sum(weights + ending.reshape(weights.shape), axis=1).tolist()
            found = zip(ended, beam.texts[::labels], strict=True)
            best = heapq.nlargest(top, best + [pair for pair in found if pair[0] > -np.inf])

        children = weights[:, :, None] + going_on.reshape(-1, labels, vocab)
        totals = log_sum(children, axis=1).ravel()
        # A text only loses probability as it grows, so one that is behind cannot catch up.
        ahead = (totals > (best[-1][0] if len(best) == top else -np.inf)).nonzero()[0]
        if not len(ahead):
            return {c.prefix + text: float(np.exp(score)) for score, text in best}
        parents, ids = np.divmod(ahead[np.argsort(-totals[ahead], kind="stable")[:width]], vocab)
        require_memory(len(ids) * labels * row_bytes, "This search", "Use a smaller --top.")
        weights = children[parents, :, ids]
        rows = parents[:, None] * labels + np.arange(labels)
        beam = beam.grown(rows.ravel(), ids.repeat(labels))


def is_in_word(character: str) -> bool:
    """Letters, their marks and joiners, and digits."""
    return unicodedata.category(character)[0] in "LMN" or character in JOINERS
