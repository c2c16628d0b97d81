"""A run with labels fits its bag of n-grams before step one, so that every save can classify."""

import numpy as np

from charrnn.backends.hardware import hardware_in
from charrnn.backends.workers import single_threaded
from charrnn.bag.bag import MAX_WEIGHTS, Bag
from charrnn.bag.fitting import MOST_EPOCHS, Labelled, epoch_seconds, fit_bag
from charrnn.inference.predictor import Predictor
from charrnn.network.checkpoint import Checkpoint
from charrnn.settings.recipe import Settings
from charrnn.system.errors import Note
from charrnn.system.limits import require_memory
from charrnn.text.corpus import Corpus
from charrnn.text.spans import Spans
from charrnn.training.replay import with_replay

MOST_EXAMPLES, MOST_CHARACTERS = 200_000, 20_000_000
SECONDS = 15  # A large text gets fewer epochs, to take about this long,
FEWEST_EPOCHS = 4  # but never fewer than these, unless the run is timed.
TIMED_FRACTION = 0.25  # of --time
WORTH_A_NOTE = 2  # seconds


@single_threaded()
def bag_for(corpus: Corpus, settings: Settings, base: Checkpoint | None, note: Note) -> Bag | None:
    """`base` is the model that the run starts from, if there is one."""
    if not (label_count := len(corpus.tokenizer.labels)):
        return None
    spans, learns_held_out = corpus.examples, not settings.get("val_file")
    order = np.random.default_rng(0).permutation(len(spans))[:MOST_EXAMPLES]
    order = order[: max(1, np.searchsorted(spans.lengths[order].cumsum(), MOST_CHARACTERS))]
    if len(order) < len(spans):
        note(f"The bag of n-grams learns from {len(order):,} of the {len(spans):,} examples.")
    train, held_out = _labelled(corpus, spans[order]), _labelled(corpus, corpus.held_out)
    counts = np.bincount(train.labels, minlength=label_count) * len(spans) / len(order)
    if learns_held_out:
        counts += np.bincount(held_out.labels, minlength=label_count)

    is_replayed = False
    if base and base.tokenizer.labels:
        predictor = Predictor(base, hardware_in(settings).for_predicting(), note)
        if replay := with_replay(predictor, train, counts):
            (train, counts), is_replayed = replay, True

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
    return Bag(*fitted, np.maximum(counts, 1).astype(np.float32), is_replayed)


def _labelled(corpus: Corpus, spans: Spans) -> Labelled:
    texts = np.array(corpus.texts(spans), object)
    return Labelled(texts, np.array(() if spans.labels is None else spans.labels, np.intp))
