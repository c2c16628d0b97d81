"""How well predicted labels agree with the true ones, counted in constant memory."""

from collections import Counter
from typing import Any

import numpy as np

from charrnn.engine.network.config import MAX_LABELS
from charrnn.files.reading import LABEL_FLAGS, Reader
from charrnn.files.sources import shown_name
from charrnn.jobs.classify.classify import Labeller, classify_files
from charrnn.predict.learned import LearnedText
from charrnn.system.errors import TextError, UsageError
from charrnn.system.words import first_few

BINS = 10
CONFUSIONS = 10


def evaluate(labeller: Labeller, paths: list[str], reader: Reader) -> dict[str, Any]:
    """Classify rows that have their true labels. Returns the keys of `classify --json`."""
    if not reader.is_labelled:
        raise UsageError(f"Measuring needs the true labels: {LABEL_FLAGS}.")
    pairs = Counter[tuple[str, str | None]]()  # (true, predicted), which is None if unsure
    counts, chosen = Counter[str](), Counter[str | None]()  # the two halves of those
    excess = np.zeros(BINS)  # claimed probability less right answers, by that probability
    predictor = labeller.predictor
    learned = LearnedText.of(predictor.saved, reader.files(paths), by_bag=bool(predictor.saved.bag))
    for rows, predictions in classify_files(labeller, paths, reader):
        learned.add(predictor.options.examples([row.text or "" for row in rows]))
        [(labels, probabilities)] = predictions.ranked(1)
        for row, label, probability in zip(rows, labels, probabilities, strict=True):
            if not probability:  # It has no text.
                continue
            counts[row.label] += 1
            if row.label:
                pairs[row.label, label] += 1
                chosen[label] += 1
            if row.label and label:
                outcome = 1 if label == row.label else 0
                excess[min(int(probability * BINS), BINS - 1)] += probability - outcome
        if len(counts.keys() - {""}) > MAX_LABELS:
            raise TextError(
                f"The true labels look wrong: there are over {MAX_LABELS:,} different ones. "
                "Check that the column holds categories, not ids or texts."
            )

    if not pairs:
        raise TextError(f"No row of {', '.join(map(shown_name, paths))} has a text and a label.")
    learned.warn(predictor.saved, reader.note)
    if unlabelled := counts.pop("", 0):
        reader.note(f"Skipped {unlabelled:,} row(s) with no label.")
    if new := sorted(counts.keys() - predictor.tokenizer.labels.keys()):
        reader.note(
            f"Warning: the model has no label {first_few(new, 10)}, so those rows count as wrong."
        )
    # Precision and F1 also cover a label that was chosen and is never true, as in scikit-learn.
    right = {name: pairs[name, name] for name in sorted({*counts, *filter(None, chosen)})}
    recall = {name: right[name] / counts[name] for name in sorted(counts)}
    f1 = {name: 2 * right[name] / (counts[name] + chosen[name]) for name in right}
    wrong = Counter({pair: n for pair, n in pairs.items() if pair[1] not in (pair[0], None)})
    return {
        "examples": pairs.total(),
        "accuracy": sum(right.values()) / pairs.total(),
        "macro_recall": sum(recall.values()) / len(recall),
        "macro_f1": sum(f1.values()) / len(f1),
        "calibration_error": float(np.abs(excess).sum() / max(1, pairs.total() - chosen[None])),
        "unsure": chosen[None] / pairs.total(),
        "precision": {name: right[name] / max(1, chosen[name]) for name in right},
        "recall": recall,
        "f1": f1,
        "counts": dict(sorted(counts.items())),
        "confusions": [
            {"label": true, "predicted_label": predicted, "count": count}
            for (true, predicted), count in wrong.most_common(CONFUSIONS)
        ],
    }
