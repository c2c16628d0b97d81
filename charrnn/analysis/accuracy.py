"""How well predicted labels agree with the true ones, counted in constant memory."""

import itertools
from collections import Counter
from typing import Any

import numpy as np

from charrnn.inference.classifying import Classifier
from charrnn.system.errors import TextError, UsageError
from charrnn.system.words import first_few
from charrnn.text.reading import Reader
from charrnn.text.sources import shown_name
from charrnn.text.tokenizer import MAX_LABELS

BINS = 10
CONFUSIONS = 10


def measure(classifier: Classifier, paths: list[str], reader: Reader) -> dict[str, Any]:
    """The keys of `classify --json` for rows that have their true labels."""
    if not reader.is_labelled:
        raise UsageError("Measuring needs the true labels: --label-column or --label-by-file.")
    pairs, counts = Counter[tuple[str, str]](), Counter[str]()  # (true, predicted), and true alone
    excess = np.zeros(BINS)  # claimed probability less right answers, by that probability
    predictions = itertools.chain.from_iterable(classifier.files(paths, reader))
    for row, label, probability, *_ in predictions:
        if label and probability:
            counts[row.label] += 1
            if row.label:
                pairs[row.label, label] += 1
                excess[min(int(probability * BINS), BINS - 1)] += probability - (row.label == label)
        if len(counts) - ("" in counts) > MAX_LABELS:
            raise TextError(
                f"The true labels look wrong: there are over {MAX_LABELS:,} different ones. "
                "Check that the column holds categories, not ids or texts."
            )

    if not pairs:
        raise TextError(f"No row of {', '.join(map(shown_name, paths))} has a text and a label.")
    if unlabelled := counts.pop("", 0):
        reader.note(f"Skipped {unlabelled:,} row(s) with no label.")
    if new := sorted(counts.keys() - classifier.predictor.tokenizer.labels.keys()):
        reader.note(
            f"Warning: the model has no label {first_few(new, 10)}, so those rows count as wrong."
        )
    recall = {name: pairs[name, name] / count for name, count in sorted(counts.items())}
    wrong = Counter({pair: count for pair, count in pairs.items() if pair[0] != pair[1]})
    return {
        "examples": pairs.total(),
        "accuracy": 1 - wrong.total() / pairs.total(),
        "macro_recall": sum(recall.values()) / len(recall),
        "calibration_error": float(np.abs(excess).sum() / pairs.total()),
        "recall": recall,
        "counts": dict(sorted(counts.items())),
        "confusions": [
            {"label": true, "predicted_label": predicted, "count": count}
            for (true, predicted), count in wrong.most_common(CONFUSIONS)
        ],
    }
