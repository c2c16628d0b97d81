"""The few labels that are worth reading a text under. The bag of n-grams finds them quickly."""

from collections.abc import Sequence

import numpy as np

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.predict.bag_features import Features
from charrnn.predict.bag_logits import bag_output
from charrnn.system.arrays import Array

SHORTLIST = 5  # labels


def shortlist_size(saved: Checkpoint) -> int:
    labels = len(saved.tokenizer.prior)
    return min(labels, SHORTLIST) if saved.bag else labels


def shortlist(saved: Checkpoint, texts: Sequence[str]) -> Array:
    """Label ids (text, place), the likeliest first. A model with no bag lists all its labels."""
    if not (saved.bag and texts):
        ids = np.argsort(-saved.tokenizer.prior, kind="stable")[: shortlist_size(saved)]
        return np.tile(ids, (len(texts), 1))
    logits = bag_output(Features.in_bag(saved.bag), saved.bag.W, texts).logits
    return np.argsort(-logits, kind="stable")[:, :SHORTLIST]
