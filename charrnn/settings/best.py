"""`--preset best`: the parts of the model that give the lowest loss for this text and budget.

`defaults.py` then sizes the run as it does any other. docs/measurements.md has the measurements.
"""

import math

from charrnn.network.config import MAX_LOOKBACK
from charrnn.ngrams.tables import CHARACTERS_A_ROW
from charrnn.settings.recipe import Settings
from charrnn.text.corpus import Corpus

BEST = "best"
SHORT_EXAMPLE = 64  # On average. In a name or a molecule, there is too little to look back on.
# In a small text, a model that can look back much further than the held-out part is long learns to
# copy what it should learn by heart.
TEXT_OVER_LOOKBACK = 16
ROOT_OF_WORK_OVER_LOOKBACK = 30  # A short run has a narrow net, beside which a long search is slow.

# A brief run sees its text about once. It gains more from large tables that learn fast, which cost
# little arithmetic, than from a long search.
BRIEF = {"seq_len": 32, "lr": 0.025, "ngram_order": 6, "ngram_width": 64, "ngram_lr": 1.5}
BRIEF_LOOKBACK, WORK_FOR_A_ROW = 4096, 3e6


def best_parts(corpus: Corpus, work: float, asked: Settings) -> Settings:
    """`work` is about how many multiply-adds the run may do."""
    parts: Settings = {"ngrams": True}
    most = min(MAX_LOOKBACK, work**0.5 / ROOT_OF_WORK_OVER_LOOKBACK)
    if corpus.tokenizer.options.boundary:
        lengths = corpus.examples.lengths
        most = min(most, 2 * lengths.max()) if lengths.mean() >= SHORT_EXAMPLE else 0
    elif corpus.window:
        most = min(most, 2 * corpus.window)
    else:
        most = min(most, len(corpus.train) / TEXT_OVER_LOOKBACK)
        if _is_brief(corpus, work) and asked.get("ngrams", True) and "init_from" not in asked:
            rows = min(len(corpus.train) / CHARACTERS_A_ROW, work / WORK_FOR_A_ROW)
            parts, most = parts | BRIEF | {"ngram_rows": math.ceil(rows)}, min(most, BRIEF_LOOKBACK)
            if "hidden" in asked:  # These two must suit the width.
                parts["ngram_width"] = min(parts["ngram_width"], asked["hidden"])
            if "hidden" in asked or asked.get("optimizer") == "sgd":
                del parts["lr"]
    return parts | ({"lookback": 2 ** int(math.log2(most))} if most >= 1 else {})


def _is_brief(corpus: Corpus, work: float) -> bool:
    """A --time of up to 15 seconds, on a long text. In a large alphabet, few n-grams recur."""
    return (
        work <= 7.5e11 and len(corpus.train) >= 300_000 and len(corpus.tokenizer.vocabulary) < 256
    )
