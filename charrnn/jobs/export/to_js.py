"""A model as one ES module, and as a page that is built on it. Neither holds a path or its run."""

import base64
from types import ModuleType

import numpy as np

from charrnn.checkpoint.bag import LONGEST_TEXT, ORDER, START
from charrnn.checkpoint.calibration import Calibration
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.description import most_surprise, shared_name, title
from charrnn.engine.backends import votes
from charrnn.engine.backends.primitives import NORM_EPSILON, SYMBOL_BITS
from charrnn.engine.batch import UNKNOWN_COST
from charrnn.engine.network import lookback
from charrnn.engine.network.config import ModelConfig
from charrnn.engine.ngrams.numbering import SYMBOL, Ngrams
from charrnn.files.decoding import JOINERS
from charrnn.jobs.export.js_cell import step_function
from charrnn.predict import passages, people, tempering
from charrnn.settings.options import (
    CANDIDATES,
    GUIDANCE,
    LENGTHS,
    TRIAL_LENGTH,
    default_temperature,
)
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError
from charrnn.web import pages

BLOCK = 64  # weights that share a scale
MOST_IN_A_MODULE, MOST_IN_A_PAGE = 100_000_000, 20_000_000  # parameters
MOST_WORK_IN_A_PAGE = 10_000_000  # multiply-adds a character, while a page cannot respond
SCRIPTS = ("lookback.js", "network.js", "text.js", "bag.js", "prose.js", "model.js")
HEADER = """\
// A character language model, exported by charrnn. It needs nothing but this file.
//
//   import { sample, next, score, classify, labels } from "./this-file.mjs";
//   sample({ prefix, length, temperature, topK, topP, stop, label, guidance, seed });
//
// Those five are described near the end, just before the weights.
"""


def to_js(saved: Checkpoint) -> bytes:
    count = saved.config.parameters
    if count > MOST_IN_A_MODULE:
        raise UsageError(
            f"This model has {count:,} parameters, and a module holds {MOST_IN_A_MODULE:,}. "
            "Train a smaller one, or use --format weights."
        )
    return _module(saved).encode()


def to_html(saved: Checkpoint) -> bytes:
    config = saved.config
    if config.parameters > MOST_IN_A_PAGE or config.count() > MOST_WORK_IN_A_PAGE:
        raise UsageError(
            f"This model is too large for a page: it has {config.parameters:,} parameters, and a "
            f"page holds {MOST_WORK_IN_A_PAGE:,}, or {MOST_IN_A_PAGE:,} with n-gram tables. "
            "Train a smaller one, or use `export --format js`."
        )
    cell = config.definition
    slabs = [
        {"layer": layer + 1, "name": words, "slab": cell.slabs[name]}
        for layer in range(config.layers)
        for name, words in cell.titles().items()
    ]
    view = {"slabs": slabs, "mostSurprise": most_surprise(config.vocab_size)}
    script = pages.script(
        _module(saved),
        f"const VIEW = {pages.literal(view)};",
        *map(pages.source, ("gates.js", "play.js")),
    )
    markup = map(pages.source, ("play.html", "gates.html"))
    lead = f'<p class="hint">{pages.text(title(config))}: {config.parameters:,} parameters</p>'
    return pages.page(shared_name(saved), lead, *markup, script, styles=("gates.css", "play.css"))


