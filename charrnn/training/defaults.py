"""The settings that the user left open, chosen from the corpus's length and alphabet alone.

docs/training.md states the rule in words, with the experiments behind it.
"""

import math
import secrets
from collections.abc import Callable

from charrnn.backends.choice import backend_for, threads_for
from charrnn.model.config import ModelConfig
from charrnn.text.batches import Batches, ExampleBatches, RunningBatches
from charrnn.text.corpus import Corpus
from charrnn.text.spans import Spans
from charrnn.training.recipe import BUDGETS, DEFAULTS, Recipe, Settings

DEFAULT_WORK = 5.5e12  # Multiply-adds in the longest default run.


def draw_seed() -> int:
    return secrets.randbelow(1_000_000)


def make_batches(corpus: Corpus, settings: Settings) -> Batches:
    shape = settings["batch"], settings["seq_len"], settings["seed"]
    if corpus.boundary is None:
        return RunningBatches(corpus.train, *shape)
    return ExampleBatches(Spans.between(corpus.train, corpus.boundary), *shape)


def choose(asked: Settings, corpus: Corpus, note: Callable[[str], None]) -> tuple[Recipe, Batches]:
    s = {"seed": draw_seed()} | DEFAULTS | asked
    characters, symbols = len(corpus.train) - 1, len(corpus.vocabulary)
    s = _sizes(characters, symbols) | s
    config = ModelConfig(s["cell"], symbols, s["hidden"], s["layers"], s["embed"])

    s |= _batch_shape(s, corpus, note)
    batches = make_batches(corpus, s)
    if not any(map(s.get, BUDGETS)):
        seen = min(characters * _useful_epochs(characters), DEFAULT_WORK / _cost(config))
        s["steps"] = math.ceil(seen / batches.characters_per_step)
    steps = s.get("steps") or math.ceil(s["epochs"] * batches.steps_per_epoch)

    s = _rates(s, steps, steps / batches.steps_per_epoch) | s
    s.setdefault("val_every", _validation_interval(steps, corpus, batches))
    seen = steps * batches.characters_per_step
    time_steps = 3 * s["layers"] * seen / s["batch"]
    s["backend"] = backend_for(s["backend"], seen * _cost(config), time_steps)
    length = math.ceil(batches.characters_per_step / s["batch"])
    s.setdefault("threads", threads_for(s["backend"], config.count(), s["batch"], length))
    return Recipe(**s), batches


def _cost(config: ModelConfig) -> int:
    """Multiply-adds to learn from one character: each weight once forward and twice back.

    The first layer's input is a table look-up, so its weights do not count.
    """
    return 3 * (config.count() - config.count("embedding") - config.count("layers.0.W"))


def _sizes(characters: int, symbols: int) -> Settings:
    hidden = min(288, 32 * max(1, round(4 * characters ** (1 / 3) / 32)))
    return {"hidden": hidden, "layers": 1, "embed": 64 if symbols < 500 else 128}


def _useful_epochs(characters: int) -> float:
    return min(100, 700 * characters**-0.35)


def _batch_shape(s: Settings, corpus: Corpus, note: Callable[[str], None]) -> Settings:
    """Larger steps for larger texts, shrunk if the text cannot fill one."""
    characters = len(corpus.train) - 1
    per_step = min(2048, max(256, 2 ** round(math.log2(2.5 * characters**0.5))))
    if corpus.boundary is None:
        seq_len = s.get("seq_len", 64 if per_step > 1024 else 32 if per_step > 256 else 16)
        batch = s.get("batch", max(8, per_step // seq_len))
        fitted = {"seq_len": min(seq_len, characters)}
        fitted["batch"] = min(batch, characters // fitted["seq_len"])
    else:
        lengths = Spans.between(corpus.train, corpus.boundary).lengths
        seq_len = s.get("seq_len", 64)
        batch = s.get("batch", 16 * max(1, round(per_step / min(seq_len, lengths.mean()) / 16)))
        fitted = {"seq_len": min(seq_len, int(lengths.max())), "batch": min(batch, len(lengths))}
    if any(s.get(key, value) != value for key, value in fitted.items()):
        note("The batch shrinks to {batch} × {seq_len} to fit this text.".format(**fitted))
    return fitted


def _rates(s: Settings, steps: int, epochs: float) -> Settings:
    lr = min(0.015, 0.22 / s["hidden"] ** 0.5) * min(1, (2000 / steps) ** 0.25)
    if s["cell"] in ("rnn", "gru-reset-only"):
        lr /= 2
    repeats = max(0.0, math.log2(epochs / 3))
    return {
        "lr": _rounded(lr) if s["optimizer"] == "adamw" else 1.0,
        "warmup": min(50, steps // 20),
        "weight_decay": _rounded(min(0.3, 0.7 * epochs**0.5 / (lr * steps)))
        if s["optimizer"] == "adamw"
        else 0.0,
        "dropout": round(min(0.15, 0.08 * repeats), 2),
        "weight_dropout": round(min(0.5, 0.1 * repeats), 2),
    }


def _validation_interval(steps: int, corpus: Corpus, batches: Batches) -> int:
    """Twenty validations a run, but never so many that they take a tenth of it."""
    cheap_enough = math.ceil(6 * corpus.held_out_characters / batches.characters_per_step)
    return max(1, cheap_enough, min(steps // 20, 2000))


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
