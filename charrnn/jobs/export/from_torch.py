"""Weights from a PyTorch state dict that has the layout that `to_torch` writes."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.layout import KEY
from charrnn.checkpoint.loading import opened
from charrnn.corpus.tokenizer import Tokenizer
from charrnn.engine.batch import UNKNOWN
from charrnn.engine.network.config import MAX_PARAMETERS, ModelConfig
from charrnn.engine.network.parameters import Parameters, is_sound, symbol_inputs
from charrnn.files.reading import Reader
from charrnn.files.sources import shown_name
from charrnn.jobs.export.standard_layers import FAMILIES
from charrnn.jobs.export.to_torch import NAMES, ORDERS
from charrnn.settings.arguments import path_of
from charrnn.system.arrays import Array
from charrnn.system.errors import CheckpointError, Note, UsageError
from charrnn.system.limits import require_memory

CELLS_BY_GATES = {1: "rnn", 3: "gru-reset-after", 4: "lstm"}
RELU_CELL, RELU_EQUATIONS = "rnn-relu.cell", "h = relu(Wa @ x + Ua @ h_prev + ba)\ncandidate = h"
DTYPES = {"F16": "<f2", "BF16": "<u2", "F32": "<f4", "F64": "<f8"}
WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")
UNSUPPORTED = {"weight_hr_l": "a projection (proj_size)", "_reverse": "a second direction"}
NEVER = 1000.0  # nats below the rest, for an unknown symbol that the model did not have
MAX_VOCAB_FILE = 10_000_000
EXPECTED = "Save a module with `embedding`, `rnn` (one direction) and `output`."


def _read_state_dict(path: Path) -> tuple[dict[str, Array], dict[str, str]]:
    """The tensors and the metadata of a safetensors file."""
    with opened(path, "a state dict") as file:
        from safetensors import deserialize

        metadata, names = file.metadata() or {}, list(file.keys())
        if KEY in metadata:
            raise UsageError(f"{path} is a charrnn checkpoint already. Use it with --model.")
        if any(file.get_slice(name).get_dtype() not in DTYPES for name in names):
            raise CheckpointError(f"{path} is not all floats. Call .float() before saving it.")
        require_memory(8 * path.stat().st_size, f"Importing {path}", "Use a larger machine.")
        tensors = {}
        for name, raw in deserialize(path.read_bytes()):  # type: ignore[no-untyped-call]
            values = np.frombuffer(raw["data"], DTYPES[raw["dtype"]]).reshape(raw["shape"])
            if raw["dtype"] == "BF16":  # NumPy lacks it. It is the upper half of a float32.
                values = (values.astype(np.uint32) << 16).view(np.float32)
            tensors[name] = values
        return tensors, metadata


def _plain_layers(tensors: dict[str, Array], note: Note) -> dict[str, Array]:
    """Remove the prefixes of DataParallel and torch.compile, and untie any tied weights."""
    tensors = {WRAPPERS.sub("", name): values for name, values in tensors.items()}
    for name in tensors:
        for part, feature in UNSUPPORTED.items():
            if part in name:
                raise ValueError(f"{name[:50]} shows {feature}, which charrnn's cells do not have")
    # safetensors keeps only one of two tied tensors.
    pair = ("embedding.weight", "output.weight")
    W, U = (tensors.get(f"rnn.weight_{kind}_l0", np.zeros(0)) for kind in ("ih", "hh"))
    for kept, missing in (pair, pair[::-1]):
        if kept in tensors and missing not in tensors and W.ndim == 2 and W.shape == U.shape:
            count, width = tensors[kept].shape
            if kept == "embedding.weight" or count != width:  # Otherwise the input may be one-hot.
                tensors[missing] = tensors[kept]
                note(f"There is no {missing}, so it is taken to be tied to {kept}.")
    return tensors


def _as_array(name: str, tensor: Any) -> Array:
    try:
        is_torch = hasattr(tensor, "detach")
        return np.asarray(tensor.detach().cpu().double().numpy() if is_torch else tensor, float)
    except (TypeError, ValueError) as error:
        raise CheckpointError(f"Cannot import the state dict: {name} is not a tensor.") from error


def imported(state: Any, vocab: Any, nonlinearity: str | None, note: Note) -> Checkpoint:
    """Turn a state dict, or its file, into a checkpoint. `charrnn.from_torch` describes `vocab`."""
    if isinstance(state, Mapping):
        name, metadata = "the state dict", dict[str, str]()
        tensors = {key: _as_array(key, tensor) for key, tensor in state.items()}
    else:
        name = path_of(state)
        tensors, metadata = _read_state_dict(Path(name))
    if isinstance(vocab, Mapping | Sequence) and not isinstance(vocab, str | bytes):
        plain = dict(vocab) if isinstance(vocab, Mapping) else list(vocab)
        source = name
        vocab = json.dumps(plain, default=lambda x: int(x) if isinstance(x, Integral) else repr(x))
    elif vocab is not None:
        source, vocab = shown_name(path_of(vocab)), Reader().start(path_of(vocab), MAX_VOCAB_FILE)
    elif "vocab" in metadata:
        source, vocab = name, metadata["vocab"]
    else:
        raise UsageError(f"{name} has no vocabulary. Give --vocab a JSON list of its characters.")
    symbols = _symbols(vocab, source)
    try:
        with np.errstate(all="ignore"):
            weights = _weights(_plain_layers(tensors, note), symbols, source)
    except (KeyError, ValueError) as error:
        fault = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise CheckpointError(f"Cannot import {name}: {fault}. {EXPECTED}") from error
    try:
        parts = {key: json.loads(metadata.get(key, "{}")) for key in ("text", "labels")}
        tokenizer = Tokenizer.from_json(parts | {"vocabulary": [None, *filter(None, symbols)]})
        if len(tokenizer.labels) != weights.config.label_count:
            raise ValueError("the labels in its metadata do not match label_embedding.weight")
    except (TypeError, ValueError, RecursionError) as error:
        raise CheckpointError(f"Cannot import {name}: {error}. Check {source}.") from error
    return Checkpoint(_with_nonlinearity(weights, nonlinearity, metadata, name), tokenizer)


def _with_nonlinearity(
    weights: Parameters, nonlinearity: str | None, metadata: dict[str, str], name: str
) -> Parameters:
    """An nn.RNN has the same weights with tanh and with ReLU. Only our own export says which."""
    cell = weights.config.cell
    if cell != "rnn":
        if nonlinearity:
            raise UsageError(f"--nonlinearity is for a plain RNN, not {cell}. Leave it out.")
        return weights
    if not nonlinearity and metadata.get("cell") != "rnn":
        raise UsageError(
            f"A plain RNN may use tanh or ReLU, and {name} does not say which. "
            "Add --nonlinearity tanh, which is PyTorch's default, or --nonlinearity relu."
        )
    if nonlinearity != "relu":
        return weights
    with_relu = Parameters(replace(weights.config, cell=RELU_CELL, equations=RELU_EQUATIONS))
    with_relu.flat[:] = weights.flat
    return with_relu


def _symbols(text: str, source: str) -> list[str | None]:
    """Read a JSON list of characters, or an object that maps each character to its index."""
    try:
        found: Any = json.loads(text)
    except json.JSONDecodeError as error:
        raise CheckpointError(
            f"The vocabulary in {source} is not valid JSON at line {error.lineno}, column "
            f'{error.colno}. It must be a JSON list of characters, such as ["a", "b"].'
        ) from error
    except (ValueError, RecursionError):
        found = None
    if isinstance(found, dict):
        indices = set(map(repr, found.values()))
        if indices == set(map(repr, range(len(found)))):
            found = sorted(found, key=found.__getitem__)
    if not isinstance(found, list) or found.count(None) > 1:
        raise CheckpointError(
            f"The vocabulary in {source} must be a JSON list of characters by index, with at most "
            "one null for the unknown symbol."
        )
    symbols = [unicodedata.normalize("NFC", s) if isinstance(s, str) else s for s in found]
    for symbol in symbols:
        if symbol is not None and not (isinstance(symbol, str) and len(symbol) == 1):
            raise CheckpointError(
                f"The vocabulary in {source} holds {str(symbol)[:20]!r}, which is not one "
                "character. Write the unknown symbol as null."
            )
    return symbols


def _is_identity(matrix: Array) -> bool:
    ones = np.count_nonzero(matrix.diagonal() == 1)
    return np.count_nonzero(matrix) == ones == max(matrix.shape)


def _weights(tensors: dict[str, Array], symbols: list[str | None], source: str) -> Parameters:
    rest = dict(tensors)

    def take(name: str, *shape: int) -> Array:
        values = rest.pop(name, np.zeros(shape)) if "bias" in name else rest.pop(name)
        if values.shape != shape:
            raise ValueError(f"{name} has the shape {values.shape}, not {shape}")
        return values

    for name in ("output.weight", "rnn.weight_ih_l0", "rnn.weight_hh_l0"):
        if tensors[name].ndim != 2 or not tensors[name].size:
            raise ValueError(f"{name} is not a matrix")
    count, hidden = tensors["output.weight"].shape
    stacked, width = tensors["rnn.weight_ih_l0"].shape
    if count != len(symbols):
        raise CheckpointError(
            f"The model has {count} symbols and the vocabulary in {source} has {len(symbols)}. "
            "Give --vocab the one that it was trained with."
        )
    if stacked % hidden or stacked // hidden not in CELLS_BY_GATES:
        raise ValueError("its rnn is not an nn.RNN, nn.GRU or nn.LSTM")
    embedding = take("embedding.weight", count, width) if "embedding.weight" in rest else None
    if embedding is not None and _is_identity(embedding):  # That is how one-hot input is exported.
        embedding = None
    if embedding is None and width != count:
        raise KeyError("embedding.weight")

    layers = sum(name.startswith("rnn.weight_hh_l") and name[-1].isdigit() for name in tensors)
    labels = len(np.atleast_1d(tensors.get("label_embedding.weight", [])))
    size = count if None in symbols else count + 1  # Ours always has the unknown symbol.
    embed = 0 if embedding is None else width
    config = ModelConfig(CELLS_BY_GATES[stacked // hidden], size, hidden, layers, embed, labels)
    if config.count() > min(MAX_PARAMETERS, 4 * sum(values.size for values in tensors.values())):
        raise ValueError("its tensors do not add up to a model that charrnn can hold")
    weights, cell = Parameters(config), config.definition
    ids = np.cumsum([symbol is not None for symbol in symbols])  # Our id for each of theirs.
    ids[[symbol is None for symbol in symbols]] = UNKNOWN

    weights["output.b"][UNKNOWN] = -NEVER
    weights["output.W"][ids] = take("output.weight", count, hidden)
    weights["output.b"][ids] = take("output.bias", count)
    if embedding is not None:
        weights["embedding"][ids] = embedding
    if labels:
        columns = slice(None) if embed else ids
        weights["label_embedding"][:, columns] = take("label_embedding.weight", labels, width)
    order = [ORDERS[FAMILIES[config.cell]].index(name[1:]) for name in cell.W]
    for layer in range(layers):
        shapes = (stacked, hidden if layer else width), (stacked, hidden), (stacked,), (stacked,)
        ih, hh, first, second = (
            take(f"rnn.{name}_l{layer}", *shape)
            .reshape(len(order), hidden, -1)[order]
            .swapaxes(1, 2)
            for name, shape in zip(NAMES, shapes, strict=True)
        )
        W, U, b = weights.layer(layer)
        if layer or embed:
            W[...] = ih
        else:
            symbol_inputs(weights)[ids] = ih.swapaxes(0, 1)
        U[...], b[: len(order)] = hh, first[:, 0].astype(float) + second[:, 0]
        if len(b) > len(order):  # The reset gate stands between n's two biases, so they stay apart.
            b[-2:] = first[-1, 0], second[-1, 0]
    if rest:
        raise ValueError(f"charrnn has no place for {next(iter(rest))[:50]}")
    if not is_sound(weights.flat):
        raise ValueError("some weights are not finite, or are absurdly large")
    return weights
