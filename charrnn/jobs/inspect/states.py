"""The top layer's outputs for each text, as features for other programs."""

from collections.abc import Sequence

import numpy as np

from charrnn.corpus.spans import Spans
from charrnn.engine.backends.workers import single_threaded
from charrnn.engine.batch import Batch
from charrnn.engine.network.loss import require_finite
from charrnn.engine.network.network import Activations
from charrnn.predict.passes import READ_ROWS, read_spans
from charrnn.predict.predictor import Predictor
from charrnn.settings.values import OneOf, read_value
from charrnn.system.arrays import Array


@single_threaded()
def pooled_outputs(predictor: Predictor, texts: Sequence[str], labels: Array, pool: str) -> Array:
    """Read each text under the label whose id is given. Returns an array (text, hidden).

    Its row is the output after the text's "last" character, or the "mean" of those after each.
    """
    read_value("pool", OneOf("last", "mean"), pool)
    tokenizer, options = predictor.tokenizer, predictor.options
    # A span does not read its last character, so any will do there.
    mark, as_read = options.boundary or "", options.example if options.boundary else options.apply
    ids = [tokenizer.vocabulary.encode(f"{mark}{as_read(text)} ") for text in texts]
    spans = Spans.of(ids, labels)

    # Each row is the mean of a span's outputs from this time on.
    pooled_from = spans.lengths - 1
    if pool == "mean":  # The boundary is no character of the text, but is all that "" has.
        pooled_from = np.minimum(pooled_from, len(mark))
    counts = spans.lengths - pooled_from
    means = np.zeros((len(texts), predictor.saved.config.hidden), np.float32)

    def add(rows: Array, first: int, batch: Batch, forward: Activations) -> None:
        times = first + np.arange(len(batch.inputs))[:, None]
        is_pooled = batch.real & (times >= pooled_from[rows])  # (time, rows)
        outputs = forward.outputs[-1].reshape(*is_pooled.shape, -1)
        means[rows] += outputs.sum(0, float, where=is_pooled[..., None]) / counts[rows, None]

    with predictor.start(len(spans.ids), max(1, min(len(texts), READ_ROWS))):
        read_spans(predictor, spans, add)
    require_finite(means)
    return means
