"""Whether a run's validation can be trusted, what it shows, and what to try next."""

from charrnn.checkpoint.log import RunLog
from charrnn.corpus.corpus import Corpus
from charrnn.jobs.train.ready_baseline import ReadyBaseline
from charrnn.system.errors import Note
from charrnn.system.words import flag

RISE = 0.005  # nats from the best validation to the last that count as getting worse
GAP = 0.8  # A training loss below this fraction of the validation loss shows memorising.
NEAR_ZERO = 0.02  # nats
HARDLY_BETTER = 0.98  # of the loss of character frequencies
RESIDUAL, DEEPEST_PLAIN, ENOUGH_STEPS = "gru-residual", 4, 300
# With a value other than this one, each of these settings can keep a network from learning.
HARMLESS = {
    "optimizer": "adamw",
    "lr": None,
    "warmup": 0,
    "clip": 1,
    "weight_decay": 0,
    "dropout": 0,
    "weight_dropout": 0,
    "init_std": None,
    "keep_bias": 0,
    "ngram_lr": None,
}
SMALL = 100_000  # characters
ADVICE = "If it is a licence or an index, cut that out. Or use a --val-file or --val-fraction 0."


def verdict(
    log: RunLog, corpus: Corpus, baselines: dict[str, float], ready: ReadyBaseline | None = None
) -> str:
    """What the run's own figures show, and then any ready model that does better."""
    words = _diagnosis(log, corpus, baselines, suggests_other_models=not ready)
    return f"{words} {_ready_is_better(ready, corpus)}" if ready else words


def _diagnosis(
    log: RunLog, corpus: Corpus, baselines: dict[str, float], suggests_other_models: bool
) -> str:
    best = log.history.best
    assert best
    if best.loss < NEAR_ZERO:
        return "The text is predicted almost perfectly, so there is nothing more to learn."
    if corpus.held_out_is_unlike:
        return "None, since the held-out text is unlike the rest. " + ADVICE
    if best.loss > HARDLY_BETTER * baselines["unigram"]:
        return "No better than character frequencies. " + _why_nothing_was_learnt(log, baselines)
    if best.step == 0:
        words = "The first weights were the best, so they are kept. Try more text, or a lower --lr."
    else:
        words = _trend(log, baselines["ngram"])
    if not suggests_other_models:
        return words
    if log.train_characters < SMALL and not log.recipe.init_from:
        words += " With so little text, it helps to start from a larger text's model: --init-from."
    elif _preset_would_help(log, corpus):
        words += " --preset best should give a lower loss in the same time."
    return words


def _ready_is_better(ready: ReadyBaseline, corpus: Corpus) -> str:
    text = "the held-out text"
    if ready.characters < corpus.held_out_characters:
        text = f"{ready.characters:,} characters of the held-out text"
    return (
        f"The ready model {ready.name} does better with no training: {ready.loss:.2f} against this "
        f"run's {ready.own_loss:.2f}, on {text}. Start from it, with the last command below."
    )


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
    first = log.history.validations[0]
    if first.step == 0:
        return f"Fine-tuning has lowered the loss from {first.loss:.4f}. More text would help most."
    behind = ", but behind the n-gram model" if best.loss > ngram else ""
    seconds = max(10, 4 * log.seconds)
    time = f"{seconds / 60:.0f}m" if seconds >= 55 else f"{seconds:.0f}s"
    return f"Still improving{behind}. Try a longer run, such as --time {time}."


def warn_if_unlike(corpus: Corpus, note: Note) -> None:
    if corpus.held_out_is_unlike:
        note("Warning: the held-out text is unlike the rest, so its loss says little. " + ADVICE)
