"""Fine-tuning on a text that lacks some old labels. The model writes examples to stand for them."""

import math
from itertools import compress

import numpy as np

from charrnn.backends.hardware import Hardware
from charrnn.bag.bag import scores_of
from charrnn.bag.fitting import Labelled
from charrnn.inference.continuation import Continuation
from charrnn.inference.generation import plain_pieces, whole_samples
from charrnn.inference.predictor import MAX_ROWS, Predictor, rehearse_writing
from charrnn.inference.sampler import Sampler
from charrnn.network.checkpoint import Checkpoint
from charrnn.system.errors import Note
from charrnn.system.words import first_few
from charrnn.text.corpus import Corpus

COPIES = 3  # It writes so many for each that it learned from. A real example counts as many times.
MOST, MOST_CHARACTERS = 30_000, 2_000_000


def replayed(base: Checkpoint, corpus: Corpus, fraction: float, note: Note) -> Labelled | None:
    """Examples for each label of which the corpus has under half as many as `base` has learned.

    They will stand beside this fraction of the corpus.
    """
    old, sides = base.tokenizer.labels, (corpus.labels, corpus.held_out.labels)
    counts = np.bincount(np.concatenate([x for x in sides if x is not None]), minlength=len(old))
    is_scarce = counts[: len(old)] < np.array([*old.values()]) / 2
    if not is_scarce.any():
        return None
    names = first_few([*compress(old, is_scarce)], 5)
    note(
        f"Warning: this text has few or no examples of {names}. The model will write those labels "
        "worse, and `classify` will find them less often. "
        "To keep them as they are, train on the old text and the new together."
    )
    predictor, length = Predictor(base, Hardware(), note), corpus.examples.lengths.mean()
    count = math.ceil(min(COPIES * fraction * sum(old.values()), MOST, MOST_CHARACTERS / length))
    with predictor.start(count * length, MAX_ROWS, rehearse_writing):
        pieces = plain_pieces(Continuation(predictor, "", None), Sampler(1.0, None, None, 0), count)
        samples = [sample for sample in whole_samples(pieces) if sample.strip()]
    texts = [sample.strip() for sample in samples]
    labels = np.array([base.tokenizer.label_id(sample.label) for sample in samples], np.intp)
    if base.bag and texts:  # It knows better than the network what belongs to each label.
        labels = scores_of(base.bag.features, base.bag.W, texts).logits.argmax(axis=1)
    return Labelled(np.array(texts, object), labels).chosen(is_scarce[labels])
