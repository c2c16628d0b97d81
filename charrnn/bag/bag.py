"""A fitted bag of n-grams: its weights, and what held-out examples said about its scores."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from charrnn.bag.features import BLOCK, START, Features, blocks
from charrnn.ngrams.numbering import Ngrams
from charrnn.system.arrays import Array
from charrnn.text.vocabulary import Vocabulary

MAX_WEIGHTS = 32_000_000  # 128 MB. With many labels, this limits the number of n-grams.
GATHERED = 2_000_000  # A block's characters times the labels. It bounds the copies of W's rows.
TENSORS = ("bag.keys", "bag.importance", "bag.W", "bag.counts", "bag.held_out")

# A text's *fit* is the height of its best logit above their mean, with two corrections. A text of
# another kind has few known n-grams. And a longer text has higher logits, whatever it is about.
KNOWN_POWER, LENGTH_POWER = 3, 0.25
LEAST_HEIGHT = 0.01  # With only one label, there is no height, and the corrections alone decide.


class Summary(NamedTuple):
    """What matters in the scores of some texts. Each array has one value for each text."""

    fit: Array  # how well it fits its best label. It is low for a text about something else.
    lead: Array  # of the highest logit over the next
    first: Array  # the labels of those two
    second: Array

    def pairs(self, texts: Array) -> Array:
        return np.column_stack([self.first, self.second])[texts].astype(np.intp)


class Scores(NamedTuple):
    logits: Array  # (text, label)
    known: Array  # (text,), as in `Vectors`
    lengths: Array  # (text,)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def summary(self, labels: Array | slice = slice(None)) -> Summary:
        """Its labels are places among `labels`. Of two with one logit, the earlier leads."""
        rows, others = np.arange(len(self.logits)), self.logits[:, labels].copy()
        best = others[rows, first := others.argmax(axis=1)]
        others[rows, first] = -np.inf
        second = others.argmax(axis=1)
        lead = best - self.logits[:, labels][rows, second]
        height = LEAST_HEIGHT + best - self.logits.mean(axis=1)
        fit = height * self.known**KNOWN_POWER / self.lengths**LENGTH_POWER
        return Summary(fit, lead, first, second)


def scores_of(features: Features, W: Array, texts: Sequence[str]) -> Scores:
    """There must be at least one text, and none may be empty."""
    parts = []
    for block in blocks(texts, min(BLOCK, GATHERED // W.shape[1])):
        vectors = features.vectors(texts[block])
        parts.append(Scores(vectors.times(W), vectors.known, vectors.lengths))
    return Scores.joined(parts)


class Bag(NamedTuple):
    features: Features
    W: Array  # (n-gram, label): a text's vector times this gives its logits
    # These examples were scored by weights that had not learned them. The run's own come first.
    held_out: Summary
    counts: Array  # (label,): the examples of each. After fine-tuning, the network's differ.

    def to_json(self) -> dict[str, Any]:
        return {"characters": self.features.alphabet.characters}

    def to_tensors(self) -> dict[str, Array]:
        _, ngrams, importance = self.features
        tensors = ngrams.to_tensor(), importance, self.W, self.counts, np.array(self.held_out)
        return dict(zip(TENSORS, tensors, strict=True))

    @classmethod
    def from_saved(cls, data: dict[str, Any], tensors: Mapping[str, Array], labels: int) -> Self:
        """Raises a ValueError or a TypeError, unless `to_json` and `to_tensors` gave these."""
        keys, importance, W, counts, held_out = arrays = [tensors[name] for name in TENSORS]
        rows = len(keys)
        if not (
            [x.shape for x in arrays[:4]] == [(rows, 3), (rows,), (rows, labels), (labels,)]
            and counts.min() >= 1
            and held_out.ndim == 2
            and all(-1e12 < x.min() <= x.max() < 1e12 for x in arrays)
            and np.isin(held_out[2:], range(labels)).all()
            and START in data["characters"]
        ):
            raise ValueError("its bag of n-grams holds an impossible value")
        alphabet = Vocabulary(data["characters"])
        features = Features(alphabet, Ngrams.from_tensor(keys, len(alphabet)), importance)
        return cls(features, W, Summary(*held_out), counts)
