"""The settings that the user left open, chosen from the corpus's length and alphabet.

docs/training.md states the rule in words, with the experiments behind it.
"""

import math
from collections.abc import Callable

from charrnn.backends.hardware import hardware_in, threads_for
from charrnn.network.config import ModelConfig
from charrnn.settings.cell_files import cell_name
from charrnn.settings.recipe import BUDGETS, DEFAULTS, TABLES, Recipe, Settings
from charrnn.system.errors import UsageError
from charrnn.system.words import flag
from charrnn.text.batches import Batches, make_batches
from charrnn.text.corpus import Corpus

DEFAULT_WORK = 5e12  # Multiply-adds in the longest default run: about 80 seconds on two cores.
TYPICAL_SPEED = 5e10  # Multiply-adds a second, until this machine has been measured.
NEGATIVES = 3
LABELLED = 0.4  # A classifier has the width and the epochs for this fraction of its text.
STEPPING_FRACTION = 0.9  # of a timed run
FEWEST_STEPS = 800  # A timed run that would take fewer gets smaller batches.
IMITATED = range(1000, 100_000)  # the lengths of running text that imitation helps
ROW_WIDTH, MOST_ROWS = 32, 600_000
TABLES_COST = 30_000  # multiply-adds that take as long as a character's look-ups and updates

# The characters a second at which a model trains on these batches, backend, precision and threads.
MeasureSpeed = Callable[[ModelConfig, Batches, Settings], float]


def complete(
    asked: Settings, corpus: Corpus, note: Callable[[str], None], measure: MeasureSpeed,
    equations: str | None = None,
) -> tuple[Recipe, Batches]:  # fmt: skip
    """`asked` must hold a seed. `measure` is called only if the budget is a time."""
    if asked.get("imitation") and (corpus.tokenizer.options.boundary or corpus.window):
        other = "--train-windows" if corpus.window else corpus.tokenizer.options.mode
        raise UsageError(f"--imitation is for running text, not {other}. Leave --imitation out.")
    imitates = _should_imitate(asked, corpus)
    chosen = DEFAULTS | asked | _batch_shape(asked, corpus, note, 512 if imitates else 256)
    characters, symbols = len(corpus.train) - 1, len(corpus.tokenizer.vocabulary)
    if labels := len(corpus.tokenizer.labels):
        chosen["negatives"] = min(asked.get("negatives", NEGATIVES), labels - 1)
    elif "negatives" in asked:
        raise UsageError("--negatives needs labels. Add --label-column or --label-by-file.")
    negatives, has_tables = chosen.get("negatives", 0), bool(chosen.get("ngrams"))
    if not has_tables and (given := [key for key in TABLES if key in asked]):
        raise UsageError(f"{flag(given[0])} goes with --ngrams. Add that, or leave it out.")
    most_work = DEFAULT_WORK / (1 + negatives)  # Each negative repeats the work.
    fraction, wide_input = (LABELLED, {"embed": 128}) if negatives else (1, {})

    useful = _useful_epochs(fraction * characters, "init_from" in chosen)

    def cut() -> Batches:
        return make_batches(corpus, chosen["batch"], chosen["seq_len"], chosen["seed"], negatives)

    def cost(config: ModelConfig) -> int:
        return _cost(config) + TABLES_COST * has_tables

    def sized(work: float, characters: float) -> ModelConfig:
        sizes = _sizes(corpus, fraction * characters, work, has_tables, imitates)
        sizes["hidden"] = max(sizes["hidden"], asked.get("ngram_width", 0))
        sizes |= wide_input | asked
        hidden, layers, embed = (sizes[key] for key in ("hidden", "layers", "embed"))
        return ModelConfig(
            cell_name(chosen["cell"]), symbols, hidden, layers, embed, labels, equations
        )

    batches = cut()
    if seconds := chosen.get("time"):
        chosen["backend"] = _backend(chosen, TYPICAL_SPEED * seconds / 8, 0)
        trial = sized(TYPICAL_SPEED * min(seconds, 60), characters)
        hardware = {
            "precision": _precision(chosen, trial),
            "threads": _threads(chosen, trial, batches),
        }
        speed = measure(trial, batches, chosen | hardware)
        work = _cost(trial) * speed * seconds * STEPPING_FRACTION
        config = sized(work, 2 * characters)
        steps = math.ceil(work / cost(config) / batches.characters_per_step)
        if steps < FEWEST_STEPS and "batch" not in asked and chosen["batch"] > 8:
            chosen["batch"] = max(8, chosen["batch"] >> round(math.log2(FEWEST_STEPS / steps)))
            batches = cut()
            steps = math.ceil(work / cost(config) / batches.characters_per_step)
    else:
        config = sized(most_work, characters)
        if not any(map(chosen.get, BUDGETS)):
            epochs = useful * ((150_000 / characters) ** 0.42 if imitates else 1)
            seen = min(characters * epochs, most_work / cost(config))
            chosen["steps"] = math.ceil(seen / batches.characters_per_step)
        steps = chosen.get("steps") or math.ceil(chosen["epochs"] * batches.steps_per_epoch)

    seen = steps * batches.characters_per_step
    chosen |= {"hidden": config.hidden, "layers": config.layers, "embed": config.embed}
    if imitates and "imitation" not in asked and seen > useful * characters:
        chosen["imitation"] = round(min(0.9, 1 - (useful * characters / seen) ** 0.57), 2)
    if has_tables:
        chosen = _tables(chosen, config, seen, characters) | chosen
        if chosen["ngram_width"] > config.hidden:
            raise UsageError(f"--ngram-width can be at most --hidden, which is {config.hidden}.")
    dropouts = _dropouts(chosen, config, seen, characters)
    chosen = _rates(chosen, config, steps, characters) | dropouts | chosen
    chosen.setdefault("val_every", _validation_interval(steps, corpus, batches, has_tables))
    time_steps = 3 * config.layers * seen / chosen["batch"]
    chosen["backend"] = _backend(chosen, seen * _cost(config) * (1 + negatives), time_steps)
    chosen["precision"] = _precision(chosen, config)
    chosen["threads"] = _threads(chosen, config, batches)
    return Recipe(**chosen), batches


