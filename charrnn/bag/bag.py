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
TENSORS = ("bag.keys", "bag.W", "bag.held_out")


class Scores(NamedTuple):
    logits: Array  # (text, label)
    known: Array  # (text,): the share of its vector's squared length that known n-grams have

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def summary(self) -> "Summary":
        """Of two equal logits, the lower label counts as the better."""
        rows, first, others = np.arange(len(self.logits)), self.logits.argmax(1), self.logits.copy()
        others[rows, first] = -np.inf
        second, best = others.argmax(axis=1), self.logits[rows, first]
        lead = best - self.logits[rows, second]
        return Summary(best, self.known, lead, first, second)


class Summary(NamedTuple):
    """What matters in the scores of some texts. Each array has one value for each text."""

    best: Array  # the highest logit
    known: Array
    lead: Array  # of the highest logit over the next
    first: Array  # the labels of those two
    second: Array

    def pairs(self, texts: Array) -> Array:
        return np.column_stack([self.first, self.second])[texts].astype(np.intp)


def scores_of(features: Features, W: Array, texts: Sequence[str]) -> Scores:
    """There must be at least one text."""
    parts = []
    for block in blocks(texts, min(BLOCK, GATHERED // W.shape[1])):
        vectors = features.vectors(block)
        known = np.add.reduceat(vectors.values**2, vectors.starts[:-1]) - 1
        parts.append(Scores(vectors.times(W), known))
    return Scores.joined(parts)


class Bag(NamedTuple):
    features: Features
    W: Array  # (n-gram, label): a text's vector times this gives its logits
    # These examples were scored by weights that had not learned them. The run's own come first.
    held_out: Summary
    is_replayed: bool = False  # whether it learned some labels from examples that a model wrote

    def percentiles(self, texts: Summary) -> Array:
        """How many in 100 held-out examples fitted their best label no better than each text does.

        A text about something else has a low best logit, or few known n-grams. A fit is the product
        of those two ranks among the held-out examples, so that either alone can show it.
        """
        best, known = np.sort(self.held_out.best), np.sort(self.held_out.known)

        def fits(of: Summary) -> Array:
            return (best.searchsorted(of.best) + 0.5) * (known.searchsorted(of.known) + 0.5)

        usual = np.sort(fits(self.held_out))
        return 100 * usual.searchsorted(fits(texts), "right") / len(usual)

    def to_json(self) -> dict[str, Any]:
        return {"characters": self.features.alphabet.characters, "is_replayed": self.is_replayed}

    def to_tensors(self) -> dict[str, Array]:
        tensors = self.features.ngrams.to_tensor(), self.W, np.array(self.held_out)
        return dict(zip(TENSORS, tensors, strict=True))

    @classmethod
    def from_saved(cls, data: dict[str, Any], tensors: Mapping[str, Array], labels: int) -> Self:
        """Raises a ValueError or a TypeError, unless `to_json` and `to_tensors` gave these."""
        keys, W, held_out = (tensors[name] for name in TENSORS)
        if not (
            {x.ndim for x in (keys, W, held_out)} == {2}
            and (keys.shape, W.shape) == ((len(W), 3), (len(W), labels))
            and all(-1e12 < x.min() <= x.max() < 1e12 for x in (keys, W, held_out))
            and (keys[:, 2] <= keys[0, 2]).all()
            and np.isin(held_out[3:], range(labels)).all()
            and START in data["characters"]
        ):
            raise ValueError("its bag of n-grams holds an impossible value")
        alphabet = Vocabulary(data["characters"])
        features = Features(alphabet, Ngrams.from_tensor(keys, len(alphabet)))
        return cls(features, W, Summary(*held_out), bool(data["is_replayed"]))
