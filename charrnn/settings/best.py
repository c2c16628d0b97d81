"""`--preset best`: the parts of the model that give the lowest loss for this text and budget.

`defaults.py` then sizes the run as it does any other. `benchmarks/best.py` measures its choices.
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

LONG_SECONDS, LONG_TEXT = 180, 2_000_000  # A *long run* has at least this time, and this text.
SHARE_OF_TWO_LAYERS = 0.6  # At this share of the width, two layers cost as much as one.
LONG_NGRAM_WIDTH, LONG_NGRAM_RATE = 64, 1.5
DECAY_FOR_AN_EPOCH, MOST_DECAY = 2.5, 9.0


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


def is_long_run(asked: Settings, corpus: Corpus) -> bool:
    """Whether the preset has minutes for a new model of megabytes of running text."""
    if "preset" not in asked or "init_from" in asked or not corpus.is_running:
        return False
    return asked.get("time", 0) >= LONG_SECONDS and len(corpus.train) >= LONG_TEXT


def for_a_long_run(rule: Settings, epochs: float) -> Settings:
    """Adjust the usual rule's rates to two layers, and to tables that meet their text again.

    Tables that know their books by heart predict a new book worse. So the more epochs there are,
    the faster they forget.
    """
    changes = {"lr": float(f"{SHARE_OF_TWO_LAYERS * rule['lr']:.2g}")}
    if "ngram_decay" in rule:
        decay = min(MOST_DECAY, max(rule["ngram_decay"], DECAY_FOR_AN_EPOCH * epochs))
        changes |= {
            "ngram_width": min(LONG_NGRAM_WIDTH, rule["hidden"]),
            "ngram_lr": LONG_NGRAM_RATE,
            "ngram_decay": round(decay, 1),
        }
    return rule | changes
