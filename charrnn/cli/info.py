"""charrnn info"""

import dataclasses
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from charrnn.cells import CELLS
from charrnn.cli import terminal
from charrnn.cli.figures import clock, loss_in_words, method, sizes
from charrnn.cli.options import Json, ModelPath, find_model, given, require_model, with_settings
from charrnn.errors import CheckpointError, UsageError
from charrnn.model.checkpoint import Checkpoint
from charrnn.model.config import MAX_VOCAB, ModelConfig
from charrnn.training.recipe import flag
from charrnn.training.record import Record

EXAMPLE: dict[str, Any] = {"vocab_size": 66, "hidden": 256, "layers": 1, "embed": 64}
SHOWN_CHARACTERS = 120
VOCAB_HELP = "Symbols: the distinct characters, and one for unknown ones."


@with_settings("cell", "hidden", "layers", "embed")
def info(
    model: ModelPath = None,
    show_config: Annotated[
        bool, typer.Option("--show-config", help="Print the YAML that repeats the model's run.")
    ] = False,
    as_json: Json = False,
    vocab_size: Annotated[int | None, typer.Option(metavar="N", help=VOCAB_HELP)] = None,
    **flags: Any,
) -> None:
    """Describe a model, or count the parameters of a shape.

    With sizes and no --cell, or with nothing and no checkpoint, it sets all cells side by side.
    """
    shape: dict[str, Any] = given(flags) | (
        {} if vocab_size is None else {"vocab_size": vocab_size}
    )
    if vocab_size is not None and not 2 <= vocab_size <= MAX_VOCAB:
        raise UsageError(f"--vocab-size must be from 2 to {MAX_VOCAB:,}, not {vocab_size}.")
    if shape and (model is not None or show_config):
        raise UsageError(f"A model has its own shape. Leave out {flag(next(iter(shape)))}.")
    if show_config:
        if as_json:
            raise UsageError("--show-config prints YAML. Leave out --json.")
        text = _config(*require_model(model))
    elif not shape and (found := find_model(model)):
        text = _model_json(*found) if as_json else _model(*found)
    elif "cell" in shape:
        config = ModelConfig(**EXAMPLE | shape)
        heading = f"{config.cell}, {sizes(config)}\n\n"
        text = terminal.to_json(_keys(config)) if as_json else heading + _counts(config)
    else:
        configs = [ModelConfig(cell, **EXAMPLE | shape) for cell in CELLS]
        document = {"cells": [_keys(config) for config in configs]}
        text = terminal.to_json(document) if as_json else _side_by_side(configs)
    terminal.write(text)


def _keys(config: ModelConfig) -> dict[str, Any]:
    parts = {"embedding": "embedding", "recurrent": "layers.", "output": "output.", "total": ""}
    counts = {name: config.count(prefix) for name, prefix in parts.items()}
    return dataclasses.asdict(config) | {"parameters": counts}


def _formula(name: str) -> str:
    cell = CELLS[name]
    groups, extra = len(cell.inputs), len(cell.biases) - len(cell.inputs)
    return (f"{groups}(h² + h·d + h)" if groups > 1 else "h² + h·d + h") + " + h" * extra


def _counts(config: ModelConfig) -> str:
    cell, h, vocab = CELLS[config.cell], config.hidden, config.vocab_size
    rows = []
    if config.embed:
        rows.append(("embedding", f"{vocab} × {config.embed}", config.count("embedding")))
    for layer in range(config.layers):
        d = config.input_size(layer)
        formula = f"{_formula(config.cell)}, with h = {h} and d = {d}"
        rows.append((f"layer {layer + 1}", formula, config.count(f"layers.{layer}.")))
        for gate in cell.biases:
            terms = [(f"U {h} × {h}", h * h)] * (gate in cell.recurrent)
            terms += [(f"W {d} × {h}", d * h)] * (gate in cell.inputs) + [(f"b {h}", h)]
            name = f"  {gate} (keep gate)" if gate == cell.keep else f"  {gate}"
            rows.append((name, "  " + " + ".join(t for t, _ in terms), sum(n for _, n in terms)))
    rows.append(("output", f"{vocab} × {h} + {vocab}", config.count("output.")))
    rows.append(("total", "", config.count()))
    return terminal.columns([(name, how, f"{count:,}") for name, how, count in rows], "<<>")


def _side_by_side(configs: list[ModelConfig]) -> str:
    lstm = next(config for config in configs if config.cell == "lstm").count("layers.")
    rows = [("cell", "a layer has", "recurrent", "of LSTM's", "total")]
    for config in configs:
        recurrent = config.count("layers.")
        counts = f"{recurrent:,}", f"{recurrent / lstm:.0%}", f"{config.count():,}"
        rows.append((config.cell, _formula(config.cell), *counts))
    heading = f"{sizes(configs[0])}. A layer has h units and d inputs.\n\n"
    return heading + terminal.columns(rows, "<<>>>")


def _record(path: Path, checkpoint: Checkpoint) -> Record | None:
    return None if checkpoint.training is None else Record.from_json(checkpoint.training, path)


def _model_json(path: Path, checkpoint: Checkpoint) -> str:
    model, record = checkpoint.model, _record(path, checkpoint)
    more = {
        "checkpoint": str(path),
        "vocabulary": [None, *model.vocabulary.characters],
        "text": dataclasses.asdict(model.text),
        "training": record and record.summary() | {"settings": record.recipe.settings()},
    }
    return terminal.to_json(_keys(model.config) | more)


def _model(path: Path, checkpoint: Checkpoint) -> str:
    model, record = checkpoint.model, _record(path, checkpoint)
    characters, text = model.vocabulary.characters, model.text
    reads = ["running text" if text.mode == "text" else text.mode]
    reads += ["lower-cased"] * text.lower + ["letters only"] * text.letters_only
    shown = characters[:SHOWN_CHARACTERS] + (" ..." if len(characters) > SHOWN_CHARACTERS else "")
    rows = [
        ("checkpoint", str(path)),
        ("model", f"{model.config.cell}, {sizes(model.config)}"),
        ("reads", ", ".join(reads)),
        ("vocabulary", shown),
        *(_training(record) if record else ()),
    ]
    return terminal.columns(rows, "<<") + "\n" + _counts(model.config)


def _training(record: Record) -> list[tuple[str, str]]:
    r, recent, best = record.recipe, record.history.recent(), record.history.best
    more = f" and {len(record.files) - 3} more" if len(record.files) > 3 else ""
    files = ", ".join(record.files[:3]) + more
    rows = [("trained on", f"{record.train_characters:,} characters of {files}")]
    rows += zip(("for", "with", "on"), method(record, record.step), strict=True)
    rows.append(("in", clock(record.seconds)))
    if r.init_from:
        rows.append(("starting from", r.init_from))
    if recent:
        rows.append(("training loss", loss_in_words(recent.loss)))
    if best:
        rows.append(("validation loss", f"{loss_in_words(best.loss)} at step {best.step:,}"))
    return rows


def _config(path: Path, checkpoint: Checkpoint) -> str:
    from charrnn.training.configs import dump_config

    if not (record := _record(path, checkpoint)):
        raise CheckpointError(f"{path} does not say how it was trained, so it has no config.")
    files = terminal.escaped(shlex.join(record.files), one_line=True)
    return f"# charrnn train {files} --config THIS_FILE\n{dump_config(record.recipe.settings())}"
