"""The answers of `classify`, and a store of them for texts that come again."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from charrnn.system.arrays import Array

KEPT_PROBABILITIES, KEPT_CHARACTERS = 4_000_000, 20_000_000  # the most in the store


class Predictions(NamedTuple):
    """The answers for a group of texts. That for an empty text is NaN."""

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

    def to_json(self, texts: Sequence[str | None], top: int | None = None) -> list[dict[str, Any]]:
        """A header, whose text is None, is left out."""
        order = self._order(top)
        names = np.array(self.names, object)[order].ravel().tolist()
        shares = np.take_along_axis(self.probabilities, order, 1).ravel().tolist()
        pairs = zip(names, shares, strict=True)  # Flat lists spare the garbage collector.
        by_label = [dict(islice(pairs, order.shape[1])) for _ in texts]
        return [
            {"text": text, "label": label, "probability": p, "probabilities": p and every}
            for text, label, p, every in zip(texts, *self.ranked(1)[0], by_label, strict=True)
            if text is not None
        ]


class Answers:
    """The answers so far, so that a text that comes again is not computed again."""

    def __init__(self, names: Sequence[str], most: int) -> None:
        self.most = most
        self._all = Predictions(names, np.empty((most, len(names))), np.zeros(most, bool))
        self._all.probabilities[0] = np.nan
        self._forget()

    def _forget(self) -> None:
        self._rows, self._characters = {"": 0}, 0

    def for_all(
        self, texts: list[str], compute: Callable[[list[str]], tuple[Array, Array | bool]]
    ) -> Predictions:
        if len(self._rows) + len(texts) > self.most or self._characters > KEPT_CHARACTERS:
            self._forget()
        (names, probabilities, is_unsure), rows = self._all, self._rows
        if new := [text for text in dict.fromkeys(texts) if text not in rows]:
            free = slice(len(rows), len(rows) + len(new))
            probabilities[free], is_unsure[free] = compute(new)
            rows.update(zip(new, range(free.start, free.stop), strict=True))
            self._characters += sum(map(len, new))
        found = np.array([rows[text] for text in texts], np.intp)
        return Predictions(names, probabilities[found], is_unsure[found])
