"""charrnn info"""

from typing import Any

from charrnn.api.model import Model
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.description import (
    accuracy_in_words,
    bag_title,
    formula,
    parts,
    shape_document,
    sizes,
    title,
)
from charrnn.checkpoint.log import RunLog
from charrnn.cli.display import terminal
from charrnn.cli.display.runs import method
from charrnn.cli.flags import with_flags
from charrnn.cli.models import find_checkpoint, open_checkpoint
from charrnn.engine.cells import BUILT_IN
from charrnn.engine.network.config import ModelConfig
from charrnn.settings.cell_files import config_for
from charrnn.settings.yaml_files import dump_config
from charrnn.system.errors import CheckpointError, UsageError
from charrnn.system.words import clock, first_few, flag, loss_in_words

SHOWN_CHARACTERS, SHOWN_LABELS = 120, 40


@with_flags("cell", "hidden", "layers", "embed", "vocab_size")
def command(
    *, model: str | None = None, show_config: bool = False, json: bool = False, **shape: Any
) -> None:
    """Describe a model, or count the parameters of a shape.

    With sizes and no --cell, or with nothing and no checkpoint, it sets all cells side by side.
    """
    if shape and (model is not None or show_config):
        raise UsageError(f"A model has its own shape. Leave out {flag(next(iter(shape)))}.")
    if show_config:
        if json:
            raise UsageError("--show-config prints YAML. Leave out --json.")
        terminal.write(_config(open_checkpoint(model)))
    elif not shape and (saved := find_checkpoint(model)):
        terminal.write(terminal.to_json(_document(saved)) if json else _model(saved))
    elif "cell" in shape:
        config = config_for(**shape)
        words = f"{title(config)}\n\n{terminal.columns(parts(config), '<<>')}"
        terminal.write(terminal.to_json(shape_document(config)) if json else words)
    else:
        configs = [config_for(cell, **shape) for cell in BUILT_IN]
        document = {"cells": list(map(shape_document, configs))}
        terminal.write(terminal.to_json(document) if json else _side_by_side(configs))


def _config(saved: Checkpoint) -> str:
    log = saved.log
    if not log:
        raise CheckpointError(f"{saved.path} does not say how it was trained, so it has no config.")
    typed = terminal.escaped(terminal.quoted(log.files), one_line=True)
    return f"# charrnn train {typed} --config THIS_FILE\n{dump_config(log.recipe.settings())}"


def _document(saved: Checkpoint) -> dict[str, Any]:
    model, document = Model(saved), shape_document(saved.config) if saved.network else {}
    document |= {"checkpoint": str(saved.path)} | saved.tokenizer.to_json()
    if saved.bag:
        document["bag"] = {"ngrams": len(saved.bag.W) - 1, "weights": saved.bag.W.size}
    return document | {"labels": model.labels, "training": model.training}


def _side_by_side(configs: list[ModelConfig]) -> str:
    lstm = next(config for config in configs if config.cell == "lstm").count("layers.")
    rows = [("cell", "a layer has", "recurrent", "of LSTM's", "total")]
    for config in configs:
        recurrent = config.count("layers.")
        counts = f"{recurrent:,}", f"{recurrent / lstm:.0%}", f"{config.count():,}"
        rows.append((config.cell, formula(config), *counts))
    heading = f"{sizes(configs[0])}. A layer has h units and d inputs.\n\n"
    return heading + terminal.columns(rows, "<<>>>")


def _model(saved: Checkpoint) -> str:
    text, log, bag = saved.tokenizer.options, saved.log, saved.bag
    characters = saved.tokenizer.vocabulary.characters
    reads = ["running text" if text.mode == "text" else text.mode]
    if text.lower:
        reads.append("lower-cased")
    if text.letters_only:
        reads.append("letters only")
    if text.record_separator:
        reads.append(f"separated by {text.record_separator}")
    counts = sorted(saved.tokenizer.labels.items(), key=lambda pair: -pair[1])
    named = [f"{name} {count:,}" for name, count in counts[:SHOWN_LABELS]]
    if len(counts) > SHOWN_LABELS:
        named.append(f"and {len(counts) - SHOWN_LABELS:,} more")
    labels = [", ".join(named[start : start + 4]) for start in range(0, len(named), 4)]
    shown = characters[:SHOWN_CHARACTERS] + (" ..." if len(characters) > SHOWN_CHARACTERS else "")
    rows = [
        ("checkpoint", str(saved.path)),
        ("model", title(saved.config) if saved.network else "no network: it can only classify"),
        ("reads", ", ".join(reads)),
        ("vocabulary", shown),
        *zip(["labels", *[""] * len(labels)], labels, strict=False),
    ]
    if bag:
        rows.append(("classifies with", f"{bag_title(bag)}, {bag.W.nbytes / 1e6:.1f} MB"))
    if bag and bag.accuracy:
        rows.append(("accuracy", accuracy_in_words(bag.accuracy)))
    if log:
        files = first_few(log.files, 3)
        rows.append(("trained on", f"{log.train_characters:,} characters of {files}"))
    if not saved.network:
        return terminal.columns(rows, "<<")
    rows += _training(log) if log else []
    return terminal.columns(rows, "<<") + "\n" + terminal.columns(parts(saved.config), "<<>")


def _training(log: RunLog) -> list[tuple[str, str]]:
    rows = list(zip(("for", "with", "on"), method(log, log.step), strict=True))
    rows.append(("in", clock(log.seconds)))
    if log.recipe.init_from:
        rows.append(("starting from", log.recipe.init_from))
    if recent := log.history.recent():
        rows.append(("training loss", loss_in_words(recent.loss)))
    if best := log.history.best:
        rows.append(("validation loss", f"{loss_in_words(best.loss)} at step {best.step:,}"))
    return rows
