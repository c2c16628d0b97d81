"""The likeliest next characters, and the likeliest ways to finish a text, by beam search.

Say that the best two are wanted after "An", where "n" has a probability of 0.6 and "a" 0.3. The
search finds that "Ann" ends with 0.4 in all, and "Ana" with 0.25. It then drops "Anne", which has
0.1 so far: a text only loses probability as it grows, so one that is behind cannot catch up.
"""

import heapq
import unicodedata

import numpy as np

from charrnn.engine.backends.workers import single_threaded
from charrnn.files.decoding import JOINERS
from charrnn.predict.beam import Beam
from charrnn.predict.predictor import Predictor
from charrnn.predict.prompt import Prompt
from charrnn.predict.sampler import PLAIN, log_sum, probabilities
from charrnn.system.limits import require_memory

WIDTH = 256  # texts in the beam, unless more are wanted
MOST_ROWS = 16_384  # Each text takes a row for each label, so many labels narrow the beam.
ROW_BYTES = 48  # for each symbol of the vocabulary


@single_threaded()
def next_characters(predictor: Predictor, text: str, label: str | None) -> dict[str, float]:
    """Returns the probability of each character after `text`, likeliest first."""
    with predictor.start(len(text), 1):
        prefix = predictor.read(text, predictor.tokenizer.label_id(label))
        p = np.exp(prefix.log_posterior) @ probabilities(predictor.logits_after(prefix))
    pairs = zip(predictor.tokenizer.vocabulary.characters, p[1:].tolist(), strict=True)
    return dict(sorted(pairs, key=lambda pair: -pair[1]))


def completions(prompt: Prompt, top: int) -> dict[str, float]:
    """Returns up to `top` texts, likeliest first. With no stop, a text ends with its word.

    Each has the probability, given the prefix, of its new characters and then of its ending.
    """
    with prompt.predictor.start_writing(len(prompt.prefix), 1):
        best = _search(prompt, top)
    return {prompt.prefix + text: float(np.exp(log_p)) for log_p, text in best}


def _search(prompt: Prompt, top: int) -> list[tuple[float, str]]:
    beam = Beam.start(prompt, lambda logits, _: PLAIN.log_probabilities(logits))
    labels, vocab = beam.next.shape
    width = max(2 * top, min(WIDTH, MOST_ROWS // labels))
    row_bytes = ROW_BYTES * vocab + 2 * sum(part.nbytes for part in beam.state) / labels
    log_p = prompt.start.log_posterior[None]  # (text, label): of the two together
    ends_word = ~np.array([False, *map(is_in_word, prompt.vocabulary.characters)])
    own_prefix = prompt.own_prefix
    has_begun = own_prefix and (prompt.stops or is_in_word(own_prefix[-1]))
    best = list[tuple[float, str]]()
    while True:
        # 1. Divide each text's probability between ending here and going on.
        going_on = beam.going_on()
        if prompt.stops:
            ending = beam.stopping(np.arange(len(beam.texts)))
        else:
            ending = log_sum(beam.next[:, ends_word], axis=1)
            going_on[:, ends_word] = -np.inf

        # 2. Keep the best of the texts that have ended so far.
        if beam.step or has_begun:
            ended = log_sum(log_p + ending.reshape(log_p.shape), axis=1).tolist()
            found = zip(ended, beam.texts[::labels], strict=True)
            best = heapq.nlargest(top, best + [pair for pair in found if pair[0] > -np.inf])

        # 3. Grow the likeliest texts that are still ahead of the last of those.
        children = log_p[:, :, None] + going_on.reshape(-1, labels, vocab)
        totals = log_sum(children, axis=1).ravel()
        ahead = np.flatnonzero(totals > (best[-1][0] if len(best) == top else -np.inf))
        if not len(ahead):
            return best
        parents, ids = np.divmod(ahead[np.argsort(-totals[ahead], kind="stable")[:width]], vocab)
        require_memory(len(ids) * labels * row_bytes, "This search", "Use a smaller --top.")
        log_p = children[parents, :, ids]
        rows = parents[:, None] * labels + np.arange(labels)
        beam = beam.grown(rows.ravel(), ids.repeat(labels))


def is_in_word(character: str) -> bool:
    """A word is made of letters, their marks and joiners, and digits."""
    return unicodedata.category(character)[0] in "LMN" or character in JOINERS
