"""When a run ends, its held-out lines are scored. `percentiles.py` ranks a line among them."""

from collections import Counter

import numpy as np

from charrnn.checkpoint.calibration import MAX_LINES, Calibration
from charrnn.corpus.corpus import Corpus
from charrnn.engine.network.config import ModelConfig
from charrnn.jobs.score.percentiles import FEWEST_LINES
from charrnn.predict.bayes import bayes
from charrnn.predict.scorer import CHARACTERS, NATS, Scorer
from charrnn.settings.recipe import Recipe
from charrnn.system.arrays import Array

MAX_WORK = 4e11  # Multiply-adds to spend: a few seconds.
TIMED_WORK = 4e9  # for each second of --time: about a tenth of it
OVERHEAD = 40_000  # The rest of reading a character takes as long as this many multiply-adds.
MOST_SEARCHED = 5_000_000  # characters of the training text, for examples that repeat


def characters_to_calibrate(corpus: Corpus, config: ModelConfig, seconds: float | None) -> float:
    """How many `calibrate` reads in a run of this --time. Each counts once for every label."""
    parameters = config.count()
    whole = corpus.held_out_characters * len(corpus.tokenizer.prior)
    timed = TIMED_WORK * seconds / (parameters + OVERHEAD) if seconds else whole
    few_lines = whole * min(1, 2 * FEWEST_LINES / max(1, len(corpus.held_out)))
    return min(whole, MAX_WORK / parameters, max(timed, few_lines, corpus.held_out_characters))


def calibrate(scorer: Scorer, corpus: Corpus, recipe: Recipe) -> Calibration:
    """Score some held-out lines with no label given, and under their own."""
    tokenizer, spans = corpus.tokenizer, corpus.held_out
    # `score` reads a record a line at a time, unless it is a cell or has a separator.
    by_line = not (recipe.column or recipe.field or recipe.record_separator)
    is_example = bool(tokenizer.options.boundary)
    # Windows overlap, so take the text that they cover.
    texts = [tokenizer.vocabulary.decode(spans.ids)] if corpus.window else corpus.texts(spans)
    examples = _with_labels(texts, spans.labels)
    if corpus.familiar:  # New text will have such examples too.
        examples += _with_labels(corpus.texts(corpus.familiar), corpus.familiar.labels)
    elif is_example and not recipe.val_file:
        examples = _with_familiar(examples, corpus)
    lines = [
        (line.strip() if is_example else line, label)
        for text, label in examples
        for line in (text.split("\n") if by_line else [text])
        if line.strip()
    ]
    characters = characters_to_calibrate(corpus, scorer.predictor.saved.config, recipe.time)
    texts, own = _some(lines, characters / len(tokenizer.prior))

    tallies = scorer.under_each_label(texts)
    lengths, nats = tallies[:, 0, CHARACTERS].astype(int), tallies[:, :, NATS]
    losses = bayes(nats, tokenizer.prior)[1] / lengths
    found = Calibration(lengths.tolist(), losses.round(3).tolist(), different=len(set(texts)))
    if not tokenizer.labels:
        return found
    label_losses = nats[np.arange(len(own)), own] / lengths
    return found._replace(labels=own.tolist(), label_losses=label_losses.round(3).tolist())


def _with_labels(texts: list[str], labels: Array | None) -> list[tuple[str, int]]:
    ids = [0] * len(texts) if labels is None else labels[: len(texts)].tolist()
    return list(zip(texts, ids, strict=True))


def _with_familiar(held_out: list[tuple[str, int]], corpus: Corpus) -> list[tuple[str, int]]:
    """Held-out examples that have copies give way to repeated ones from the whole text.

    All the copies of an example are on one side. But where examples repeat, the next one to come is
    most often one that the model has learned, and it must be ranked among its like.
    """
    copies = Counter(held_out)
    once = [example for example in held_out if copies[example] == 1]
    if len(once) == len(held_out):
        return held_out
    start = corpus.tokenizer.vocabulary.decode(corpus.train[:MOST_SEARCHED])
    texts = start.split(corpus.tokenizer.options.boundary)[1:-1]
    copies.update(_with_labels(texts, corpus.labels))
    repeated = [example for example in copies.elements() if copies[example] > 1]
    chosen = np.random.default_rng(0).permutation(len(repeated))[: len(held_out) - len(once)]
    return once + [repeated[at] for at in chosen]


def _some(pairs: list[tuple[str, int]], characters: float) -> tuple[list[str], Array]:
    """A fixed random choice of texts within the limits, and their labels."""
    order = np.random.default_rng(0).permutation(len(pairs))[:MAX_LINES]
    fits = np.cumsum([len(pairs[i][0]) for i in order]) <= characters
    return [pairs[i][0] for i in order[fits]], np.array([pairs[i][1] for i in order[fits]], int)
