"""The answers of `classify`."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from charrnn.jobs.classify.explaining import Reason
from charrnn.system.arrays import Array

BECAUSE = "predicted_because"


class Predictions(NamedTuple):
    """The answers for a group of texts. That for an empty text is NaN."""

    texts: Sequence[str | None]  # as they were given. A table's header has None.
    names: Sequence[str]  # the labels that were chosen among
    probabilities: Array  # (text, label)
    is_unsure: Array  # (text,)
    reasons: Sequence[list[Reason]] | None = None  # for each text, with --explain

    @property
    def is_unlabelled(self) -> Array:
        return self.is_unsure | np.isnan(self.probabilities[:, 0])

    def or_else(self, prior: Array) -> Array:
        """The probabilities, with these for each empty text."""
        return np.where(np.isnan(self.probabilities), prior, self.probabilities)

    def order(self, top: int | None) -> Array:
        """(text, top): the likeliest labels first. Finding only the best needs no sort."""
        p = self.probabilities
        return p.argmax(axis=1)[:, None] if top == 1 else np.argsort(-p, kind="stable")[:, :top]

    def ranked(self, top: int) -> list[tuple[list[Any], list[Any]]]:
        """The best label of each text and its probability, then the second best, and so on."""
        p, is_empty = self.probabilities, np.isnan(self.probabilities[:, :1])
        order = self.order(top)
        shares = np.where(is_empty, None, np.take_along_axis(p, order, 1))  # type: ignore[call-overload]
        labels = np.array(self.names, object)[order]
        labels[self.is_unlabelled] = None
        return list(zip(labels.T.tolist(), shares.T.tolist(), strict=True))

    def to_json(self, top: int | None = None) -> list[dict[str, Any]]:
        """Returns the objects of `classify --json`. A header is left out."""
        order = self.order(top)
        names = np.array(self.names, object)[order].ravel().tolist()
        shares = np.take_along_axis(self.probabilities, order, 1).ravel().tolist()
        pairs = zip(names, shares, strict=True)  # Flat lists spare the garbage collector.
        by_label = [dict(islice(pairs, order.shape[1])) for _ in self.texts]
        [(labels, best)] = self.ranked(1)
        documents = [
            {"text": text, "label": label, "probability": p, "probabilities": p and every}
            for text, label, p, every in zip(self.texts, labels, best, by_label, strict=True)
        ]
        for document, own in zip(documents, self.reasons or (), strict=False):
            document[BECAUSE] = own
        return [document for document in documents if document["text"] is not None]
