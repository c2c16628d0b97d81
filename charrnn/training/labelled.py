"""A run with labels fits its bag of n-grams before step one, so that every save can classify."""

import numpy as np

from charrnn.backends.workers import single_threaded
from charrnn.bag.bag import MAX_WEIGHTS, Bag
from charrnn.bag.fitting import MOST_EPOCHS, Labelled, epoch_seconds, fit_bag
from charrnn.network.checkpoint import Checkpoint
from charrnn.settings.recipe import Settings
from charrnn.system.arrays import Array
from charrnn.system.errors import Note, UsageError
from charrnn.system.limits import require_memory
from charrnn.system.words import first_few
from charrnn.text.corpus import Corpus
from charrnn.text.spans import Spans

MOST_EXAMPLES, MOST_CHARACTERS = 200_000, 20_000_000
FEWEST_OF_A_LABEL = 20  # It takes this many of a label, even beyond those limits.
SECONDS = 15  # A large text gets fewer epochs, to take about this long,
FEWEST_EPOCHS = 4  # but never fewer than these, unless the run is timed.
TIMED_FRACTION = 0.25  # of --time
WORTH_A_NOTE = 2  # seconds


def scarce_labels(corpus: Corpus, settings: Settings, base: Checkpoint) -> list[str]:
    """The labels of `base` of which this text has under half as many examples as it learned."""
    names, counts = base.tokenizer.labels, _label_counts(corpus, settings)
    learned = base.bag.counts if base.bag else names.values()
    return [name for name, old, new in zip(names, learned, counts, strict=False) if new < old / 2]


def require_old_labels(corpus: Corpus, settings: Settings, base: Checkpoint) -> None:
    """A bag is fitted anew, and a network forgets. So both need the old examples again."""
    if scarce := scarce_labels(corpus, settings, base):
        raise UsageError(
            f"This text has few or no examples of {first_few(scarce, 5)}, so the model would "
            "forget them.\nTrain on its old text and the new together, or leave out --init-from."
        )


@single_threaded()
def bag_for(corpus: Corpus, settings: Settings, note: Note) -> Bag | None:
    if not (label_count := len(corpus.tokenizer.labels)):
        return None
    spans, learns_held_out = corpus.examples, not settings.get("val_file")
    order = _within_limits(spans)
    if len(order) < len(spans):
        note(f"The bag of n-grams learns from {len(order):,} of the {len(spans):,} examples.")
    train, held_out = _labelled(corpus, spans[order]), _labelled(corpus, corpus.held_out)
    counts = _label_counts(corpus, settings)

    # The vectors, the duals, and six copies of the weights, in fitting or in saving.
    characters = sum(map(len, train.texts)) + len(corpus.held_out.ids)
    weights = min(MAX_WEIGHTS, characters * label_count)
    size = 60 * characters + 4 * len(train.texts) * label_count + 4 * 6 * weights
    require_memory(size, "The bag of n-grams", "Train on a part of the text.")

    seconds = epoch_seconds(train, label_count)
    epochs = max(FEWEST_EPOCHS, min(MOST_EPOCHS, int(SECONDS / seconds)))
    if time := settings.get("time"):
        epochs = max(1, min(MOST_EPOCHS, int(TIMED_FRACTION * time / seconds)))
    if epochs * seconds > WORTH_A_NOTE:
        note("Fitting a bag of n-grams, which `classify` will use.")
    fitted = fit_bag(train, held_out, label_count, epochs, learns_held_out)
    return Bag(*fitted, np.maximum(counts, 1).astype(np.float32))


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


def _label_counts(corpus: Corpus, settings: Settings) -> Array:
    """The examples of each label that a bag may learn. A validation file does not count."""
    counts = np.zeros(len(corpus.tokenizer.labels), np.intp)
    for labels in corpus.labels, None if settings.get("val_file") else corpus.held_out.labels:
        if labels is not None:
            counts += np.bincount(labels, minlength=len(counts))
    return counts


def _labelled(corpus: Corpus, spans: Spans) -> Labelled:
    texts = np.array(corpus.texts(spans), object)
    return Labelled(texts, np.array(() if spans.labels is None else spans.labels, np.intp))