def _should_imitate(asked: Settings, corpus: Corpus) -> bool:
    """Not for whoever sets the epochs or a dropout, since they may mean to see overfitting."""
    if "imitation" in asked:
        return asked["imitation"] > 0 and len(corpus.train) in IMITATED
    own = {"epochs", "steps", "dropout", "weight_dropout", "init_from", "train_windows"}
    if own & asked.keys() or corpus.tokenizer.options.boundary or len(corpus.train) not in IMITATED:
        return False
    # In a text that keeps repeating itself, n-grams would blur what a net can learn exactly.
    text = corpus.tokenizer.vocabulary.decode(corpus.train)
    return len({text[start : start + 6] for start in range(len(text))}) > len(text) / 4


def _batch_shape(
    asked: Settings, corpus: Corpus, note: Callable[[str], None], least: int
) -> Settings:
    """A step holds about 2.5 √n characters: a small text needs more, smaller steps."""
    characters = len(corpus.train) - 1
    per_step = min(2048, max(least, 2 ** round(math.log2(2.5 * characters**0.5))))
    if corpus.window:
        seq_len, batch = corpus.window, max(8, per_step // corpus.window)
        most_rows = len(corpus.train) - seq_len
    elif corpus.tokenizer.options.boundary:
        lengths = corpus.examples().lengths
        seq_len, most_rows = min(asked.get("seq_len", 64), int(lengths.max())), len(lengths)
        batch = 16 * max(1, round(per_step / min(seq_len, lengths.mean()) / 16))
    else:
        usual = {256: 16, 512: 32, 1024: 32, 2048: 64}[per_step]
        seq_len = min(asked.get("seq_len", usual), characters)
        batch, most_rows = max(8, per_step // seq_len), characters // seq_len
    fitted = {"batch": min(asked.get("batch", batch), most_rows), "seq_len": seq_len}
    if any(asked.get(key, value) != value for key, value in fitted.items()):
        note("The batch shrinks to {batch} × {seq_len} to fit this text.".format(**fitted))
    return fitted


def _sizes(
    corpus: Corpus, characters: float, work: float, has_tables: bool, imitates: bool
) -> Settings:
    """The width is the smaller of two limits: one from the text's length, one from the budget."""
    for_text, for_budget = 4.5 * characters ** (1 / 3), 0.2 * work**0.25
    symbols = len(corpus.tokenizer.vocabulary)
    if has_tables and (corpus.tokenizer.options.boundary or symbols >= 500):
        for_text, for_budget = 0.8 * for_text, 0.8 * for_budget  # A narrower net gains little here.
    elif has_tables:  # The more text there is to see, the more a narrow and quick net gains.
        narrowing = min(2, max(0.55, (1e6 / characters) ** 0.27))
        # But beyond some nine epochs, width helps more than another pass.
        quick, roomy = 0.012 * work ** (1 / 3) * narrowing, (work / len(corpus.train)) ** 0.5 / 9
        for_text, for_budget = 0.8 * for_text, min(for_budget, max(quick, roomy))
    width = min(max(for_text, 128 * imitates), for_budget)
    layers = 1 if width < 560 else 2  # Two layers of 0.6 the width cost about the same.
    hidden = 32 * max(1, round(width * (1 if layers == 1 else 0.6) / 32))
    return {"hidden": hidden, "layers": layers, "embed": 64 if symbols < 500 else 128}


def _tables(chosen: Settings, config: ModelConfig, seen: float, characters: int) -> Settings:
    rate, decay = (0.1, 1.0) if "init_from" in chosen else (1.0, 3.5)
    return {
        "ngram_order": 8,
        "ngram_rows": math.ceil(min(characters / 9, seen / 20, MOST_ROWS)),
        "ngram_width": min(ROW_WIDTH, config.hidden),
        "ngram_lr": rate,
        "ngram_decay": round(decay * (1 - chosen.get("imitation", 0)), 1),
    }


def _useful_epochs(characters: float, fine_tuning: bool) -> float:
    return min(200, (220 if fine_tuning else 460) * characters ** (-1 / 3))


def _cost(config: ModelConfig) -> int:
    """Multiply-adds to learn from one character: each weight once forward and twice back.

    The first layer's input is a table look-up, so its weights do not count. The softmax and the
    elementwise work do, as the multiply-adds that would take as long.
    """
    products = config.count() - sum(
        map(config.count, ("embedding", "label_embedding", "layers.0.W"))
    )
    return 3 * products + 150 * (config.vocab_size + 2 * config.layers * config.hidden)


def _rates(chosen: Settings, config: ModelConfig, steps: int, characters: int) -> Settings:
    warmup = min(100, steps // 15)
    if chosen["optimizer"] == "sgd":
        return {"lr": 0.2 if "init_from" in chosen else 1.0, "warmup": warmup, "weight_decay": 0.0}
    lr = min(0.015, 0.2 / chosen["hidden"] ** 0.5) * min(1, (2000 / steps) ** 0.25)
    if not config.definition.keep:  # With no keep gate, a high rate makes training unstable.
        lr *= 0.6
    decay = min(0.5, 0.1 * (1e6 / characters) ** 0.25)
    if chosen.get("imitation"):
        decay = min(decay, 5 / (lr * steps))
    if "init_from" in chosen:
        lr, decay = lr / 4, decay / 4
    return {"lr": float(f"{lr:.2g}"), "warmup": warmup, "weight_decay": float(f"{decay:.2g}")}


def _dropouts(chosen: Settings, config: ModelConfig, seen: float, characters: int) -> Settings:
    """The risk of memorising grows with the epochs, and with the parameters for each character."""
    epochs = seen / characters * max(0.01, 1 - chosen.get("imitation", 0))
    tables = min(chosen.get("ngram_rows", 0), characters / 9) * chosen.get("ngram_width", 0)
    risk = math.log2(epochs * min(epochs, (config.count() + tables / 4) / characters))
    # A model that is trained already, or has no keep gate, is more hurt by dropped weights.
    slope = 0.1 if config.definition.keep and "init_from" not in chosen else 0.03
    on_outputs = min(0.05 * risk, 0.1 if risk < 5 else 0.15 if risk < 9 else 0.3)
    on_weights = slope * (risk - 2.5)
    if (
        tables and risk < 2.5
    ):  # A narrow net would spend more time on its masks than they are worth.
        on_outputs = 0.0
    if chosen.get("negatives"):  # A label is easier to memorise than a text.
        on_outputs, on_weights = min(2 * on_outputs, 0.3), on_weights + slope
    if chosen.get("imitation"):
        on_outputs, on_weights = 0.5 * on_outputs, 0.6 * min(on_weights, 0.6)
    # Whoever asks for --dropout 0 means none of either kind.
    on_weights = 0.0 if chosen.get("dropout") == 0 else min(on_weights, 0.5)
    return {
        "dropout": round(max(0.0, on_outputs), 2),
        "weight_dropout": round(max(0.0, on_weights), 2),
    }


def _validation_interval(steps: int, corpus: Corpus, batches: Batches, has_tables: bool) -> int:
    """Twenty validations a run, but never so many that they take a tenth of it."""
    between = (16 if has_tables else 8) * corpus.held_out_characters
    cheap_enough = math.ceil(between / batches.characters_per_step)
    return max(1, cheap_enough, min(steps // 20, 2000))


def _backend(chosen: Settings, multiply_adds: float, time_steps: float) -> str:
    return hardware_in(chosen).backend_for(multiply_adds, time_steps)


def _precision(chosen: Settings, config: ModelConfig) -> str:
    return (
        "float32" if chosen["precision"] == "auto" and config.hidden < 32 else chosen["precision"]
    )


def _threads(chosen: Settings, config: ModelConfig, batches: Batches) -> int:
    length = math.ceil(batches.characters_per_step / chosen["batch"])
    useful = threads_for(chosen["backend"], config.count(), batches.rows, length)
    return min(chosen.get("threads", useful), chosen["batch"])
