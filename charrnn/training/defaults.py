"""The settings that the user left open, chosen from the corpus's length and alphabet alone.

docs/training.md states the rule in words, with the experiments behind it.
"""

import math
import secrets
from collections.abc import Callable

from charrnn.backends.choice import backend_for, load_backend, threads_for
from charrnn.backends.ranks import ALONE, Ranks
from charrnn.backends.workers import Workers
from charrnn.cells import CELLS
from charrnn.model.config import ModelConfig
from charrnn.text.batches import Batches
from charrnn.text.corpus import Corpus
from charrnn.training import pace
from charrnn.training.batching import batch_shape, make_batches
from charrnn.training.recipe import BUDGETS, DEFAULTS, Recipe, Settings
from charrnn.training.room import require_room

DEFAULT_WORK = 5e12  # Multiply-adds in the longest default run: about 80 seconds on two cores.
TYPICAL_SPEED = 5e10  # Multiply-adds a second, until this machine has been measured.
STEPPING_SHARE = 0.9  # of a timed run


def draw_seed() -> int:
    return secrets.randbelow(1_000_000)


def choose(
    asked: Settings, corpus: Corpus, note: Callable[[str], None], ranks: Ranks = ALONE
) -> tuple[Recipe, Batches]:
    s: Settings = {"seed": ranks.share(draw_seed())[0]} | DEFAULTS | asked
    characters, symbols = len(corpus.train) - 1, len(corpus.vocabulary)
    s |= batch_shape(s, corpus, note)
    batches = make_batches(corpus, s)

    def sized(work: float, surplus: float) -> tuple[Settings, ModelConfig]:
        full = _sizes(characters * surplus, symbols, work) | s
        sizes = (full[key] for key in ("hidden", "layers", "embed"))
        return full, ModelConfig(s["cell"], symbols, *sizes)

    if seconds := s.get("time"):
        s["backend"] = backend_for(s["backend"], TYPICAL_SPEED * seconds / 8, 0)
        _, trial = sized(TYPICAL_SPEED * min(seconds, 60), surplus=1)
        work = _measured_speed(s, trial, batches, note, ranks) * seconds * STEPPING_SHARE
        s, config = sized(work, surplus=2)
        steps = math.ceil(work / _cost(config) / batches.characters_per_step)
    else:
        s, config = sized(DEFAULT_WORK, surplus=1)
        if not any(map(s.get, BUDGETS)):
            seen = characters * _useful_epochs(characters, "init_from" in s)
            seen = min(seen, DEFAULT_WORK / _cost(config))
            s["steps"] = math.ceil(seen / batches.characters_per_step)
        steps = s.get("steps") or math.ceil(s["epochs"] * batches.steps_per_epoch)

    seen = steps * batches.characters_per_step
    s = _rates(s, steps, characters) | _dropouts(s, config, seen, characters) | s
    s.setdefault("val_every", _validation_interval(steps, corpus, batches))
    time_steps = 3 * config.layers * seen / s["batch"]
    s["backend"] = backend_for(s["backend"], seen * _cost(config), time_steps)
    s["threads"] = _threads(s, config, batches)
    return Recipe(**s), batches


def _sizes(characters: float, symbols: int, work: float) -> Settings:
    """As large as the text can fill and the work can train."""
    width = min(4.5 * characters ** (1 / 3), 0.2 * work**0.25)
    layers = 1 if width < 560 else 2  # Two layers of 0.6 the width cost about the same.
    hidden = 32 * max(1, round(width * (1 if layers == 1 else 0.6) / 32))
    return {"hidden": hidden, "layers": layers, "embed": 64 if symbols < 500 else 128}


def _useful_epochs(characters: int, fine_tuning: bool) -> float:
    return min(200, (220 if fine_tuning else 460) * characters ** (-1 / 3))


def _cost(config: ModelConfig) -> int:
    """Multiply-adds to learn from one character: each weight once forward and twice back.

    The first layer's input is a table look-up, so its weights do not count. The softmax and the
    elementwise work do, as the multiply-adds that would take as long.
    """
    products = config.count() - config.count("embedding") - config.count("layers.0.W")
    return 3 * products + 150 * (config.vocab_size + 2 * config.layers * config.hidden)


def _rates(s: Settings, steps: int, characters: int) -> Settings:
    warmup = min(100, steps // 15)
    if s["optimizer"] == "sgd":
        return {"lr": 0.2 if "init_from" in s else 1.0, "warmup": warmup, "weight_decay": 0.0}
    lr = min(0.015, 0.2 / s["hidden"] ** 0.5) * min(1, (2000 / steps) ** 0.25)
    if not CELLS[s["cell"]].keep:  # With no keep gate, a high rate unsettles them.
        lr *= 0.6
    decay = min(0.5, 0.1 * (1e6 / characters) ** 0.25)
    if "init_from" in s:
        lr, decay = lr / 4, decay / 4
    return {"lr": float(f"{lr:.2g}"), "warmup": warmup, "weight_decay": float(f"{decay:.2g}")}


def _dropouts(s: Settings, config: ModelConfig, seen: float, characters: int) -> Settings:
    """The risk of memorising grows with the epochs, and with the parameters for each character."""
    epochs = seen / characters
    risk = math.log2(epochs * min(epochs, config.count() / characters))
    # A model that is trained already, or has no keep gate, is more hurt by dropped weights.
    slope = 0.1 if CELLS[config.cell].keep and "init_from" not in s else 0.03
    on_outputs = min(0.05 * risk, 0.1 if risk < 5 else 0.15 if risk < 9 else 0.3)
    # Whoever asks for --dropout 0 means none of either kind.
    on_weights = 0.0 if "dropout" in s else min(slope * (risk - 2.5), 0.5)
    return {
        "dropout": round(max(0.0, on_outputs), 2),
        "weight_dropout": round(max(0.0, on_weights), 2),
    }


def _validation_interval(steps: int, corpus: Corpus, batches: Batches) -> int:
    """Twenty validations a run, but never so many that they take a tenth of it."""
    cheap_enough = math.ceil(8 * corpus.held_out_characters / batches.characters_per_step)
    return max(1, cheap_enough, min(steps // 20, 2000))


def _threads(s: Settings, config: ModelConfig, batches: Batches) -> int:
    length = math.ceil(batches.characters_per_step / s["batch"])
    useful = threads_for(s["backend"], config.count(), s["batch"], length)
    return min(s.get("threads", useful), s["batch"])


def _measured_speed(
    s: Settings, config: ModelConfig, batches: Batches, note: Callable[[str], None], ranks: Ranks
) -> float:
    """Multiply-adds a second."""
    threads = _threads(s, config, batches)
    require_room(config, s["batch"], batches.longest, threads, ranks)
    with Workers(load_backend(s["backend"], note), threads, ranks=ranks) as workers:
        return _cost(config) * pace.characters_per_second(config, batches, workers)
