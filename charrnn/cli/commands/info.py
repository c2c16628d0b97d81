"""charrnn info"""

from typing import Any

from charrnn.api import describing
from charrnn.api.describing import Description, ModelConfig, RunLog
from charrnn.api.loading import find_model, open_model
from charrnn.api.words import clock, loss_in_words, method, sizes
from charrnn.cli.display import terminal
from charrnn.cli.flags import with_flags
from charrnn.settings.options import flag
from charrnn.system.errors import UsageError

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
        files, yaml = describing.config_yaml(open_model(model, terminal.note))
        typed = terminal.escaped(terminal.quoted(files), one_line=True)
        terminal.write(f"# charrnn train {typed} --config THIS_FILE\n{yaml}")
    elif not shape and (found := find_model(model, terminal.note)):
        description = describing.describe(found)
        terminal.write(terminal.to_json(description.document) if json else _model(description))
    elif "cell" in shape:
        [config] = describing.shapes(**shape)
        words = f"{config.cell}, {sizes(config)}\n\n{_counts(config)}"
        terminal.write(terminal.to_json(describing.shape_document(config)) if json else words)
    else:
        configs = describing.shapes(**shape)
        document = {"cells": list(map(describing.shape_document, configs))}
        terminal.write(terminal.to_json(document) if json else _side_by_side(configs))


def _counts(config: ModelConfig) -> str:
    rows = describing.parameter_counts(config)
    return terminal.columns([(name, how, f"{count:,}") for name, how, count in rows], "<<>")


def _side_by_side(configs: list[ModelConfig]) -> str:
    lstm = next(config for config in configs if config.cell == "lstm").count("layers.")
    rows = [("cell", "a layer has", "recurrent", "of LSTM's", "total")]
    for config in configs:
        recurrent = config.count("layers.")
        counts = f"{recurrent:,}", f"{recurrent / lstm:.0%}", f"{config.count():,}"
        rows.append((config.cell, describing.formula(config), *counts))
    heading = f"{sizes(configs[0])}. A layer has h units and d inputs.\n\n"
    return heading + terminal.columns(rows, "<<>>>")


def _model(description: Description) -> str:
    path, config, text, log, document = description
    characters = "".join(document["vocabulary"][1:])
    reads = ["running text" if text.mode == "text" else text.mode]
    reads += ["lower-cased"] * text.lower + ["letters only"] * text.letters_only
    reads += [f"parted by {text.record_separator}"] * bool(text.record_separator)
    counts = sorted(document["labels"].items(), key=lambda pair: -pair[1])
    named = [f"{name} {count:,}" for name, count in counts[:SHOWN_LABELS]]
    named += [f"and {len(counts) - SHOWN_LABELS:,} more"] * (len(counts) > SHOWN_LABELS)
    labels = [", ".join(named[start : start + 4]) for start in range(0, len(named), 4)]
    shown = characters[:SHOWN_CHARACTERS] + (" ..." if len(characters) > SHOWN_CHARACTERS else "")
    rows = [
        ("checkpoint", path),
        ("model", f"{config.cell}, {sizes(config)}"),
        ("reads", ", ".join(reads)),
        ("vocabulary", shown),
        *zip(["labels", *[""] * len(labels)], labels, strict=False),
        *(_training(log) if log else ()),
    ]
    return terminal.columns(rows, "<<") + "\n" + _counts(config)


def _training(log: RunLog) -> list[tuple[str, str]]:
    more = f" and {len(log.files) - 3} more" if len(log.files) > 3 else ""
    files = ", ".join(log.files[:3]) + more
    rows = [("trained on", f"{log.train_characters:,} characters of {files}")]
    rows += zip(("for", "with", "on"), method(log, log.step), strict=True)
    rows.append(("in", clock(log.seconds)))
    if log.recipe.init_from:
        rows.append(("starting from", log.recipe.init_from))
    if recent := log.history.recent():
        rows.append(("training loss", loss_in_words(recent.loss)))
    if best := log.history.best:
        rows.append(("validation loss", f"{loss_in_words(best.loss)} at step {best.step:,}"))
    return rows
