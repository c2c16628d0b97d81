"""The list of options. Flags, YAML files, Python arguments and checkpoints are read through it."""

import difflib
import functools
import math
import secrets
from collections.abc import Callable, Collection, Mapping
from typing import Any, ParamSpec, TypeVar

from charrnn.engine.network.config import MAX_VOCAB
from charrnn.settings.recipe import BUDGETS, MODES, READING, SETTINGS, Settings
from charrnn.settings.values import OneOf, Option, name, number, read_value, switch, whole
from charrnn.system.errors import UsageError
from charrnn.system.words import flag

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

TEMPERATURE, SPELLING_TEMPERATURE = 0.8, 0.6
LARGEST_ALPHABET = 1000  # symbols. Beyond it, as in Chinese, each is a word or a syllable.
LENGTHS = {"text": 500, "lines": 1_000, "records": 10_000}
GUIDANCE, CANDIDATES = 1.0, 8  # Guidance chooses each sample from among so many.
TRIAL_LENGTH = 100  # of the samples that show which labels go with a prefix
MAX_RUN = 10_000
SPAN, MAX_SPAN = 40, 2000
VARIABLE = ("ngrams",)  # The other switches change the text, which the runs of a grid must share.

# These are in the order of --help. The settings of a training run are in recipe.py.
OPTIONS: dict[str, Option] = {
    "model": Option(
        "PATH",
        str,
        "The checkpoint, or a ready model such as english. Otherwise the newest saved from here.",
    ),
    "prefix": Option("TEXT", str, "Text to continue."),
    "prefix_file": Option("FILE", str, "Continue this file, exactly as it stands; - is stdin."),
    "label": Option(
        "NAME", str, "One of the model's labels. Otherwise all, by how likely each is."
    ),
    "each_label": Option("", switch, "Write --count samples for every label."),
    "guidance": Option(
        "X",
        number(0, math.inf, ends="[)"),
        "How far to favour samples that are true to their label; 0 not at all.",
        f"{GUIDANCE:g} with --label or --each-label, unless the temperature is 0 or 1",
    ),
    "length": Option(
        "N",
        whole(0),
        "Most new characters in a sample.",
        "{text} and on to a sentence's end; {lines} a line, {records} a record".format(**LENGTHS),
    ),
    "temperature": Option(
        "X",
        number(0, math.inf, ends="[)"),
        "Higher is more varied; 0 always takes the likeliest.",
        f"{SPELLING_TEMPERATURE}; {TEMPERATURE} for lines, records and the likes of Chinese",
    ),
    "top_k": Option("N", whole(1), "Choose among the N likeliest only."),
    "top_p": Option(
        "P", number(0, 1, ends="(]"), "Choose among the fewest whose probabilities add up to P."
    ),
    "count": Option("N", whole(1), "Samples to write.", 1),
    "stop": Option("TEXT", str, r"End a sample before this. Knows \n \t \\."),
    "match": Option("REGEX", str, "The whole sample, prefix included, matches this."),
    "min_length": Option("N", whole(0), "Fewest new characters in a sample."),
    "avoid": Option("TEXT", str, r"Never write this, in any letter case. Knows \n \t \\."),
    "avoid_file": Option("FILE", str, "Avoid each line of this file."),
    "words_from": Option("FILE", str, "Write only the words of this text or list."),
    "max_repeat": Option(
        "N", whole(0, MAX_RUN), "No run of more than N characters comes twice in a sample."
    ),
    "unique": Option("", switch, "Print no sample twice."),
    "novel_against": Option("FILE", str, "Print no sample that is in this file."),
    "min_distance": Option(
        "N", whole(1), "At least N edits from that file's examples and, with --unique, each other."
    ),
    "max_copy": Option(
        "N", whole(0, MAX_RUN), "No run of more than N new characters is in that file."
    ),
    "top": Option("N", whole(1), "How many to show.", 10),
    "window": Option("N", whole(1), "Restart the state every N predictions."),
    "adapt": Option("", switch, "Keep learning from what has been scored, unsaved."),
    "per_line": Option("", switch, "Score each line, and name the model that fits best."),
    "annotate": Option(
        "", switch, "Give every row back, with score_loss and score_percentile added."
    ),
    "worst": Option("N", whole(1), "List only the N least likely lines."),
    "above": Option(
        "P", number(0, 100), "Print just the rows that score worse than P% of held-out lines."
    ),
    "below": Option("P", number(0, 100), "Print just the rows whose percentile is below P."),
    "exact_case": Option(
        "", switch, "Rank each line as it is typed, and not in the likeliest of its usual cases."
    ),
    "explain": Option("N", whole(1), "Add the N pieces of each row that most favour its label."),
    "unsure": Option(
        "P",
        number(0, 100),
        "Give no label to a row that fits as badly as the worst P% of held-out rows.",
    ),
    "prior": Option(
        "NAME",
        OneOf("counts", "uniform"),
        "counts expects labels as often as they occurred; uniform expects all alike.",
        "counts",
    ),
    "accents": Option("", switch, "Put back the accents and other marks of letters."),
    "case": Option("", switch, "Put back capitals and small letters."),
    "spaces": Option("", switch, "Put back the spaces between words."),
    "fill": Option("CHAR", str, "Each CHAR is a gap. Fill it with the likeliest character."),
    "keep": Option("REGEX", str, "Leave text that matches this as it is."),
    "changes": Option("", switch, "List the changed words, each with its place and probability."),
    "text": Option("TEXT", str, "The text to read."),
    "file": Option("FILE", str, "Read the start of this file."),
    "layer": Option("N", whole(1), "Show only this layer, counting from 1."),
    "unit": Option("N", whole(0), "Show this unit, from 0, and not the mean."),
    "span": Option("N", whole(1, MAX_SPAN), "The farthest distance.", SPAN),
    "show_config": Option("", switch, "Print the YAML that repeats the model's run."),
    "vocab_size": Option(
        "N", whole(2, MAX_VOCAB), "Symbols: the distinct characters, and one for unknown ones."
    ),
    "format": Option(
        "NAME",
        OneOf("js", "html", "onnx", "torch", "weights"),
        "js, one ES module; html, a page to play in; onnx; torch, a state dict in safetensors; or "
        "weights, a checkpoint that cannot resume.",
    ),
    "vocab": Option("FILE", str, "A JSON list of the characters by index."),
    "nonlinearity": Option(
        "NAME", OneOf("tanh", "relu"), "tanh or relu: a plain RNN's weights do not say which."
    ),
    "seeds": Option("N", whole(1), "Runs of each, from --seed up.", 1),
    "vary": Option("NAME", OneOf(*VARIABLE), "Run with this switch off and on: ngrams."),
    "test_file": Option("FILE", name, "Add each model's loss on this. It chooses nothing."),
    "preset": Option(
        "NAME",
        OneOf("best", "char-rnn", "d2l"),
        "best, for the lowest loss on this text; or the recipe of d2l or of char-rnn.",
    ),
    "config": Option("FILE", str, "Settings in YAML, named as these options."),
    "resume": Option("MODEL", name, "Finish this run, in place. A new budget is a total."),
    "out": Option("PATH", name, "The file to write."),
    "csv": Option("FILE", str, "Save the curves as a table."),
    "plot": Option("FILE", str, "Save a picture, .png or .svg."),
    "html": Option("FILE", str, "Save a page that works offline."),
    "force": Option("", switch, "Replace an output that exists."),
    "json": Option("", switch, "Print the result as JSON."),
    **SETTINGS,
    "mpi": Option("", switch, "Share the work among the ranks of an MPI job."),
}

