"""The work of `charrnn inspect`, on checkpoints or on untrained models."""

import itertools
import string
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from charrnn.analysis.gates import OPEN, SHUT, Gates, half_lives, most_surprise, saturation
from charrnn.analysis.gradient_flow import GradientFlow, gradient_flow
from charrnn.api.files import Note, Outputs, several
from charrnn.api.loading import open_model
from charrnn.api.model import Model
from charrnn.cells.cell import Cell
from charrnn.network.checkpoint import Checkpoint
from charrnn.network.config import ModelConfig
from charrnn.network.parameters import initial_parameters
from charrnn.settings.cell_files import cell_name, equations_of
from charrnn.settings.options import SPAN, flag
from charrnn.settings.recipe import DEFAULTS
from charrnn.settings.values import read_value, whole
from charrnn.system.arrays import Array
from charrnn.system.errors import CheckpointError, UsageError
from charrnn.system.limits import require_memory
from charrnn.text.decoding import clean
from charrnn.text.reading import Reader
from charrnn.text.tokenizer import Tokenizer
from charrnn.text.vocabulary import Vocabulary

SHAPE = ("cell", "hidden", "layers", "embed", "keep_bias", "init_std")
UNTRAINED = {"hidden": 64, "layers": 1, "embed": 64}
SATURATED = SHUT, OPEN
READ = 1000  # The most characters that `inspect memory` reads, beyond its span.


class LayerGates(NamedTuple):
    number: int  # from 1
    slabs: dict[str, Array]  # (time, hidden)
    saturation: dict[str, tuple[float, float]]  # for each gate, the fractions shut and open
    longest_memory: list[tuple[int, float]]  # units, with their half-lives


class GatesReport(NamedTuple):
    name: str
    tokenizer: Tokenizer
    cell: Cell
    gates: Gates
    layers: list[LayerGates]  # those asked for
    unit: int | None

    @property
    def most_surprise(self) -> int:
        return most_surprise(len(self.tokenizer.vocabulary))

    def series(self, values: Array) -> Array:
        """(time,): the unit asked for, or the mean of all."""
        return values.mean(axis=1) if self.unit is None else values[:, self.unit]


class MemoryReport(NamedTuple):
    name: str
    is_file: bool
    cell: Cell
    flow: GradientFlow


class TrainingReport(NamedTuple):
    name: str
    history: dict[str, Any]


def inspect_gates(
    path: str | None, outputs: Outputs[GatesReport], text: str,
    layer: int | None = None, unit: int | None = None, label: str | None = None,
    seed: int = 0, **shape: Any,
) -> GatesReport:  # fmt: skip
    models = _models(several(path), shape, clean(text, "--text"), seed, outputs.note)
    if len(models) > 1:
        raise UsageError("`inspect gates` shows one model. Give --model or one --cell.")
    [(name, model)] = models
    config, cell = model._config, model._config.definition
    read_value("--layer", whole(1, config.layers), layer or 1)
    read_value("--unit", whole(0, config.hidden - 1), unit or 0)

    def summed_up(number: int, slabs: dict[str, Array]) -> LayerGates:
        lives = half_lives(cell.kept(slabs[cell.keep])) if cell.keep else np.zeros(0)
        longest = [(int(i), float(lives[i])) for i in np.argsort(-lives, kind="stable")[:5]]
        return LayerGates(number, slabs, {g: saturation(slabs[g]) for g in cell.gates}, longest)

    with outputs.claimed([model._path]) as save:
        gates = model.gates(text, label=label)
        layers = [summed_up(n, s) for n, s in enumerate(gates.layers, 1) if layer in (None, n)]
        return save(GatesReport(name, model._tokenizer, cell, gates, layers, unit))


def inspect_memory(
    paths: Sequence[str], outputs: Outputs[list[MemoryReport]],
    text: str | None = None, file: str | None = None, span: int | None = None,
    label: str | None = None, encoding: str = "utf-8", seed: int = 0, **shape: Any,
) -> list[MemoryReport]:  # fmt: skip
    if file is not None:
        if text is not None:
            raise UsageError("--text and --file cannot go together. Choose one.")
        text = Reader(encoding, note=outputs.note).start(file, READ + (span or SPAN))
    text = None if text is None else clean(text, "--text")[: READ + (span or SPAN)]
    models = _models(paths, shape, text or "", seed, outputs.note)
    if label is not None and not any(model.labels for _, model in models):
        raise UsageError("This model has no labels. Leave out --label.")
    with outputs.claimed([file, *(model._path for _, model in models)]) as save:
        reports = []
        for name, model in models:
            own = model._one_label(label) if model.labels else None
            read = _own_text(model, (span or SPAN) + 200, seed, own) if text is None else text
            read, label_id = model._options.prefix(read), model._tokenizer.label_id(own)
            flow = gradient_flow(model._weights, model._tokenizer, read, span, label_id)
            reports.append(MemoryReport(name, bool(model._path), model._config.definition, flow))
        return save(reports)


def inspect_training(path: str | None, outputs: Outputs[TrainingReport]) -> TrainingReport:
    model = open_model(path, outputs.note)
    if not (history := model.history) or not history["step"]:
        raise CheckpointError(f"{model._path} holds no history, since it was not trained here.")
    with outputs.claimed([model._path]) as save:
        return save(TrainingReport(str(model._path), history))


def _models(
    paths: Sequence[str], shape: Mapping[str, Any], text: str, seed: int, note: Note
) -> list[tuple[str, Model]]:
    """The checkpoints named, then an untrained model for each cell and keep bias named."""
    if paths and shape and "cell" not in shape:
        raise UsageError(f"A model has its own shape. Leave out {flag(next(iter(shape)))}.")
    opened = (
        [open_model(path, note) for path in paths] if paths or shape else [open_model(None, note)]
    )
    settings, untrained = DEFAULTS | UNTRAINED | dict(shape), {}
    tokenizer = Tokenizer(Vocabulary("").extended(text + string.ascii_lowercase + " "))
    sizes = len(tokenizer.vocabulary), settings["hidden"], settings["layers"], settings["embed"]
    cells = several(settings["cell"]) if shape else []
    for cell, bias in itertools.product(cells, several(settings["keep_bias"])):
        config = ModelConfig(cell_name(cell), *sizes, equations=equations_of(cell))
        require_memory(40 * config.count(), "This model", "Lower --hidden or --layers.")
        weights = initial_parameters(config, seed, settings.get("init_std"), bias)
        is_biased = bias and config.definition.keep_bias()
        name = f"untrained {cell}" + (f", keep bias {bias:g}" if is_biased else "")
        untrained[name] = Model(Checkpoint(weights, tokenizer), None, note)
    return [*((str(model._path), model) for model in opened), *untrained.items()]


def _own_text(model: Model, length: int, seed: int, label: str | None) -> str:
    """Samples, so that the model reads the kind of text that it knows."""
    count = 1 if model.mode == "text" else length
    samples = model.samples(count, length=length, label=label, seed=seed, backend="numpy")
    return model._options.between_records.join(samples)[: length if count == 1 else 4 * length]
