"""The likeliest ways to finish an example or a word, by beam search."""

import heapq
import unicodedata

import numpy as np

from charrnn.inference.beam import Beam
from charrnn.inference.continuation import Continuation
from charrnn.inference.predictor import rehearse_writing
from charrnn.inference.sampler import Sampler, log_sum
from charrnn.system.limits import require_memory
from charrnn.text.decoding import JOINERS

WIDTH = 256  # texts in the beam, unless more are wanted
MOST_ROWS = 16_384  # Each text takes a row for each label, so many labels narrow the beam.
ROW_BYTES = 48  # for each symbol of the vocabulary


def completions(continuation: Continuation, top: int) -> dict[str, float]:
    """Up to `top` texts, likeliest first. With no stop, the text ends where its word does.

    Each has the probability, given the prefix, of its new characters and then of its ending.
    """
    with continuation.predictor.start(len(continuation.prefix), 1, rehearse_writing):
        return {
            continuation.prefix + text: float(np.exp(p)) for p, text in _search(continuation, top)
        }


def _search(continuation: Continuation, top: int) -> list[tuple[float, str]]:
    labels, vocab = len(continuation.start.log_posterior), len(continuation.vocabulary)
    width = max(2 * top, min(WIDTH, MOST_ROWS // labels))
    row_bytes = ROW_BYTES * vocab + 2 * continuation.start.state.slabs.nbytes / labels
    weights = continuation.start.log_posterior[None]  # (text, label)
    in_word = np.array([False, *map(is_in_word, continuation.vocabulary.characters)])
    beam = Beam.start(continuation, Sampler(1, None, None, 0).log_probabilities)
    has_begun = bool(continuation.opening) and bool(
        continuation.stops or is_in_word(continuation.opening[-1])
    )
    best = list[tuple[float, str]]()
    while True:
        going_on = beam.going_on()
        if continuation.stops:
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
            return best
        parents, ids = np.divmod(ahead[np.argsort(-totals[ahead], kind="stable")[:width]], vocab)
        require_memory(len(ids) * labels * row_bytes, "This search", "Use a smaller --top.")
        weights = children[parents, :, ids]
        rows = parents[:, None] * labels + np.arange(labels)
        beam = beam.grown(rows.ravel(), ids.repeat(labels))


def is_in_word(character: str) -> bool:
    """Letters, their marks and joiners, and digits."""
    return unicodedata.category(character)[0] in "LMN" or character in JOINERS
