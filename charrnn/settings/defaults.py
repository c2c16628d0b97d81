"""The settings that the user left open.

The base rule takes the length n of the text, and the work that the run may do:

    characters to see   460 n^⅔, or as many as the work allows
    hidden size         4.5 ∛n, or 0.2 work^¼ if that is less
    embedding           4 √symbols
    characters a step   2.5 √n
    rate                0.2 / √hidden
    dropout             grows with the risk of memorising the text

The constants below adjust it. `benchmarks/defaults.py` measures most of them, on and off.
"""

import math
from collections.abc import Callable

from charrnn.corpus.batches import Batches, make_batches
from charrnn.corpus.corpus import Corpus
from charrnn.engine.network.config import ModelConfig
from charrnn.engine.ngrams.tables import CHARACTERS_A_ROW
from charrnn.files.reading import LABEL_FLAGS
from charrnn.settings.best import SHARE_OF_TWO_LAYERS, best_parts, for_a_long_run, is_long_run
from charrnn.settings.cell_files import cell_name
from charrnn.settings.hardware import hardware_in, threads_for
from charrnn.settings.recipe import BUDGETS, DEFAULTS, NGRAM_OPTIONS, Recipe, Settings, overridden
from charrnn.system.errors import Note, UsageError
from charrnn.system.words import flag

DEFAULT_WORK = 5e12  # Multiply-adds in the longest default run: about a minute on two cores.
LABELLED_WORK = DEFAULT_WORK / 4  # With its bag of n-grams, such a run takes under a minute.
FINE_TUNING_WORK = 1.7e7  # for each character. A large base would soon learn the text by heart.
FIRST_PAGES, LEAST_LATER_SHARE = 25_000, 0.265  # Later characters may get only this share of it.
TYPICAL_SPEED = 5e10  # Multiply-adds a second, until this machine has been measured.
STEPPING_FRACTION = 0.9  # of a timed run

SMALL_TEXT = 150_000  # The shorter running text is than this, the more of it is imitation,
LEAST_REAL = 0.4  # until only this fraction is real.
STRONGEST_FINE_TUNING = 0.25
LOWEST_NGRAM_RATE, ROW_SIZES_A_STEP = 0.25, 5.5  # in fine-tuning. A ready model's rate is up to 2.
NARROWEST_WITH_TABLES = 0.4  # of the usual width. N-gram tables do much of a narrow net's work.
LONGEST_LOOKING_BACK = 1_000_000  # With --lookback too, a longer text narrows it no further.
NARROWEST_EMBEDDING, WIDEST_EMBEDDING = 64, 128
HIGHEST_RATE = 0.015
FEWEST_STEPS = 800  # A timed run that would take fewer gets fewer rows in a batch.

# The characters a second at which a model trains on these batches, with these settings.
MeasureSpeed = Callable[[ModelConfig, Batches, Settings], float]


