"""A model as one ES module, and as a page that is built on it. Neither holds a path or its run."""

import base64
import hashlib
from types import ModuleType
from typing import NamedTuple

import numpy as np

from charrnn.checkpoint import eight_bits
from charrnn.checkpoint.bag import LONGEST_TEXT, ORDER, START
from charrnn.checkpoint.calibration import Calibration
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.description import bag_title, most_surprise, shared_name, title
from charrnn.corpus.tokenizer import Tokenizer
from charrnn.engine.backends import votes
from charrnn.engine.backends.primitives import NORM_EPSILON, SYMBOL_BITS
from charrnn.engine.batch import UNKNOWN_COST
from charrnn.engine.network import lookback
from charrnn.engine.network.config import ModelConfig
from charrnn.engine.ngrams.numbering import SYMBOL, Ngrams
from charrnn.files.decoding import JOINERS
from charrnn.jobs.export.js_cell import step_function
from charrnn.predict import passages, people, tempering
from charrnn.predict.shortlist import SHORTLIST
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
# WebKit copies an element's text for each piece of the file that arrives, so the time that it takes
# grows with the square of that text's length. A page has its weights in many short elements.
PIECE = 65_536  # characters
SCRIPTS = ("weights.js", "text.js", "bag.js")
PAGE_SCRIPTS = ("pieces.js", "gates.js", "slices.js", "storage.js", "labels.js")
NETWORK_SCRIPTS = ("lookback.js", "network.js", "prose.js", "model.js")
HEADER = """\
// A character language model, exported by charrnn. It needs nothing but this file.
//
//   import { sample, next, score, classify, labels } from "./this-file.mjs";
//   sample({ prefix, length, temperature, topK, topP, stop, label, guidance, seed });
//
// Each of those five is described where it is exported. A model that was trained with
// --classify-only has just the last two.
"""


class Module(NamedTuple):
    code: str  # It gets its weights by calling `packed`, which is not in it.
    packed: str  # in base 64


class Blocks(NamedTuple):
    """A block is a float32 scale, and then `size` whole multiples of it. The last may be short."""

    content: bytes
    size: int
    bits: int  # of a multiple
    is_exact: bool  # to the precision of float32


def to_js(saved: Checkpoint) -> bytes:
    count = saved.config.parameters if saved.network else 0
    if count > MOST_IN_A_MODULE:
        raise UsageError(
            f"This model has {count:,} parameters, and a module holds {MOST_IN_A_MODULE:,}. "
            "Train a smaller one, or use --format weights."
        )
    code, packed = _module(saved)
    return f'{code}\nfunction packed() {{\n  return "{packed}";\n}}\n'.encode()


def to_html(saved: Checkpoint) -> bytes:
    if saved.bag and not saved.network:
        view: dict[str, object] = {"about": f"The model is {bag_title(saved.bag)}."}
        return _page(saved, view, markup=["classifier.html"], scripts=["classifier.js"])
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
    view = {
        "about": f"{title(config)}: {config.parameters:,} parameters",
        "slabs": slabs,
        "mostSurprise": most_surprise(config.vocab_size),
    }
    return _page(saved, view, ["play.html", "gates.html"], ["rereading.js", "play.js"])


def _page(
    saved: Checkpoint, view: dict[str, object], markup: list[str], scripts: list[str]
) -> bytes:
    """The markup comes before the weights, so that it shows while they load."""
    code, packed = _module(saved)
    digest = hashlib.sha256(packed.encode()).hexdigest()[:16]
    pieces = [
        f'<script type="text/plain" class="weights">{packed[at : at + PIECE]}</script>'
        for at in range(0, len(packed), PIECE)
    ]
    script = pages.script(
        code,
        f"const VIEW = {pages.literal(view | {'digest': digest})};",
        *map(pages.source, [*PAGE_SCRIPTS, *scripts]),
    )
    sections = [*map(pages.source, markup), *pieces, script]
    return pages.page(shared_name(saved), *sections, styles=("gates.css", "play.css"))


