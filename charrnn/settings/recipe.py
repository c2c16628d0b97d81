"""Every setting of a training run, with its limits, default and help."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass
from typing import Any

from charrnn.corpus.tokenizer import Tokenizer
from charrnn.engine.cells import BUILT_IN
from charrnn.engine.network.config import (
    MAX_EMBED,
    MAX_HIDDEN,
    MAX_LAYERS,
    MAX_LOOKBACK,
    ModelConfig,
)
from charrnn.engine.ngrams.numbering import MAX_NGRAMS, MAX_ORDER
from charrnn.files.reading import LABELLING
from charrnn.files.text_options import TextOptions
from charrnn.settings.cell_files import CellOption, cell_name
from charrnn.settings.values import (
    OneOf,
    Option,
    delimiter,
    duration,
    line,
    name,
    number,
    switch,
    whole,
)

Settings = dict[str, Any]  # some of a Recipe's fields

BUDGETS = ("epochs", "steps", "time")
MODES = ("lines", "records")
NGRAM_OPTIONS = ("ngram_order", "ngram_rows", "ngram_width", "ngram_lr", "ngram_decay")
READING = (  # These apply wherever text is read.
    "encoding",
    "encoding_errors",
    "include",
    "gutenberg",
    "record_separator",
    "column",
    "sheet",
    "delimiter",
    "no_header",
    "no_quotes",
    "field",
)
# The settings of a run with --classify-only, and all that it accepts.
OF_THE_BAG = (
    "classify_only",
    "lower",
    "letters_only",
    "val_fraction",
    "val_file",
    *MODES,
    *READING,
    *LABELLING,
)
WITHOUT_NETWORK = (*OF_THE_BAG, "seed", "threads")
FRACTION = number(0, 1, ends="[)")


def option(metavar: str, read: Callable[[str], Any], help: str, default: Any = MISSING) -> Any:
    entry = Option(metavar, read, help, None if default is MISSING else default)
    return dataclasses.field(default=default, metadata={"option": entry})


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A run with every choice made. `defaults.py` makes those that have no default here."""

    cell: str = option(
        "NAME", CellOption(), f"One of {', '.join(BUILT_IN)}; or a FILE.cell of equations.", "gru"
    )
    hidden: int = option("N", whole(1, MAX_HIDDEN), "Units in each layer.")
    layers: int = option("N", whole(1, MAX_LAYERS), "Layers in the stack.")
    embed: int = option("N", whole(0, MAX_EMBED), "Size of a character's embedding; 0 is one-hot.")
    dropout: float = option("P", FRACTION, "Fraction of each layer's outputs dropped in training.")
    weight_dropout: float = option(
        "P", FRACTION, "Fraction of the recurrent weights dropped in each step."
    )
    imitation: float | None = option(
        "P",
        number(0, 1),
        "Fraction of the training text that an n-gram model writes. It helps a few pages of prose.",
        None,
    )
    keep_bias: float = option(
        "X",
        number(-100, 100),
        "Initial bias of the keep gate (LSTM's f, GRU's z); 3 starts out remembering.",
        0.0,
    )
    init_std: float | None = option(
        "X",
        number(0, 100),
        "Standard deviation of all initial weights. Otherwise each matrix is scaled to its size.",
        None,
    )

    ngrams: bool | None = option(
        "", switch, "Add n-gram tables to the cell, for a lower loss in the same time.", None
    )
    ngram_order: int | None = option(
        "N", whole(1, MAX_ORDER), "Characters in the longest n-gram.", None
    )
    ngram_rows: int | None = option(
        "N", whole(1, MAX_NGRAMS // 4), "Most n-grams of this text that get a row.", None
    )
    ngram_width: int | None = option(
        "N", whole(1, MAX_HIDDEN), "Numbers in a row; at most --hidden.", None
    )
    ngram_lr: float | None = option("X", number(0, 1000), "The rows' peak learning rate.", None)
    ngram_decay: float | None = option(
        "X", number(0, 1000), "At that peak, rows shrink by a factor of e^X in each epoch.", None
    )
    lookback: int | None = option(
        "N",
        whole(0, MAX_LOOKBACK),
        "Also use what followed similar text in the last N characters; 0 is off.",
        None,
    )

    epochs: float | None = option("N", number(0, 1e9, ends="(]"), "Passes over the text.", None)
    steps: int | None = option("N", whole(1), "Updates of the weights.", None)
    time: float | None = option("TIME", duration, "Time to take, such as 45, 90s, 10m or 8h.", None)
    patience: int | None = option(
        "N", whole(1, 10**6), "Stop after this many validations with no new best.", None
    )

    optimizer: str = option("NAME", OneOf("adamw", "sgd"), "adamw or sgd.", "adamw")
    lr: float = option("X", number(0, math.inf, ends="()"), "Learning rate at its peak.")
    warmup: int = option("N", whole(0, 10**9), "Steps over which the rate rises to its peak.")
    schedule: str = option(
        "NAME",
        OneOf("linear", "constant"),
        "linear lowers the rate to zero at the end of the budget; constant holds it.",
        "linear",
    )
    weight_decay: float = option(
        "X", number(0, 1000), "Each step shrinks the matrices by this times the rate."
    )
    clip: float = option(
        "X", number(0, math.inf, ends="[)"), "Largest global norm of the gradient; 0 is off.", 1.0
    )
    batch: int = option("N", whole(1, 10**6), "Sequences in each step.")
    seq_len: int = option(
        "N", whole(1, 10**6), "Characters that the gradient reaches back through."
    )

    lines: bool = option("", switch, "Learn each line as an example of its own.", False)
    records: bool = option("", switch, "Learn each block between blank lines as an example.", False)
    lower: bool = option("", switch, "Lower-case the text.", False)
    letters_only: bool = option(
        "", switch, "Turn each run of anything but letters into one space.", False
    )
    encoding: str = option("NAME", name, "Python codec for files that have no BOM.", "utf-8")
    encoding_errors: str | None = option(
        "NAME",
        OneOf("strict", "replace", "ignore"),
        "Bytes that do not decode are an error if strict, the default. Or replace or ignore them.",
        None,
    )
    include: Sequence[str] | None = option(
        "GLOB", name, "Of the files in a folder, read only those that match.", None
    )
    gutenberg: bool | None = option(
        "", switch, "Read only what is between Project Gutenberg's START and END lines.", None
    )
    record_separator: str | None = option(
        "TEXT", line, "Records are separated by a line that equals this. Implies --records.", None
    )
    column: str | None = option(
        "NAME", name, "Read a table: each cell of this column is an example.", None
    )
    sheet: str | None = option(
        "NAME", name, "The sheet of a workbook. Otherwise the first that has the column.", None
    )
    delimiter: str | None = option(
        "CHAR",
        delimiter,
        r"The character between cells. Otherwise a comma, a semicolon or \t.",
        None,
    )
    no_header: bool | None = option(
        "", switch, "The table's first row is data, and its columns are named 1, 2, ...", None
    )
    no_quotes: bool | None = option(
        "", switch, "A table's quotation marks are ordinary characters, as in plain TSV.", None
    )
    field: str | None = option(
        "KEY", name, "Read JSON Lines or a .json file: each value of this key is an example.", None
    )
    label_column: str | None = option(
        "NAME", name, "The column or field that has each example's label.", None
    )
    label_by_file: bool | None = option(
        "", switch, "An example's label is the name of its file, without suffixes.", None
    )
    label_by_folder: bool | None = option(
        "", switch, "Each file is an example, and its label is the name of its folder.", None
    )
    label_first: bool | None = option(
        "", switch, "Each line is a label, white space and an example, as for fastText.", None
    )
    classify_only: bool | None = option(
        "", switch, "Fit a classifier and no network, in seconds. It cannot write or score.", None
    )
    negatives: int | None = option(
        "N",
        whole(0, 999),
        "Wrong labels that the network also reads each example under, to tell labels apart. Each "
        "adds the time of a run without them. Otherwise 0.",
        None,
    )
    val_fraction: float = option(
        "P", FRACTION, "Fraction of the text held out for validation.", 0.1
    )
    val_file: str | None = option(
        "FILE", name, "Validate on this file, and hold nothing out.", None
    )
    train_windows: int | None = option(
        "N",
        whole(1, 10**8),
        "Train as d2l.ai does: on the first N windows of --seq-len, one starting at each "
        "character, shuffled, each from the zero state.",
        None,
    )
    val_windows: int | None = option(
        "N", whole(0, 10**6), "With --train-windows, validate on the next N.", None
    )

    seed: int = option("N", whole(0, 2**64 - 1), "Repeats a run exactly. Without it, one is drawn.")
    backend: str = option(
        "NAME",
        OneOf("auto", "numpy", "compiled", "jax"),
        "numpy, compiled, or auto, which compiles when the job is large enough to gain. To "
        "train, jax uses JAX's default device.",
        "auto",
    )
    precision: str = option(
        "NAME",
        OneOf("auto", "float32", "mixed"),
        "mixed multiplies in 16 bits. auto picks it to train or restore, where it is faster.",
        "auto",
    )
    threads: int = option(
        "N", whole(1, 1024), "Threads. Otherwise as many cores as the job can keep busy."
    )
    val_every: int = option("N", whole(1), "Steps between validations.")
    save_every: float = option("TIME", duration, "Time between saves.", 30.0)
    keep_every: int | None = option(
        "N", whole(1), "Also keep the weights of every Nth step, beside the checkpoint.", None
    )
    init_from: str | None = option(
        "MODEL", name, "Fine-tune this checkpoint, or a ready model such as english.", None
    )

    @classmethod
    def of(cls, settings: Settings) -> "Recipe":
        """With --classify-only there is no network, so the sizes and rates of one are 0."""
        if not settings.get("classify_only"):
            return cls(**settings)
        lacking: Settings = {x.name: 0 for x in dataclasses.fields(cls) if x.default is MISSING}
        return cls(**lacking | settings)

    def model_config(self, tokenizer: Tokenizer, equations: str | None) -> ModelConfig:
        """Returns the model's shape, with the most n-gram rows that it may get."""
        return ModelConfig(
            cell=cell_name(self.cell),
            vocab_size=len(tokenizer.vocabulary),
            hidden=self.hidden,
            layers=self.layers,
            embed=self.embed,
            label_count=len(tokenizer.labels),
            equations=equations,
            ngram_rows=self.ngram_rows or 0,
            ngram_width=self.ngram_width or 0,
            lookback=self.lookback or 0,
        )

    @property
    def copies(self) -> int:
        """The number of rows that each example takes in a batch."""
        return 1 + (self.negatives or 0)

    def total_steps(self, steps_per_epoch: int) -> int | None:
        """Returns None when the budget is a time."""
        if self.epochs is not None:
            return math.ceil(round(self.epochs * steps_per_epoch, 6)) or 1
        return self.steps

    def learning_rate(self, step: int, fraction: float) -> float:
        """Returns the rate after `step` steps, which have used this fraction of the budget."""
        rise = min(1.0, (step + 1) / max(1, self.warmup))
        fall = 1 - fraction if self.schedule == "linear" else 1.0
        return self.lr * rise * fall

    def settings(self) -> Settings:
        """Returns the settings that give exactly this recipe."""
        given = {key: value for key, value in dataclasses.asdict(self).items() if value is not None}
        if self.classify_only:
            return {key: value for key, value in given.items() if key in OF_THE_BAG}
        return given


SETTINGS: dict[str, Option] = {
    field.name: field.metadata["option"] for field in dataclasses.fields(Recipe)
}
DEFAULTS: Settings = {
    key: entry.default for key, entry in SETTINGS.items() if entry.default is not None
}


def overridden(earlier: Settings, later: Settings) -> Settings:
    """A later budget replaces an earlier one of any kind, and likewise a later mode."""
    replaced = [key for rivals in (BUDGETS, MODES) if any(map(later.get, rivals)) for key in rivals]
    if later.get("ngrams") is False:  # The options of tables go with them.
        replaced += NGRAM_OPTIONS
    return {key: value for key, value in earlier.items() if key not in replaced} | later


def layered(earlier: Settings, later: Settings) -> Settings:
    """Does what `overridden` does, and also changes earlier settings that conflict with later."""
    if later.get("backend") in ("numpy", "jax") and earlier.get("precision") == "mixed":
        earlier = earlier | {"precision": "float32"}
    if (earlier.get("backend"), later.get("precision")) == ("numpy", "mixed"):
        earlier = earlier | {"backend": "compiled"}
    return overridden(earlier, later)


def reading_in(settings: Mapping[str, Any]) -> Settings:
    """Those of the settings that a `Reader` takes."""
    return {key: settings[key] for key in (*READING, *LABELLING) if key in settings}


def text_options(settings: Settings) -> TextOptions:
    mode = next((mode for mode in MODES if settings.get(mode)), "text")
    letters_only = settings.get("letters_only", False)
    lower, separator = settings.get("lower", False), settings.get("record_separator")
    return TextOptions(
        mode, lower, letters_only, whole_words=letters_only, record_separator=separator
    )
