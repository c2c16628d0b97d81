"""From a run's corpus to its bag. That is fitted before step one, so every save can classify."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from charrnn.checkpoint.bag import Bag
from charrnn.corpus.corpus import Corpus
from charrnn.corpus.spans import Spans
from charrnn.corpus.tokenizer import Tokenizer
from charrnn.engine.backends.workers import single_threaded
from charrnn.jobs.classify.fitting import (
    EPOCHS,
    MAX_WEIGHTS,
    Examples,
    epoch_seconds,
    fit_bag,
)
from charrnn.settings.arguments import WeightedText
from charrnn.settings.recipe import Settings
from charrnn.system.arrays import Array
from charrnn.system.errors import Note
from charrnn.system.limits import require_memory

MOST_EXAMPLES, MOST_CHARACTERS = 200_000, 20_000_000
FEWEST_OF_A_LABEL = 20  # It takes this many of a label, even beyond those limits.
TIMED_FRACTION = 0.25  # of --time
WORTH_A_NOTE = 2  # seconds


@single_threaded()
def learn_bag(
    corpus: Corpus, settings: Settings, note: Note, weighted: Sequence[WeightedText] = ()
) -> Bag | None:
    """Choose the examples and the epochs, and fit a bag. A text with no labels gets none."""
    label_count = len(corpus.tokenizer.labels)
    if not label_count:
        return None
    spans, learns_held_out = corpus.examples, not settings.get("val_file")
    order = _within_limits(spans)
    if len(order) < len(spans):
        note(f"The bag of n-grams learns from {len(order):,} of the {len(spans):,} examples.")
    examples = _shuffled(corpus, spans[order], learns_held_out, weighted)

    # The vectors, the duals, and six copies of the weights, in fitting or in saving.
    characters = sum(map(len, examples.texts))
    weights = min(MAX_WEIGHTS, characters * label_count)
    size = 100 * characters + 4 * 2 * len(examples.texts) * label_count + 4 * 6 * weights
    require_memory(size, "The bag of n-grams", "Train on a part of the text.")

    seconds, epochs = epoch_seconds(examples, label_count), EPOCHS
    if settings.get("time"):
        epochs = max(1, min(EPOCHS, int(TIMED_FRACTION * settings["time"] / seconds)))
    if epochs * seconds > WORTH_A_NOTE:
        note("Fitting a bag of n-grams, which `classify` will use.")
    return fit_bag(examples, corpus.label_counts(with_held_out=learns_held_out), epochs)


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


def _shuffled(
    corpus: Corpus, train: Spans, learns_held_out: bool, weighted: Sequence[WeightedText]
) -> Examples:
    texts = np.array(corpus.texts(train) + corpus.texts(corpus.held_out), object)
    sides = [side.labels for side in (train, corpus.held_out) if side.labels is not None]
    labels = np.concatenate(sides).astype(np.intp)
    weights = (
        _weights(texts, labels, corpus.tokenizer, weighted) if weighted else np.ones(len(texts))
    )
    order = np.random.default_rng(0).permutation(len(texts))
    is_held_out = order >= len(train)
    return Examples(
        texts=texts[order],
        labels=labels[order],
        weights=(weights / weights.mean()).astype(np.float32)[order],
        is_held_out=is_held_out,
        is_learned=~is_held_out | learns_held_out,
    )


def _weights(
    texts: Array, labels: Array, tokenizer: Tokenizer, weighted: Sequence[WeightedText]
) -> Array:
    """A corpus does not keep the order of its rows. So the copies of one share their weights."""
    given, names = defaultdict[tuple[str, str], list[float]](list), list(tokenizer.labels)
    for text, label, weight in weighted:
        given[tokenizer.options.example(text), label].append(weight)
    means = {row: fmean(own) for row, own in given.items()}
    return np.array([means[text, names[label]] for text, label in zip(texts, labels, strict=True)])
