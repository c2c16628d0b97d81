"""The top layer's output after each text, as features for other programs."""

from collections.abc import Sequence

import numpy as np

from charrnn.backends.workers import single_threaded, split
from charrnn.inference.classifying import likeliest_labels
from charrnn.inference.predictor import POSITIONS, Predictor
from charrnn.inference.scoring import MAX_ROWS
from charrnn.network.loss import require_finite
from charrnn.system.arrays import Array
from charrnn.text.spans import Spans


@single_threaded()
def last_outputs(predictor: Predictor, texts: Sequence[str], label: str | None) -> Array:
    """(text, hidden). With no `label`, each text is read under the one that `classify` gives it."""
    tokenizer, options = predictor.tokenizer, predictor.options
    labels = likeliest_labels(predictor, texts, label)
    # A span does not read its last character, so any will do there.
    mark, as_read = options.boundary or "", options.example if options.boundary else options.apply
    ids = [tokenizer.vocabulary.encode(f"{mark}{as_read(text)} ") for text in texts]
    spans = Spans.of(ids, labels)
    outputs = np.zeros((len(texts), predictor.saved.weights.config.hidden), np.float32)
    by_length = np.argsort(spans.lengths, kind="stable")
    groups = [by_length[part] for part in split(len(texts), -(-len(texts) // MAX_ROWS))]
    workers = predictor.start(len(spans.ids), max(1, min(len(texts), MAX_ROWS)))

    def run(thread: int) -> None:
        for rows in filter(len, groups[thread :: workers.count]):
            network, own, steps = predictor.network, spans[rows], POSITIONS // len(rows)
            state = network.zero_state(len(rows), own.labels, longest := own.lengths[-1])
            for first in range(0, longest, steps):
                if workers.abandoned():
                    return
                inputs = own.batch(first, min(first + steps, longest)).inputs
                forward = network.forward(inputs, state, predictor.scratch[thread])
                is_last = first + np.arange(len(inputs))[:, None] == own.lengths - 1
                outputs[rows[is_last.nonzero()[1]]] = forward.outputs[-1][is_last.ravel()]
                state = forward.state

    with workers:
        workers.map(run, range(workers.count))
    require_finite(outputs)
    return outputs
