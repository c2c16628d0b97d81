"""Whether a run's validation can be trusted, what it shows, and what to try next."""

import numpy as np

from charrnn.ngrams.counting import evenly_cut
from charrnn.system.arrays import Array
from charrnn.system.errors import Note
from charrnn.system.words import flag
from charrnn.text.corpus import Corpus
from charrnn.training.log import RunLog

RISE = 0.005  # nats from the best validation to the last that count as getting worse
GAP = 0.8  # A training loss below this fraction of the validation loss shows memorising.
NEAR_ZERO = 0.02  # nats
HARDLY_BETTER = 0.98  # of the loss of character frequencies
RESIDUAL, DEEPEST_PLAIN, ENOUGH_STEPS = "gru-residual", 4, 300
# With a value other than this one, each of these settings can keep a network from learning.
HARMLESS = {
    "optimizer": "adamw", "lr": None, "warmup": 0, "clip": 1, "weight_decay": 0, "dropout": 0,
    "weight_dropout": 0, "init_std": None, "keep_bias": 0, "ngram_lr": None,
}  # fmt: skip
SMALL = 100_000  # characters
BLOCKS, MIN_BLOCK, MAX_BLOCK = 40, 200, 5000
UNLIKE_RATIO, UNLIKE_NATS = 1.25, 0.5  # A held-out loss must pass both to count as unlike.
ADVICE = "If it is a licence or an index, cut that out. Or use a --val-file or --val-fraction 0."


def verdict(log: RunLog, corpus: Corpus, baselines: dict[str, float]) -> str:
    assert log.history.best
    if log.history.best.loss < NEAR_ZERO:
        return "The text is predicted almost perfectly, so there is nothing more to learn."
    if held_out_is_unlike(corpus):
        return "None, since the held-out text is unlike the rest. " + ADVICE
    if log.history.best.loss > HARDLY_BETTER * baselines["unigram"]:
        return "No better than character frequencies. " + _why_nothing_was_learnt(log, baselines)
    words = _trend(log, baselines["ngram"])
    if log.train_characters < SMALL and not log.recipe.init_from:
        words += " With so little text, it helps to start from a larger text's model: --init-from."
    elif _preset_would_help(log, corpus):
        words += " --preset best should give a lower loss in the same time."
    return words


def _preset_would_help(log: RunLog, corpus: Corpus) -> bool:
    recipe = log.recipe
    has_its_parts = recipe.ngrams and (recipe.lookback or corpus.tokenizer.options.boundary)
    return not (has_its_parts or "preset" in log.asked or recipe.init_from or corpus.window)


def _why_nothing_was_learnt(log: RunLog, baselines: dict[str, float]) -> str:
    recipe = log.recipe
    if baselines["ngram"] > HARDLY_BETTER * baselines["unigram"]:
        return "Nor is the n-gram model, so the text is too short or has no pattern. Use more text."
    causes = []
    if recipe.layers > DEEPEST_PLAIN and recipe.cell != RESIDUAL and not recipe.init_from:
        causes.append(f"use --cell {RESIDUAL} or at most --layers {DEEPEST_PLAIN}")
    if given := [flag(key) for key, safe in HARMLESS.items() if log.asked.get(key, safe) != safe]:
        causes.append(f"use the default {' and '.join(given)}")
    if log.step < ENOUGH_STEPS:
        causes.append(f"give it at least --steps {ENOUGH_STEPS}")
    advice = ", and ".join(causes) or "start again with --cell gru and no other option"
    return f"To mend that, {advice}."


def _trend(log: RunLog, ngram: float) -> str:
    best, recent = log.history.best, log.history.recent()
    assert best and recent
    if log.history.validations[-1].loss > best.loss + RISE:
        if recent.loss > best.loss or log.step <= log.steps_per_epoch:  # Nothing was seen twice.
            return "Unsteady: the loss rose again, so the best weights are kept. Try a lower --lr."
        return "Overfitting, so the best weights are kept. Try more text, or fewer --epochs."
    if log.step > 3 * log.steps_per_epoch and recent.loss < GAP * best.loss - NEAR_ZERO:
        return "Close to overfitting. More text would help more than more time."
    if log.history.validations_since_best > 1:
        return "No longer improving. Try more text, or a larger --hidden."
    behind = ", but behind the n-gram model" if best.loss > ngram else ""
    seconds = max(10, 4 * log.seconds)
    time = f"{seconds / 60:.0f}m" if seconds >= 55 else f"{seconds:.0f}s"
    return f"Still improving{behind}. Try a longer run, such as --time {time}."


def warn_if_unlike(corpus: Corpus, note: Note) -> None:
    if held_out_is_unlike(corpus):
        note(
            "Warning: the held-out text is unlike the rest, so validation may keep weights from "
            "too early a step. " + ADVICE
        )


def held_out_is_unlike(corpus: Corpus) -> bool:
    """Whether character pairs predict it much worse than they do three in four parts of the rest.

    Each part is scored with the counts of the other parts, so none has an advantage.
    """
    train, held_out = corpus.train, corpus.held_out.ids
    size = min(len(held_out), MAX_BLOCK, len(train) // 4)
    if size < MIN_BLOCK:
        return False
    ours, theirs = (_pairs(ids, size) for ids in (train, held_out))
    distinct, numbers = np.unique(np.vstack([ours, theirs]), return_inverse=True)
    blocks = numbers.reshape(-1, size - 1)
    counts = [np.bincount(block, minlength=len(distinct)) for block in blocks[: len(ours)]]
    first, second, total = distinct >> 16, distinct & 0xFFFF, np.sum(counts, axis=0)

    def loss(block: Array, known: Array) -> float:
        alone = (np.bincount(second, known) + 0.1)[second] / known.sum()
        after = (known + 5 * alone) / (np.bincount(first, known)[first] + 5)
        return float(-np.log(after[block]).mean())

    usual = [loss(block, total - own) for block, own in zip(blocks, counts, strict=False)]
    held = np.mean([loss(block, total) for block in blocks[len(ours) :]])
    most = np.quantile(usual, 0.75)
    return bool(held > max(UNLIKE_RATIO * most, most + UNLIKE_NATS))


def _pairs(ids: Array, size: int) -> Array:
    """(block, size − 1): a number for each pair of neighbours, in evenly spaced blocks."""
    count = min(BLOCKS, len(ids) // size)
    blocks = evenly_cut(ids, count * size, count).reshape(count, size).astype(np.int64)
    return blocks[:, :-1] << 16 | blocks[:, 1:]
