"""How well predicted labels agree with the true ones, counted in constant memory."""

from collections import Counter
from typing import Any

import numpy as np

from charrnn.system.errors import TextError
from charrnn.text.tokenizer import MAX_LABELS

BINS = 10
CONFUSIONS = 10


class Accuracy:
    def __init__(self) -> None:
        self._pairs: Counter[tuple[str, str]] = Counter()
        self.counts: Counter[str] = Counter()  # of each true label
        self._excess = np.zeros(BINS)  # claimed probability less right answers, by that probability

    def add(self, true: str, predicted: str, probability: float) -> None:
        self._pairs[true, predicted] += 1
        self.counts[true] += 1
        self._excess[min(int(probability * BINS), BINS - 1)] += probability - (true == predicted)
        if len(self.counts) > MAX_LABELS:
            raise TextError(
                f"The true labels look wrong: there are over {MAX_LABELS:,} different ones. "
                "Check that the column holds categories, not ids or texts."
            )

    def to_json(self) -> dict[str, Any]:
        total = self.counts.total()
        recall = {name: self._pairs[name, name] / n for name, n in sorted(self.counts.items())}
        wrong = Counter({pair: n for pair, n in self._pairs.items() if pair[0] != pair[1]})
        return {
            "examples": total,
            "accuracy": 1 - wrong.total() / total,
            "macro_recall": sum(recall.values()) / len(recall),
            "calibration_error": float(np.abs(self._excess).sum() / total),
            "recall": recall,
            "counts": dict(sorted(self.counts.items())),
            "confusions": [
                {"label": true, "predicted_label": predicted, "count": count}
                for (true, predicted), count in wrong.most_common(CONFUSIONS)
            ],
        }
