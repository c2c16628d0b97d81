"""`--preset best`: the parts of the model that give the lowest loss for this text and budget.

`defaults.py` then sizes the run as it does any other. docs/best.md has the measurements.
"""

import math

from charrnn.network.config import MAX_LOOKBACK
from charrnn.settings.recipe import Settings
from charrnn.text.corpus import Corpus

BEST = "best"
SHORT_EXAMPLE = 64  # On average. In a name or a molecule, there is too little to look back on.
# In a small text, a model that can look back much further than the held-out part is long learns to
# copy what it should learn by heart.
TEXT_OVER_LOOKBACK = 16
ROOT_OF_WORK_OVER_LOOKBACK = 30  # A short run has a narrow net, beside which a long search is slow.


def best_parts(corpus: Corpus, work: float) -> Settings:
    """`work` is about how many multiply-adds the run may do."""
    most = min(MAX_LOOKBACK, work**0.5 / ROOT_OF_WORK_OVER_LOOKBACK)
    if corpus.tokenizer.options.boundary:
        lengths = corpus.examples.lengths
        most = min(most, 2 * lengths.max()) if lengths.mean() >= SHORT_EXAMPLE else 0
    else:
        most = min(
            most, 2 * corpus.window if corpus.window else len(corpus.train) / TEXT_OVER_LOOKBACK
        )
    return {"ngrams": True} | ({"lookback": 2 ** int(math.log2(most))} if most >= 1 else {})
