"""What `charrnn info` reports: a model's shape, its parameter counts, and how it was trained."""

import math
from typing import Any, NamedTuple

from charrnn.api.model import Model
from charrnn.api.words import sizes
from charrnn.cells import BUILT_IN
from charrnn.network.config import ModelConfig as ModelConfig  # The commands show these two.
from charrnn.settings.cell_files import cell_name, equations_of
from charrnn.settings.yaml_files import dump_config
from charrnn.system.errors import CheckpointError
from charrnn.text.tokenizer import TextOptions
from charrnn.training.state import RunLog as RunLog
from charrnn.web import pages
from charrnn.web.chart import Chart, Line

EXAMPLE: dict[str, Any] = {"vocab_size": 66, "hidden": 256, "layers": 1, "embed": 64}


class Description(NamedTuple):
    path: str
    config: ModelConfig
    text: TextOptions
    log: RunLog | None
    document: dict[str, Any]  # for `info --json`


def describe(model: Model) -> Description:
    path = str(model._path)
    document = shape_document(model._config) | {"checkpoint": path} | model._tokenizer.to_json()
    document |= {"labels": model.labels, "training": model.training}
    return Description(path, model._config, model._options, model._log(), document)


def as_html(model: Model) -> str:
    """Its parts, and the curves of its run."""
    config, curves = model._config, model.history
    parts = [(name, how, f"{n:,}") for name, how, n in parameter_counts(config) if name[0] != " "]
    sections = [pages.paragraph(f"{config.cell}, {sizes(config)}")]
    sections.append(pages.table([("part", "size", "parameters"), *parts]))
    if curves and curves["step"]:
        lines = [Line("training", curves["step"], curves["train_loss"], 0)]
        if curves["val_step"]:
            lines.append(Line("validation", curves["val_step"], curves["val_loss"], 1))
        sections.append(pages.figure(Chart("Loss in nats", "step", lines)))
    return "\n".join(sections)


def text_options(model: Model) -> TextOptions:
    return model._options


def config_yaml(model: Model) -> tuple[list[str], str]:
    """The files of a model's run, and the YAML that repeats it."""
    if not (log := model._log()):
        raise CheckpointError(
            f"{model._path} does not say how it was trained, so it has no config."
        )
    return log.files, dump_config(log.recipe.settings())


def shapes(cell: str | None = None, **sizes: int) -> list[ModelConfig]:
    """These sizes for one cell, or for every cell."""
    return [
        ModelConfig(cell_name(name), **EXAMPLE | sizes, equations=equations_of(name))
        for name in ([cell] if cell else BUILT_IN)
    ]


def shape_document(config: ModelConfig) -> dict[str, Any]:
    parts = {"embedding": "embedding", "recurrent": "layers.", "output": "output."}
    counts = {name: config.count(prefix) for name, prefix in parts.items()}
    counts["total"] = config.parameters
    if config.ngram_rows:
        counts["ngrams"] = config.ngram_parameters
    if config.label_count:
        counts["labels"] = config.count("label_embedding")
    return config.to_json() | {"parameters": counts}


def formula(config: ModelConfig) -> str:
    """For the parameters of a layer with h units and d inputs."""
    W, U, b = map(len, config.definition.parameter_names())
    counts = {"h²": U, "h·d": W, "h": b}
    groups = min(filter(None, counts.values()))
    common = " + ".join(term for term, count in counts.items() if count)
    extras = {term: count - groups for term, count in counts.items() if count > groups}
    rest = (f" + {count if count > 1 else ''}{term}" for term, count in extras.items())
    return (f"{groups}({common})" if groups > 1 else common) + "".join(rest)


def parameter_counts(config: ModelConfig) -> list[tuple[str, str, int]]:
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
        for names, size in zip(cell.parameter_names(), ((d, h), (h, h), (h,)), strict=True):
            if names and config.equations:
                how = " × ".join(map(str, (len(names), *size)))
                rows.append((f"  {', '.join(names)}", f"  {how}", len(names) * math.prod(size)))
        for gate in cell.biases:
            terms = [(f"U {h} × {h}", h * h)] * (gate in cell.recurrent)
            terms += [(f"W {d} × {h}", d * h)] * (gate in cell.inputs) + [(f"b {h}", h)]
            name = f"  {gate} (keep gate)" if gate == cell.keep else f"  {gate}"
            rows.append((name, "  " + " + ".join(t for t, _ in terms), sum(n for _, n in terms)))
    rows.append(("output", f"{vocab} × {h} + {vocab}", config.count("output.")))
    return [*rows, ("total", "", config.parameters)]