def complete(
    asked: Settings,
    corpus: Corpus,
    note: Note,
    measure: MeasureSpeed,
    equations: str | None = None,
    strength: float = 1,
    row_size: float = 0,
) -> tuple[Recipe, Batches]:
    """Choose every setting that `asked` lacks. It must hold a seed.

    `measure` is called only if the budget is a time. A `strength` below 1 is for fine-tuning, and
    scales down the length of the run, its rate, its decays and its dropouts. `row_size` is then
    the standard deviation of the values in the base's n-gram rows.
    """
    is_long = is_long_run(asked, corpus)
    asked = _with_preset(asked, corpus)
    chosen, tokenizer = DEFAULTS | _imitation(asked, corpus) | asked, corpus.tokenizer
    chosen["record_separator"] = tokenizer.options.record_separator  # Whole files bring their own.
    if tokenizer.labels:
        chosen["negatives"] = min(asked.get("negatives", 0), len(tokenizer.labels) - 1)
    elif "negatives" in asked:
        raise UsageError(f"--negatives needs labels. Add {LABEL_FLAGS}.")
    given = [key for key in NGRAM_OPTIONS if key in asked]
    if given and not chosen.get("ngrams"):
        raise UsageError(f"{flag(given[0])} goes with --ngrams. Add that, or leave it out.")

    # 1. The text, and its batches.
    characters, real = len(corpus.train) - 1, 1 - chosen.get("imitation", 0)
    n = _effective_length(characters, real)
    chosen |= _batch_shape(asked, corpus, n, note)
    batches = make_batches(corpus, chosen)

    # 2. The model, and how many steps it will take.
    def sized(work: float) -> ModelConfig:
        return ModelConfig(
            cell=cell_name(chosen["cell"]),
            vocab_size=len(tokenizer.vocabulary),
            hidden=asked.get("hidden") or _width(chosen, n, work, characters, is_long),
            layers=asked.get("layers", 2 if is_long else 1),
            embed=asked.get("embed", _embedding(len(tokenizer.vocabulary))),
            label_count=len(tokenizer.labels),
            equations=equations,
            lookback=chosen.get("lookback", 0),
        )

    seconds = chosen.get("time")
    if seconds:
        chosen["backend"] = hardware_in(chosen).backend_for(TYPICAL_SPEED * seconds, 0)
        trial = sized(TYPICAL_SPEED * min(seconds, 60))
        speed = measure(trial, batches, chosen | _hardware(chosen, trial, batches, steps=0))
        work = _cost(trial) * speed * seconds * STEPPING_FRACTION
        config = sized(work)
        seen = work / _cost(config)
        most_rows = _rounded(chosen["batch"] * seen / batches.characters_per_step / FEWEST_STEPS, 8)
        if most_rows < chosen["batch"] and "batch" not in asked:
            chosen["batch"] = most_rows
            batches = make_batches(corpus, chosen)
        steps = math.ceil(seen / batches.characters_per_step)
    else:
        work = LABELLED_WORK if tokenizer.labels else DEFAULT_WORK
        if "init_from" in chosen:
            work = min(work, _fine_tuning_work(characters, strength))
        config = sized(work)
        if not any(map(chosen.get, BUDGETS)):
            seen = min(460 * n ** (2 / 3) * strength**0.5, work / _cost(config))
            chosen["steps"] = math.ceil(seen / batches.characters_per_step)
        steps = chosen.get("steps") or math.ceil(chosen["epochs"] * batches.steps_per_epoch)
    seen = steps * batches.characters_per_step

    # 3. How it learns.
    rule: Settings = {"hidden": config.hidden, "layers": config.layers, "embed": config.embed}
    rule |= _rates(chosen, config, n, steps, strength)
    epochs = seen / characters * max(real, 0.01)
    if chosen.get("ngrams"):
        if asked.get("ngram_width", 0) > config.hidden:
            raise UsageError(f"--ngram-width can be at most --hidden, which is {config.hidden}.")
        rule |= {
            "ngram_order": 8,
            "ngram_rows": math.ceil(min(characters / CHARACTERS_A_ROW, seen / 20, 600_000)),
            "ngram_width": min(32, config.hidden),
            "ngram_lr": 1.0 if strength == 1 else _fine_tuning_ngram_rate(row_size, epochs),
            "ngram_decay": round(3.5 * strength * real, 1),
        }
    if is_long:
        rule = for_a_long_run(rule, epochs)
    rule |= _dropouts(epochs, config.count(), n, strength)
    if asked.get("dropout") == 0:  # Whoever asks for no dropout gets neither kind.
        rule["weight_dropout"] = 0.0

    # 4. Twenty validations a run, but never so many that they take a tenth of it. In a timed run,
    # where they cost steps, it is a thirtieth.
    between = (24 if seconds else 8) * corpus.held_out_characters
    cheap_enough = math.ceil(between / batches.characters_per_step)
    rule["val_every"] = max(1, cheap_enough, min(steps // 20, 2000))
    return Recipe(**rule | chosen | _hardware(chosen, config, batches, steps)), batches


def _with_preset(asked: Settings, corpus: Corpus) -> Settings:
    """Put the parts of `--preset best` in place of its name. Other presets were read from YAML."""
    if "preset" not in asked:
        return asked
    work = TYPICAL_SPEED * asked["time"] if asked.get("time") else DEFAULT_WORK
    own = {key: value for key, value in asked.items() if key != "preset"}
    return overridden(best_parts(corpus, work, is_timed="time" in asked), own)


def _effective_length(characters: int, real: float) -> float:
    """A text that is mixed with imitation counts as a longer one, but no longer than SMALL_TEXT."""
    if characters >= SMALL_TEXT:
        return characters
    return min(characters / max(real, LEAST_REAL) ** 3, SMALL_TEXT)


def _rounded(value: float, unit: int) -> int:
    return unit * max(1, round(value / unit))


def _imitation(asked: Settings, corpus: Corpus) -> Settings:
    """A budget in epochs or steps is spent on the real text alone."""
    if asked.get("imitation") and not corpus.is_running:
        other = "--train-windows" if corpus.window else corpus.tokenizer.options.mode
        raise UsageError(f"--imitation is for running text, not {other}. Leave --imitation out.")
    own = {"epochs", "steps", "init_from"}
    if own & asked.keys() or not corpus.is_running or len(corpus.train) >= SMALL_TEXT:
        return {}
    text = corpus.tokenizer.vocabulary.decode(corpus.train)
    share = 1 - max(LEAST_REAL, (len(text) / SMALL_TEXT) ** 0.25)
    # In a text that keeps repeating itself, n-grams would blur what a net can learn exactly.
    distinct = len({text[start : start + 6] for start in range(len(text))}) / len(text)
    share = round(share * min(1, 4 * distinct - 1), 2)
    return {"imitation": share} if share > 0 else {}


def _batch_shape(asked: Settings, corpus: Corpus, n: float, note: Note) -> Settings:
    """A step holds a power of two of characters, from 256 to 2,048."""
    power, characters = min(11, max(8, round(math.log2(2.5 * n**0.5)))), len(corpus.train) - 1
    if corpus.tokenizer.options.boundary:
        lengths = corpus.examples.lengths
        seq_len, most_rows = min(asked.get("seq_len", 64), int(lengths.max())), len(lengths)
        usual_length = min(seq_len, lengths.mean())
    else:
        usual_length = corpus.window or min(
            asked.get("seq_len", 2 ** ((power + 1) // 2)), characters
        )
        seq_len = usual_length
        most_rows = len(corpus.train) - seq_len if corpus.window else characters // seq_len
    batch = min(asked.get("batch", _rounded(2**power / usual_length, 8)), most_rows)
    if (asked.get("batch", batch), asked.get("seq_len", seq_len)) != (batch, seq_len):
        note(f"The batch shrinks to {batch} × {seq_len} to fit this text.")
    return {"batch": batch, "seq_len": seq_len}


def _width(chosen: Settings, n: float, work: float, characters: int, is_long: bool) -> int:
    width = 0.2 * work**0.25
    if chosen.get("ngrams"):  # It narrows until the work is enough for about nine epochs.
        characters = min(characters, LONGEST_LOOKING_BACK) if chosen.get("lookback") else characters
        width = min(width, max(NARROWEST_WITH_TABLES * width, (work / characters) ** 0.5 / 9))
    width = min(width, 4.5 * n ** (1 / 3))
    if is_long:
        width *= SHARE_OF_TWO_LAYERS
    return max(_rounded(width, 32), chosen.get("ngram_width", 0))


def _embedding(symbols: int) -> int:
    return min(WIDEST_EMBEDDING, max(NARROWEST_EMBEDDING, _rounded(4 * symbols**0.5, 32)))


def _cost(config: ModelConfig) -> int:
    """Multiply-adds to learn from one character: each weight once forward and twice back.

    The first layer's input is looked up, so its weights do not count. The softmax and the
    elementwise work and looking back do, as the multiply-adds that would take as long.
    """
    looked_up = sum(map(config.count, ("embedding", "label_embedding", "layers.0.W")))
    elementwise = config.vocab_size + 2 * config.layers * config.hidden
    return 3 * (config.count() - looked_up) + 150 * elementwise + config.search_work


def _rates(
    chosen: Settings, config: ModelConfig, n: float, steps: int, strength: float
) -> Settings:
    rate, decay = 0.2 / config.hidden**0.5, min(0.5, 0.1 * (1e6 / n) ** 0.25)
    if not (chosen.get("time") and config.lookback):  # There a net is narrow only to be quick.
        rate = min(rate, HIGHEST_RATE)
    if chosen["optimizer"] == "sgd":
        rate, decay = 1.0, 0.0
    rate, decay = (float(f"{value * strength:.2g}") for value in (rate, decay))
    return {"lr": rate, "weight_decay": decay, "warmup": min(100, steps // 15)}


def _fine_tuning_work(characters: int, strength: float) -> float:
    """A base that already fits a book gains little from a second pass over it."""
    first = min(characters, FIRST_PAGES)
    share = min(1, max(LEAST_LATER_SHARE, strength / STRONGEST_FINE_TUNING))
    return FINE_TUNING_WORK * (first + share * (characters - first))


def _fine_tuning_ngram_rate(row_size: float, epochs: float) -> float:
    """Large rows can take large steps, unless several passes would teach them the text by heart."""
    return round(max(LOWEST_NGRAM_RATE, ROW_SIZES_A_STEP * row_size / max(1, epochs) ** 2), 2)


def _dropouts(epochs: float, weights: int, n: float, strength: float) -> Settings:
    """Both grow with the risk of memorising, which takes many epochs and many weights."""
    risk = math.log2(epochs * min(epochs, weights / n))
    on_outputs = min(0.3, 0.035 * risk) * min(1, strength / STRONGEST_FINE_TUNING)
    on_weights = min(0.5, 0.1 * (risk - 2.5)) * strength
    return {
        "dropout": round(max(0.0, on_outputs), 2),
        "weight_dropout": round(max(0.0, on_weights), 2),
    }


def _hardware(chosen: Settings, config: ModelConfig, batches: Batches, steps: int) -> Settings:
    """A precision of "auto" is left for the backend to choose, which knows the processor."""
    time = math.ceil(batches.characters_per_step / chosen["batch"])
    work = steps * time * batches.rows * _cost(config)
    backend = hardware_in(chosen).backend_for(work, 3 * config.layers * steps * time)
    precision = chosen["precision"]
    if precision == "auto" and backend == "jax":
        precision = "float32"
    threads = chosen.get("threads") or threads_for(backend, config.count(), batches.rows, time)
    return {
        "backend": backend,
        "precision": precision,
        "threads": min(threads, chosen["batch"]),
    }
