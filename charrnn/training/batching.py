"""How a run's settings cut its corpus into batches, shrinking them if the text is small."""

import math
from collections.abc import Callable

from charrnn.errors import TextError
from charrnn.text.batches import Batches, ExampleBatches, RunningBatches, WindowBatches
from charrnn.text.corpus import Corpus
from charrnn.text.spans import Spans
from charrnn.training.recipe import Settings

WINDOW = 32  # for --train-windows without --seq-len


def make_batches(corpus: Corpus, s: Settings) -> Batches:
    shape = s["batch"], s["seq_len"], s["seed"]
    if corpus.boundary is not None:
        return ExampleBatches(Spans.between(corpus.train, corpus.boundary), *shape)
    return (WindowBatches if corpus.window else RunningBatches)(corpus.train, *shape)


def batch_shape(s: Settings, corpus: Corpus, note: Callable[[str], None]) -> Settings:
    """A step holds about 2.5 √n characters: a small text needs more, smaller steps."""
    characters = len(corpus.train) - 1
    per_step = min(2048, max(256, 2 ** round(math.log2(2.5 * characters**0.5))))
    if corpus.window:
        seq_len, batch = corpus.window, max(8, per_step // corpus.window)
        most_rows = len(corpus.train) - seq_len
    elif corpus.boundary is None:
        usual = {256: 16, 512: 32, 1024: 32, 2048: 64}[per_step]
        seq_len = min(s.get("seq_len", usual), characters)
        batch, most_rows = max(8, per_step // seq_len), characters // seq_len
    else:
        lengths = Spans.between(corpus.train, corpus.boundary).lengths
        seq_len, most_rows = min(s.get("seq_len", 64), int(lengths.max())), len(lengths)
        batch = 16 * max(1, round(per_step / min(seq_len, lengths.mean()) / 16))
    fitted = {"batch": min(s.get("batch", batch), most_rows), "seq_len": seq_len}
    if any(s.get(key, value) != value for key, value in fitted.items()):
        note("The batch shrinks to {batch} × {seq_len} to fit this text.".format(**fitted))
    return fitted


def as_windows(corpus: Corpus, s: Settings, note: Callable[[str], None]) -> Corpus:
    window, train, held_out = s.get("seq_len", WINDOW), s["train_windows"], s.get("val_windows", 0)
    there = len(corpus.train) - window
    if there < 2:
        raise TextError(
            f"Windows of {window} need at least {window + 2} characters. Lower --seq-len."
        )
    if there < train + held_out:
        held_out = there * held_out // (train + held_out)
        train = there - held_out
        note(f"The text has room for only {train:,} training and {held_out:,} validation windows.")
    return corpus.as_windows(window, train, held_out)
