"""A text's vector, times the bag's weights, gives a logit for each label."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from charrnn.checkpoint.bag import ORDER
from charrnn.predict.bag_features import BLOCK, Features, Vectors, blocks
from charrnn.system.arrays import Array

GATHERED = 2_000_000  # A block's characters times the labels. It bounds the copies of W's rows.
KNOWN_POWER, LENGTH_POWER = 3, 0.25
LEAST_HEIGHT = 0.01  # With only one label, there is no height, and the corrections alone decide.


class BagOutput(NamedTuple):
    logits: Array  # (text, label)
    known: Array  # (text,): the fraction of its n-grams that the bag has
    lengths: Array  # (text,)

    @classmethod
    def of(cls, counts: Vectors, importance: Array, W: Array) -> Self:
        """An n-gram of no importance is not known."""
        # The empty n-gram comes at each of the n places of a spelled text. Of the others, known or
        # not, it has n of one character, n − 1 of two, and so on.
        n = counts.values[counts.starts].astype(int)
        possible = sum(n - shorter for shorter in range(ORDER))
        known = counts.sums(np.where(importance[counts.ngram_ids] > 0, counts.values, 0)) / possible
        lengths = n - 3  # without START and the two spaces
        return cls(counts.weighted(importance).product(W), known, lengths)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def evened(self, label_counts: Array) -> Self:
        """The logits as they would be if all labels were equally common."""
        return self._replace(logits=self.logits - np.log(label_counts))

    def familiarity(self, labels: Array | slice = slice(None)) -> Array:
        """How like the best of `labels` each text is. It is low for one about something else.

        It is the height of that logit above the mean of all, with two corrections. A text of
        another kind has few known n-grams. And a longer text has higher logits, whatever it says.
        """
        height = LEAST_HEIGHT + self.logits[:, labels].max(axis=1) - self.logits.mean(axis=1)
        return height * self.known**KNOWN_POWER / self.lengths**LENGTH_POWER


def bag_output(features: Features, W: Array, texts: Sequence[str]) -> BagOutput:
    """Compute it a block at a time. There must be at least one text, and none may be empty."""
    parts = blocks(texts, min(BLOCK, GATHERED // W.shape[1]))
    counts = (features.counts(texts[part]) for part in parts)
    return BagOutput.joined([BagOutput.of(own, features.importance, W) for own in counts])
