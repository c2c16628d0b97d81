"""The answers of `classify`."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from charrnn.system.arrays import Array


class Predictions(NamedTuple):
    """The answers for a group of texts. That for an empty text is NaN."""

    texts: Sequence[str | None]  # as they were given. A table's header has None.
    names: Sequence[str]  # the labels that were chosen among
    probabilities: Array  # (text, label)
    is_unsure: Array  # (text,)

    def or_else(self, prior: Array) -> Array:
        """The probabilities, with these for each empty text."""
        return np.where(np.isnan(self.probabilities), prior, self.probabilities)

    def _order(self, top: int | None) -> Array:
        """(text, top): the likeliest labels first. Finding only the best needs no sort."""
        p = self.probabilities
        return p.argmax(axis=1)[:, None] if top == 1 else np.argsort(-p, kind="stable")[:, :top]

    def ranked(self, top: int) -> list[tuple[list[Any], list[Any]]]:
        """The best label of each text and its probability, then the second best, and so on."""
        p, is_empty = self.probabilities, np.isnan(self.probabilities[:, :1])
        order = self._order(top)
        shares = np.where(is_empty, None, np.take_along_axis(p, order, 1))  # type: ignore[call-overload]
        labels = np.array(self.names, object)[order]
        labels[is_empty[:, 0]] = None
        labels[self.is_unsure, 0] = None
        return list(zip(labels.T.tolist(), shares.T.tolist(), strict=True))

    def to_json(self, top: int | None = None) -> list[dict[str, Any]]:
        """Returns the objects of `classify --json`. A header is left out."""
        order = self._order(top)
        names = np.array(self.names, object)[order].ravel().tolist()
        shares = np.take_along_axis(self.probabilities, order, 1).ravel().tolist()
        pairs = zip(names, shares, strict=True)  # Flat lists spare the garbage collector.
        by_label = [dict(islice(pairs, order.shape[1])) for _ in self.texts]
        [(labels, best)] = self.ranked(1)
        return [
            {"text": text, "label": label, "probability": p, "probabilities": p and every}
            for text, label, p, every in zip(self.texts, labels, best, by_label, strict=True)
            if text is not None
        ]