def _module(saved: Checkpoint) -> Module:
    network, bag, facts = saved.network, saved.bag, _text_facts(saved.tokenizer)
    tensors: dict[str, Array] = {}
    ngrams = {}  # each set, with the size of its alphabet
    scripts = list(map(pages.source, NETWORK_SCRIPTS if network else ["no_network.js"]))
    if network:
        facts |= _network_facts(saved)
        comment = "// One time step of the cell. On entry, the first slabs of `now` hold Wx + b."
        scripts = [comment, step_function(network.config.definition), *scripts]
        tensors |= network.named
        if ngram_tables := network.ngram_tables:
            tensors["ngrams.rows"] = ngram_tables.rows
            ngrams["tables"] = (ngram_tables.ngrams, network.config.vocab_size)
    if bag:
        facts["bag"] = bag.facts() | {"start": START, "order": ORDER, "longestText": LONGEST_TEXT}
        tensors |= {"bag.W": bag.W, "bag.importance": bag.importance}
        ngrams["bag"] = bag.ngrams, len(bag.alphabet)
    blocks = {name: _blocks(name, values) for name, values in tensors.items()}
    facts |= {
        "ngrams": {name: len(own.keys) for name, (own, _) in ngrams.items()},
        "shapes": {name: values.shape for name, values in tensors.items()},
        "blocks": {name: {"size": own.size, "bits": own.bits} for name, own in blocks.items()},
    }
    lines = "".join(f"  {key}: {pages.literal(value)},\n" for key, value in facts.items())
    keys = [_keys(*pair) for pair in ngrams.values()]
    packed = b"".join([*(own.content for own in blocks.values()), *keys])
    parts = [HEADER, f"const MODEL = {{\n{lines}}};\n", *map(pages.source, SCRIPTS), *scripts]
    return Module("\n".join(parts), base64.b64encode(packed).decode())


def _text_facts(tokenizer: Tokenizer) -> dict[str, object]:
    options = tokenizer.options
    return {
        "labels": list(tokenizer.labels),
        "prior": tokenizer.prior.tolist(),
        "mode": options.mode,
        "boundary": options.boundary,
        "separator": options.record_separator,
        "lower": options.lower,
        "lettersOnly": options.letters_only,
        "wholeWords": options.whole_words,
        "joiners": JOINERS,
    }


def _network_facts(saved: Checkpoint) -> dict[str, object]:
    config, tokenizer, cell = saved.config, saved.tokenizer, saved.config.definition
    return {
        "characters": tokenizer.vocabulary.characters,
        "opening": tokenizer.opening,
        "labelTemperature": (saved.calibration or Calibration()).temperature,
        "shortlist": SHORTLIST,
        "length": LENGTHS[tokenizer.options.mode],
        "temperature": default_temperature(tokenizer.options.mode, config.vocab_size),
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
        "normEpsilon": NORM_EPSILON,
    }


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


def _blocks(name: str, tensor: Array) -> Blocks:
    """In eight bits where that loses nothing, as in a ready model. Otherwise in sixteen."""
    small = _rounded(tensor, eight_bits.BLOCK, bits=8)
    if small.is_exact:
        return small
    # Each output bias has a scale of its own, since an imported one can be −1,000.
    return _rounded(tensor, 1 if name == "output.b" else BLOCK, bits=16)


def _rounded(tensor: Array, size: int, bits: int) -> Blocks:
    spare, width, largest = -tensor.size % size, bits // 8, 2 ** (bits - 1) - 1
    values = np.append(tensor, np.zeros(spare, np.float32)).reshape(-1, size)
    blocks = np.zeros(len(values), [("scale", "<f4"), ("multiples", f"<i{width}", (size,))])
    blocks["scale"] = np.maximum(np.abs(values).max(axis=1) / largest, np.finfo(np.float32).tiny)
    multiples = values / blocks["scale"][:, None]
    blocks["multiples"] = np.rint(multiples)
    is_exact = np.allclose(multiples, blocks["multiples"], rtol=1e-6, atol=0)
    return Blocks(blocks.tobytes()[: blocks.nbytes - width * spare], size, bits, is_exact)


def _keys(ngrams: Ngrams, symbols: int) -> bytes:
    """The distance from each key to the next, in bytes that hold seven of its bits each.

    The lowest seven come first. The eighth bit says that more follow.
    """
    numbers = np.diff((ngrams.keys >> SYMBOL_BITS) * symbols + (ngrams.keys & SYMBOL))
    rests = numbers[:, None] >> np.arange(0, 42, 7)
    return (rests & 127 | (rests > 127) << 7)[rests > 0].astype(np.uint8).tobytes()
