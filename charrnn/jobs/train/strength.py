"""How strongly to fine-tune: gently if the base already predicts the text well.

The yardstick is bzip2, which knows only this text. A base that loses half as much as bzip2 has far
more to forget than to learn. One that loses as much, as on a list or another language, must change.
"""

import bz2
import math

import numpy as np

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.corpus.corpus import Corpus
from charrnn.corpus.spans import Spans
from charrnn.jobs.train.quick_loss import quick_score
from charrnn.settings.defaults import STRONGEST_FINE_TUNING

WEAKEST = 0.01
FACTOR, POWER = 0.2, 4
MOST_COMPRESSED, SCORED, PIECES = 500_000, 3200, 4


def strength(base: Checkpoint, corpus: Corpus) -> float:
    """The fraction of a new model's rate, decay and dropout that fine-tuning should take."""
    ids = corpus.train[:MOST_COMPRESSED]
    compressor_loss = 8 * math.log(2) * len(bz2.compress(ids.tobytes())) / len(ids)
    loss = quick_score(base, corpus, _training_spans(corpus), SCORED).loss or 0.0
    fraction = round(FACTOR * (loss / compressor_loss) ** POWER, 3)
    return min(STRONGEST_FINE_TUNING, max(WEAKEST, fraction))


def _training_spans(corpus: Corpus) -> Spans:
    if corpus.tokenizer.options.boundary:
        return corpus.examples
    edges = np.unique(np.linspace(0, len(corpus.train) - 1, PIECES + 1).astype(np.intp))
    return Spans(corpus.train, edges[:-1], np.diff(edges))
