"""A model's shape and its parameter counts, as `charrnn info` and a notebook report them."""

import math
from typing import Any

from charrnn.checkpoint.bag import Accuracy, Bag
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.layout import SUFFIX
from charrnn.checkpoint.records import A_PATH, without_record
from charrnn.engine.network.config import ModelConfig
from charrnn.system.words import counted


def sizes(config: ModelConfig) -> str:
    source = f"embedding {config.embed}" if config.embed else "one-hot input"
    labels = f", {counted(config.label_count, 'label')}" if config.label_count else ""
    layers = f"{counted(config.layers, 'layer')} of {counted(config.hidden, 'unit')}"
    ngrams = f", {counted(config.ngram_rows - 1, 'n-gram')}" if config.ngram_rows else ""
    lookback = f", lookback {config.lookback:,}" if config.lookback else ""
    return f"{layers}, {source}, {config.vocab_size:,} symbols{labels}{ngrams}{lookback}"


def title(config: ModelConfig) -> str:
    return f"{config.cell}, {sizes(config)}"


def bag_title(bag: Bag) -> str:
    ngrams, labels = bag.W.shape
    return f"a bag of {ngrams - 1:,} n-grams, {counted(labels, 'label')}: {bag.W.size:,} weights"


def accuracy_in_words(accuracy: Accuracy) -> str:
    return (
        f"{accuracy.right:.1%} on {counted(accuracy.examples, 'unseen example')}, "
        f"where the commonest label gets {accuracy.commonest:.1%}"
    )


def accuracy_keys(saved: Checkpoint) -> dict[str, float]:
    """What a model with labels adds to the figures of its run."""
    accuracy = saved.bag and saved.bag.accuracy
    if not accuracy:
        return {}
    return {"accuracy": accuracy.right, "commonest_label_accuracy": accuracy.commonest}


def shared_name(saved: Checkpoint) -> str:
    """A model's name for a page or a picture. That of a folder's model may be the folder's."""
    if saved.path is None or (saved.log and A_PATH in without_record(saved.log).files):
        return f"{saved.config.cell} model" if saved.network else "classifier"
    return saved.path.name.removesuffix(SUFFIX)


def shape_document(config: ModelConfig) -> dict[str, Any]:
    parts = {"embedding": "embedding", "recurrent": "layers.", "output": "output."}
    counts = {name: config.count(prefix) for name, prefix in parts.items()}
    counts["total"] = config.parameters
    if config.ngram_rows:
        counts["ngrams"] = config.ngram_parameters
    if config.label_count:
        counts["labels"] = config.count("label_embedding")
    if config.lookback:
        counts["lookback"] = config.count("lookback.")
    return config.to_json() | {"lookback": config.lookback, "parameters": counts}


def formula(config: ModelConfig) -> str:
    """Returns a formula for the number of parameters in a layer with h units and d inputs."""
    cell = config.definition
    counts = {"h²": len(cell.U), "h·d": len(cell.W), "h": len(cell.b)}
    groups = min(filter(None, counts.values()))
    common = " + ".join(term for term, count in counts.items() if count)
    extras = {term: count - groups for term, count in counts.items() if count > groups}
    rest = (f" + {count if count > 1 else ''}{term}" for term, count in extras.items())
    return (f"{groups}({common})" if groups > 1 else common) + "".join(rest)


def parts(config: ModelConfig) -> list[tuple[str, str, str]]:
    """A row for each part of the network: its name, the sum that counts it, and the count."""
    cell, h, vocab = config.definition, config.hidden, config.vocab_size
    rows = []
    if config.embed:
        rows.append(("embedding", f"{vocab} × {config.embed}", config.count("embedding")))
    if config.label_count:
        how = f"{config.label_count} × {config.input_size(0)}"
        rows.append(("label embedding", how, config.count("label_embedding")))
    if config.ngram_rows:
        how = f"{config.ngram_rows:,} × {config.ngram_width}"
        rows.append(("n-gram tables", how, config.ngram_parameters))
    for layer in range(config.layers):
        d = config.input_size(layer)
        how = f"{formula(config)}, with h = {h} and d = {d}"
        rows.append((f"layer {layer + 1}", how, config.count(f"layers.{layer}.")))
        if cell.biases:  # A hand-written cell has a U, a W and a b for each gate.
            for gate in (name[1:] for name in cell.b):
                name = f"  {gate} (keep gate)" if gate == cell.keep else f"  {gate}"
                rows.append((name, f"  U {h} × {h} + W {d} × {h} + b {h}", (h + d + 1) * h))
            continue
        for names, size in ((cell.W, (d, h)), (cell.U, (h, h)), (cell.b, (h,))):
            if names:
                how = " × ".join(map(str, (len(names), *size)))
                rows.append((f"  {', '.join(names)}", f"  {how}", len(names) * math.prod(size)))
    rows.append(("output", f"{vocab} × {h} + {vocab}", config.count("output.")))
    if config.lookback:
        [gates] = config.shapes()["lookback.b"]
        rows.append(("lookback gates", f"{gates} × {h} + {gates}", config.count("lookback.")))
    rows.append(("total", "", config.parameters))
    return [(name, how, f"{count:,}") for name, how, count in rows]


def most_surprise(symbols: int) -> int:
    """The nats at the top of a scale: somewhat worse than a uniform guess."""
    return math.ceil(1.4 * math.log(symbols))
