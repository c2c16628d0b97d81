"""A text's vector, times the bag's weights, gives a logit for each label."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from charrnn.predict.bag_features import BLOCK, Features, blocks
from charrnn.system.arrays import Array

GATHERED = 2_000_000  # A block's characters times the labels. It bounds the copies of W's rows.
KNOWN_POWER, LENGTH_POWER = 3, 0.25
LEAST_HEIGHT = 0.01  # With only one label, there is no height, and the corrections alone decide.


class BagOutput(NamedTuple):
    logits: Array  # (text, label)
    known: Array  # (text,): the fraction of its n-grams that the bag has
    lengths: Array  # (text,)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def familiarity(self, labels: Array | slice = slice(None)) -> Array:
        """How like the best of `labels` each text is. It is low for one about something else.

        It is the height of that logit above the mean of all, with two corrections. A text of
        another kind has few known n-grams. And a longer text has higher logits, whatever it says.
        """
        height = LEAST_HEIGHT + self.logits[:, labels].max(axis=1) - self.logits.mean(axis=1)
        return height * self.known**KNOWN_POWER / self.lengths**LENGTH_POWER


def bag_output(features: Features, W: Array, texts: Sequence[str]) -> BagOutput:
    """Compute it a block at a time. There must be at least one text, and none may be empty."""
    parts = []
    for block in blocks(texts, min(BLOCK, GATHERED // W.shape[1])):
        vectors = features.vectors(texts[block])
        parts.append(BagOutput(vectors.product(W), vectors.known, vectors.lengths))
    return BagOutput.joined(parts)