def _module(saved: Checkpoint) -> str:
    weights, tokenizer = saved.weights, saved.tokenizer
    config, options, cell = weights.config, tokenizer.options, weights.config.definition
    # A matrix gets a row for each of its outputs.
    tensors = {name: x.swapaxes(1, 2) if x.ndim == 3 else x for name, x in weights.named.items()}
    ngrams = {}  # each set, with the size of its alphabet
    if ngram_tables := weights.ngram_tables:
        tensors["ngrams.rows"] = ngram_tables.rows
        ngrams["tables"] = (ngram_tables.ngrams, config.vocab_size)
    if bag := saved.bag:
        tensors |= {"bag.W": bag.W, "bag.importance": bag.importance}
        ngrams["bag"] = bag.ngrams, len(bag.alphabet)
    # Each output bias has a scale of its own, since an imported one can be −1,000.
    blocks = {name: 1 if name == "output.b" else BLOCK for name in tensors}
    facts = {
        "characters": tokenizer.vocabulary.characters,
        "labels": list(tokenizer.labels),
        "prior": tokenizer.prior.tolist(),
        "labelTemperature": (saved.calibration or Calibration()).temperature,
        "mode": options.mode,
        "boundary": options.boundary,
        "opening": tokenizer.opening,
        "separator": options.record_separator,
        "lower": options.lower,
        "lettersOnly": options.letters_only,
        "wholeWords": options.whole_words,
        "joiners": JOINERS,
        "length": LENGTHS[options.mode],
        "temperature": default_temperature(options.mode, config.vocab_size),
        "guidance": {"usual": GUIDANCE, "candidates": CANDIDATES, "trialLength": TRIAL_LENGTH},
        "passage": _constants(
            passages, "SPEECH SENTENCE LINE WORD LONGEST AHEAD LIKELY MARKS WIDE_MARKS CLOSERS"
        ),
        "people": _constants(people, "REACH HIGHEST RISING STRANGE"),
        "unknownCost": UNKNOWN_COST,
        "hidden": config.hidden,
        "layers": config.layers,
        "slabs": cell.slab_count,
        "biases": cell.biases,
        "candidate": cell.candidate_W,
        "output": cell.slabs["h"],
        "lookback": _lookback(config),
        "bag": _bag(saved),
        "ngrams": {name: len(own.keys) for name, (own, _) in ngrams.items()},
        "normEpsilon": NORM_EPSILON,
        "shapes": {name: values.shape for name, values in tensors.items()},
        "blocks": blocks,
    }
    lines = "".join(f"  {key}: {pages.literal(value)},\n" for key, value in facts.items())
    keys = [_keys(*pair) for pair in ngrams.values()]
    packed = base64.b64encode(
        b"".join([*map(_blocks, tensors.values(), blocks.values()), *keys])
    ).decode()
    return "\n".join(
        [
            HEADER,
            f"const MODEL = {{\n{lines}}};\n",
            "// One time step of the cell. On entry, the first slabs of `now` hold Wx + b.",
            step_function(cell),
            *map(pages.source, SCRIPTS),
            f'function packed() {{\n  return "{packed}";\n}}\n',
        ]
    )


def _constants(module: ModuleType, names: str) -> dict[str, object]:
    return {name: getattr(module, name) for name in names.split()}


def _lookback(config: ModelConfig) -> dict[str, object] | None:
    if not config.lookback:
        return None
    return {
        "characters": config.lookback,
        "recent": votes.recent_votes(config.vocab_size, config.lookback),
        "lengths": votes.LENGTHS,
        "nearest": votes.NEAREST,
        "fading": lookback.FADING,
        "largestPower": lookback.LARGEST_POWER,
        "penalty": tempering.PENALTY,
        "fullStrength": tempering.FULL_STRENGTH,
    }


def _bag(saved: Checkpoint) -> dict[str, object] | None:
    if not saved.bag:
        return None
    return saved.bag.facts() | {"start": START, "order": ORDER, "longestText": LONGEST_TEXT}


def _blocks(tensor: Array, size: int) -> bytes:
    """A block is a scale, then 16-bit multiples of it, which are more exact than float16."""
    spare = -tensor.size % size
    values = np.append(tensor, np.zeros(spare, np.float32)).reshape(-1, size)
    blocks = np.zeros(len(values), [("scale", "<f4"), ("multiples", "<i2", (size,))])
    blocks["scale"] = np.maximum(np.abs(values).max(axis=1) / 32_767, np.finfo(np.float32).tiny)
    blocks["multiples"] = np.rint(values / blocks["scale"][:, None])
    return blocks.tobytes()[: blocks.nbytes - 2 * spare]


def _keys(ngrams: Ngrams, symbols: int) -> bytes:
    """The distance from each key to the next, in bytes that hold seven of its bits each.

    The lowest seven come first. The eighth bit says that more follow.
    """
    numbers = np.diff((ngrams.keys >> SYMBOL_BITS) * symbols + (ngrams.keys & SYMBOL))
    rests = numbers[:, None] >> np.arange(0, 42, 7)
    return (rests & 127 | (rests > 127) << 7)[rests > 0].astype(np.uint8).tobytes()
