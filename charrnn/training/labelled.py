"""A run with labels fits its bag of n-grams before step one, so that every save can classify."""

import functools

import numpy as np

from charrnn.backends.workers import single_threaded
from charrnn.bag.bag import Bag
from charrnn.bag.fitting import MOST_EPOCHS, Labelled, epoch_seconds, fit_bag
from charrnn.network.checkpoint import Checkpoint
from charrnn.settings.recipe import Recipe
from charrnn.system.errors import Note
from charrnn.system.limits import require_memory
from charrnn.text.corpus import Corpus
from charrnn.text.spans import Spans
from charrnn.training.replay import COPIES, replayed

MOST_EXAMPLES, MOST_CHARACTERS = 200_000, 20_000_000
BYTES_A_CHARACTER = 60
SECONDS = 15  # A large text gets fewer epochs, to take about this long,
FEWEST_EPOCHS = 4  # but never fewer than these, unless the run is timed.
TIMED_FRACTION = 0.25  # of --time


@single_threaded()
def bag_for(corpus: Corpus, recipe: Recipe, base: Checkpoint | None, note: Note) -> Bag:
    """`base` is the model that the run starts from, if there is one."""
    label_count, spans = len(corpus.tokenizer.labels), corpus.examples
    order = np.random.default_rng(0).permutation(len(spans))[:MOST_EXAMPLES]
    order = order[: max(1, np.searchsorted(spans.lengths[order].cumsum(), MOST_CHARACTERS))]
    if len(order) < len(spans):
        note(f"The bag of n-grams learns from {len(order):,} of the {len(spans):,} examples.")
    size = BYTES_A_CHARACTER * spans.lengths[order].sum() + 4 * len(order) * label_count
    require_memory(size, "The bag of n-grams", "Train on a part of the text.")
    train, held_out = _labelled(corpus, spans[order]), _labelled(corpus, corpus.held_out)

    written = base and replayed(base, corpus, len(order) / len(spans), note)
    if written:
        train = functools.reduce(Labelled.and_then, [train] * COPIES, written)

    seconds = epoch_seconds(train, label_count)
    epochs = max(FEWEST_EPOCHS, min(MOST_EPOCHS, int(SECONDS / seconds)))
    if recipe.time:
        epochs = max(1, min(MOST_EPOCHS, int(TIMED_FRACTION * recipe.time / seconds)))
    if epochs * seconds > 2:
        note(f"Fitting a bag of n-grams to {len(train.texts):,} examples, to classify with.")
    bag = fit_bag(train, held_out, label_count, epochs, learns_held_out=not recipe.val_file)
    return bag._replace(is_replayed=bool(written))


def _labelled(corpus: Corpus, spans: Spans) -> Labelled:
    texts = np.array(corpus.texts(spans), object)
    return Labelled(texts, np.array(() if spans.labels is None else spans.labels, np.intp))
