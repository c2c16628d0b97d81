"""When a run ends, its held-out lines are scored. `percentiles.py` ranks a line among them."""

from collections import Counter

import numpy as np

from charrnn.checkpoint.calibration import MAX_LINES, Calibration
from charrnn.corpus.corpus import Corpus
from charrnn.corpus.tokenizer import Tokenizer
from charrnn.engine.network.config import ModelConfig
from charrnn.jobs.score.cases import cases_of, in_both_cases, in_usual_case
from charrnn.jobs.score.percentiles import FEWEST_LINES
from charrnn.predict.scorer import CHARACTERS, NATS, Scorer
from charrnn.predict.shortlist import SHORTLIST, shortlist_size
from charrnn.settings.recipe import Recipe
from charrnn.system.arrays import Array

MAX_WORK, MAX_TIMED_WORK = 12e11, 4e11  # Multiply-adds to spend: some seconds.
TIMED_WORK = 4e9  # for each second of --time: about a tenth of it
OVERHEAD = 40_000  # The rest of reading a character takes as long as this many multiply-adds.
MOST_SEARCHED = 5_000_000  # characters of the training text, for examples that repeat


def characters_to_calibrate(corpus: Corpus, config: ModelConfig, seconds: float | None) -> float:
    """How many `calibrate` reads in a run of this --time. Each counts whenever it is read."""
    parameters, tokenizer = config.count(), corpus.tokenizer
    whole = corpus.held_out_characters * _readings(tokenizer, min(len(tokenizer.prior), SHORTLIST))
    if not seconds:
        return min(whole, MAX_WORK / parameters)
    timed = TIMED_WORK * seconds / (parameters + OVERHEAD)
    few_lines = whole * min(1, 2 * FEWEST_LINES / max(1, len(corpus.held_out)))
    enough = max(timed, few_lines, corpus.held_out_characters)
    return min(whole, MAX_TIMED_WORK / parameters, enough)


def _readings(tokenizer: Tokenizer, shortlisted: int) -> int:
    """About how often `calibrate` reads each line."""
    in_one_case = shortlisted + 1 if tokenizer.labels else 1  # One is under its own label.
    if len(cases_of(tokenizer)) > 1:
        return 2 * in_one_case + 1  # One is to find its usual case.
    return in_one_case


def calibrate(scorer: Scorer, corpus: Corpus, recipe: Recipe) -> Calibration:
    """Score some held-out lines with no label given, and under their own, in both cases."""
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
    saved = scorer.predictor.saved
    characters = characters_to_calibrate(corpus, saved.config, recipe.time)
    texts, own = _some(lines, characters / _readings(tokenizer, shortlist_size(saved)))

    usual = in_usual_case(scorer, texts)
    typed, recased = in_both_cases(scorer, texts, usual, [None] * len(texts))
    lengths = typed[:, CHARACTERS].astype(int).tolist()
    found = Calibration(lengths, _losses(typed), different=len(set(texts)))
    found = found._replace(usual_losses=_losses(recased))
    if tokenizer.labels:
        names = np.array(list(tokenizer.labels), object)[own].tolist()
        typed, recased = in_both_cases(scorer, texts, usual, names)
        found = found._replace(
            labels=own.tolist(), label_losses=_losses(typed), usual_label_losses=_losses(recased)
        )
    return found._replace(usual_losses=(), usual_label_losses=()) if usual == texts else found


def _losses(tallies: Array) -> list[float]:
    return list((tallies[:, NATS] / tallies[:, CHARACTERS]).round(3).tolist())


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