# The settings that take a number or one of a few names, and so can be given a list.
LISTABLE = [
    key for key in SETTINGS if OPTIONS[key].read not in (name, switch) and key not in READING
]
# Their value is a list.
REPEATABLE = ("include", "stop", "avoid", "avoid_file", "words_from", "novel_against", "keep")


def default_temperature(mode: str, vocab_size: int) -> float:
    """Prose needs a low one to spell. With no words to spell, that would only make it repeat."""
    is_spelt = mode == "text" and vocab_size <= LARGEST_ALPHABET
    return SPELLING_TEMPERATURE if is_spelt else TEMPERATURE


def draw_seed() -> int:
    return secrets.randbelow(1_000_000)


def read_option(key: str, value: object, subject: str = "") -> Any:
    """Checks and converts a value. An error names it as `subject`, or else by its flag."""
    subject = subject or flag(key)
    if key in REPEATABLE:
        values = value if isinstance(value, list | tuple) else [value]
        return [read_value(subject, OPTIONS[key].read, one) for one in values]
    if isinstance(value, list | tuple):
        raise UsageError(f"{subject} takes one value, not a list.")
    return read_value(subject, OPTIONS[key].read, value)


def read_settings(
    values: Mapping[str, object], source: str = "", also: Collection[str] = ()
) -> Settings:
    """Reads the settings of a run, and `also` these other options. `source` names their file."""
    settings, known = {}, [*SETTINGS, *also]
    for key, value in values.items():
        subject = f"In {source}, {flag(key)[2:]}" if source else flag(key)
        if key not in known:
            close = difflib.get_close_matches(key, known, 1)
            hint = f"Did you mean {flag(close[0])[2:]}?" if close else "See `charrnn train --help`."
            raise UsageError(f"{subject[:200]} is not a setting. {hint}")
        if value is not None:
            settings[key] = read_option(key, value, subject)
    for rivals in (BUDGETS, MODES):
        given = [flag(key) for key in rivals if settings.get(key)]
        if len(given) > 1:
            where = f" in {source}" if source else ""
            raise UsageError(f"{' and '.join(given)} cannot go together{where}. Choose one.")
    return settings


def checked(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Reads each keyword argument that takes a number or a choice. None stands for the default."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Returned:
        for key, value in list(keywords.items()):
            if key not in OPTIONS or OPTIONS[key].read in (str, name, switch):
                continue
            if isinstance(value, str) and key not in (*SETTINGS, "prior"):
                raise UsageError(f"{flag(key)} must be a number, not the string {value!r:.60}.")
            if keywords.pop(key) is not None:
                keywords[key] = read_option(key, value)
        return function(*arguments, **keywords)

    return call
