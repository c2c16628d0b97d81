"""The settings that the user left open, chosen from the corpus's length and alphabet alone."""

import math
import secrets
from collections.abc import Callable

from charrnn.backends.choice import backend_for, threads_for
from charrnn.model.config import ModelConfig
from charrnn.text.batches import Batches, ExampleBatches, RunningBatches
from charrnn.text.corpus import Corpus
from charrnn.text.spans import Spans
from charrnn.training.recipe import BUDGETS, DEFAULTS, Recipe, Settings


def draw_seed() -> int:
    return secrets.randbelow(1_000_000)


def make_batches(corpus: Corpus, settings: Settings) -> Batches:
    shape = settings["batch"], settings["seq_len"], settings["seed"]
    if corpus.boundary is None:
        return RunningBatches(corpus.train, *shape)
    return ExampleBatches(Spans.between(corpus.train, corpus.boundary), *shape)


def choose(asked: Settings, corpus: Corpus, note: Callable[[str], None]) -> tuple[Recipe, Batches]:
    s = DEFAULTS | asked
    characters = len(corpus.train) - 1
    s.setdefault("seed", draw_seed())
    s.setdefault("hidden", 256)
    s.setdefault("layers", 1)
    s.setdefault("embed", 64)
    s.setdefault("batch", 32)
    s.setdefault("seq_len", 64)
    s["seq_len"] = min(s["seq_len"], characters)
    s["batch"] = min(s["batch"], characters // s["seq_len"])
    batches = make_batches(corpus, s)
    if not any(map(s.get, BUDGETS)):
        s["steps"] = 6 * batches.steps_per_epoch
    steps = s.get("steps") or math.ceil(s["epochs"] * batches.steps_per_epoch)
    s.setdefault("lr", 8e-3)
    s.setdefault("weight_decay", 0.1)
    s.setdefault("dropout", 0.0)
    s.setdefault("warmup", 30)
    s.setdefault("val_every", max(1, steps // 8))
    config = ModelConfig(s["cell"], len(corpus.vocabulary), s["hidden"], s["layers"], s["embed"])
    s["backend"] = backend_for(
        s["backend"],
        3 * config.count() * steps * batches.characters_per_step,
        3 * steps * s["seq_len"],
    )
    s.setdefault("threads", threads_for(s["backend"], config.count(), s["batch"], s["seq_len"]))
    return Recipe(**s), batches
