"""From a run's corpus to its bag. That is fitted before step one, so every save can classify."""

import numpy as np

from charrnn.checkpoint.bag import Bag
from charrnn.corpus.corpus import Corpus
from charrnn.corpus.spans import Spans
from charrnn.engine.backends.workers import single_threaded
from charrnn.jobs.classify.fitting import (
    MAX_WEIGHTS,
    MOST_EPOCHS,
    LabelledTexts,
    epoch_seconds,
    fit_bag,
)
from charrnn.settings.recipe import Settings
from charrnn.system.arrays import Array
from charrnn.system.errors import Note
from charrnn.system.limits import require_memory

MOST_EXAMPLES, MOST_CHARACTERS = 200_000, 20_000_000
FEWEST_OF_A_LABEL = 20  # It takes this many of a label, even beyond those limits.
SECONDS = 15  # A large text gets fewer epochs, to take about this long,
FEWEST_EPOCHS = 4  # but never fewer than these, unless the run is timed.
TIMED_FRACTION = 0.25  # of --time
WORTH_A_NOTE = 2  # seconds


@single_threaded()
def learn_bag(corpus: Corpus, settings: Settings, note: Note) -> Bag | None:
    """Choose the examples and the epochs, and fit a bag. A text with no labels gets none."""
    label_count = len(corpus.tokenizer.labels)
    if not label_count:
        return None
    spans, learns_held_out = corpus.examples, not settings.get("val_file")
    order = _within_limits(spans)
    if len(order) < len(spans):
        note(f"The bag of n-grams learns from {len(order):,} of the {len(spans):,} examples.")
    train, held_out = _labelled(corpus, spans[order]), _labelled(corpus, corpus.held_out)

    # The vectors, the duals, and six copies of the weights, in fitting or in saving.
    characters = sum(map(len, train.texts)) + len(corpus.held_out.ids)
    weights = min(MAX_WEIGHTS, characters * label_count)
    size = 60 * characters + 4 * len(train.texts) * label_count + 4 * 6 * weights
    require_memory(size, "The bag of n-grams", "Train on a part of the text.")

    seconds = epoch_seconds(train, label_count)
    epochs = max(FEWEST_EPOCHS, min(MOST_EPOCHS, int(SECONDS / seconds)))
    if settings.get("time"):
        epochs = max(1, min(MOST_EPOCHS, int(TIMED_FRACTION * settings["time"] / seconds)))
    if epochs * seconds > WORTH_A_NOTE:
        note("Fitting a bag of n-grams, which `classify` will use.")
    counts = corpus.label_counts(with_held_out=learns_held_out)
    return fit_bag(train, held_out, counts, epochs, learns_held_out)


def _within_limits(examples: Spans) -> Array:
    """A fixed random choice of the examples, in which no rare label is missed."""
    assert examples.labels is not None
    order = np.random.default_rng(0).permutation(len(examples))
    most = np.searchsorted(examples.lengths[order[:MOST_EXAMPLES]].cumsum(), MOST_CHARACTERS)
    chosen, rest = np.split(order, [max(1, int(most))])
    counts = np.bincount(examples.labels[chosen], minlength=examples.labels.max() + 1)
    more = [
        rest[examples.labels[rest] == label][: FEWEST_OF_A_LABEL - counts[label]]
        for label in np.flatnonzero(counts < FEWEST_OF_A_LABEL)
    ]
    return np.concatenate([chosen, *more])


def _labelled(corpus: Corpus, spans: Spans) -> LabelledTexts:
    texts = np.array(corpus.texts(spans), object)
    return LabelledTexts(texts, np.array(() if spans.labels is None else spans.labels, np.intp))
