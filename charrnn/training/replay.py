"""Fine-tuning on a text that lacks some old labels. The model writes examples to stand for them."""

import math
from itertools import compress

import numpy as np

from charrnn.bag.bag import scores_of
from charrnn.bag.fitting import Labelled
from charrnn.inference.continuation import Continuation
from charrnn.inference.generation import plain_pieces, whole_samples
from charrnn.inference.predictor import DECODED_ROWS, Predictor
from charrnn.inference.sampler import Sampler
from charrnn.system.arrays import Array
from charrnn.system.words import first_few

COPIES = 3  # A written example says less than a real one. So it writes this many for each.
MOST, MOST_CHARACTERS = 100_000, 2_000_000


def with_replay(base: Predictor, real: Labelled, counts: Array) -> tuple[Labelled, Array] | None:
    """The real examples and the written ones, and how many of each label those stand for.

    `counts` says that of the real ones. None is written unless some label has under half as many as
    the model has learned.
    """
    names, bag = base.tokenizer.labels, base.saved.bag
    old = bag.counts if bag else np.array([*names.values()])
    if not (is_scarce := counts[: len(old)] < old / 2).any():
        return None
    scarce = first_few([*compress(names, is_scarce)], 5)
    base.note(
        f"Warning: this text has few or no examples of {scarce}. The model will write those labels "
        "worse. `classify` will find them less often, and its probabilities will be rough. "
        "To avoid that, train on the old text and the new together."
    )
    fraction, length = len(real.texts) / counts.sum(), np.mean([len(t) + 1 for t in real.texts])
    count = math.ceil(min(COPIES * fraction * old.sum(), MOST, MOST_CHARACTERS / length))
    with base.start_writing(count * length, DECODED_ROWS):
        pieces = plain_pieces(Continuation(base, "", None), Sampler(seed=0), count)
        samples = [sample for sample in whole_samples(pieces) if sample.strip()]
    texts = [sample.strip() for sample in samples]
    labels = np.array([base.tokenizer.label_id(sample.label) for sample in samples], np.intp)
    if bag and texts:  # It knows better than the network what belongs to each label.
        labels = scores_of(bag.features, bag.W, texts).logits.argmax(axis=1)
    written = Labelled(np.array(texts, object), labels).chosen(is_scarce[labels])

    copies = max(1, round(count / old.sum() / fraction))  # These keep the labels in proportion.
    repeated = real.chosen(np.tile(np.arange(len(real.texts)), copies))
    return repeated.and_then(written), counts + np.pad(old * is_scarce, (0, len(counts) - len(old)))
