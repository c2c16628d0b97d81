"""The top layer's output after each text, as features for other programs."""

from collections.abc import Sequence

import numpy as np

from charrnn.corpus.spans import Spans
from charrnn.engine.backends.workers import single_threaded
from charrnn.engine.batch import Batch
from charrnn.engine.network.loss import require_finite
from charrnn.engine.network.network import Activations
from charrnn.predict.passes import READ_ROWS, read_spans
from charrnn.predict.predictor import Predictor
from charrnn.system.arrays import Array


@single_threaded()
def last_outputs(predictor: Predictor, texts: Sequence[str], labels: Array) -> Array:
    """Read each text under the label whose id is given. Returns an array (text, hidden)."""
    tokenizer, options = predictor.tokenizer, predictor.options
    # A span does not read its last character, so any will do there.
    mark, as_read = options.boundary or "", options.example if options.boundary else options.apply
    ids = [tokenizer.vocabulary.encode(f"{mark}{as_read(text)} ") for text in texts]
    spans = Spans.of(ids, labels)
    outputs = np.zeros((len(texts), predictor.saved.config.hidden), np.float32)

    def keep_last(rows: Array, first: int, batch: Batch, forward: Activations) -> None:
        is_last = first + np.arange(len(batch.inputs))[:, None] == spans.lengths[rows] - 1
        outputs[rows[is_last.nonzero()[1]]] = forward.outputs[-1][is_last.ravel()]

    with predictor.start(len(spans.ids), max(1, min(len(texts), READ_ROWS))):
        read_spans(predictor, spans, keep_last)
    require_finite(outputs)
    return outputs
