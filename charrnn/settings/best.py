"""`--preset best`: the parts of the model that give the lowest loss for this text and budget.

`defaults.py` then sizes the run as it does any other. docs/measurements.md has the measurements.
"""

import math

from charrnn.corpus.corpus import Corpus
from charrnn.engine.network.config import MAX_LOOKBACK
from charrnn.settings.recipe import Settings

BEST = "best"
SHORT_EXAMPLE = 64  # On average. In a name or a molecule, there is too little to look back on.
# In a small text, a model that can look back much further than the held-out part is long learns to
# copy what it should learn by heart.
TEXT_OVER_LOOKBACK = 16
ROOT_OF_WORK_OVER_LOOKBACK = 30  # A short run has a narrow net, beside which a long search is slow.
TIMED_ORDER = 6  # Looking back finds the long matches, and shorter n-grams make a step quicker.


def best_parts(corpus: Corpus, work: float, is_timed: bool) -> Settings:
    """Choose n-gram tables, and how far to look back. The run may do about `work` multiply-adds."""
    most = min(MAX_LOOKBACK, work**0.5 / ROOT_OF_WORK_OVER_LOOKBACK)
    if corpus.tokenizer.options.boundary:
        lengths = corpus.examples.lengths
        most = min(most, 2 * lengths.max()) if lengths.mean() >= SHORT_EXAMPLE else 0
    elif corpus.window:
        most = min(most, 2 * corpus.window)
    else:
        most = min(most, len(corpus.train) / TEXT_OVER_LOOKBACK)
    if most < 1:
        return {"ngrams": True}
    parts = {"ngrams": True, "lookback": 2 ** int(math.log2(most))}
    return parts | {"ngram_order": TIMED_ORDER} if is_timed else parts
