"""Making a `Model` from a checkpoint, or from PyTorch's weights."""

import json
import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from charrnn.api.files import Note, Outputs, PathLike, path_of
from charrnn.api.model import Model
from charrnn.export.from_torch import from_state_dict, read_state_dict
from charrnn.network import checkpoint
from charrnn.system.errors import CheckpointError
from charrnn.text.reading import ignore

Vocab = PathLike | Sequence[str | None] | Mapping[str, int]


def load(path: PathLike, *, on_note: Note | None = None) -> Model:
    """Open a checkpoint. `on_note` is called with each warning that a command would print."""
    path, note = Path(path_of(path)), on_note or ignore
    try:
        return Model(checkpoint.load(path, with_state=True), path, note)
    except checkpoint.StateDamaged as error:
        note(f"Warning: {error}")
        return Model(checkpoint.load(path), path, note)


def find_model(path: str | None, note: Note) -> Model | None:
    """This checkpoint, or else the newest whole one if there is any, without its training state."""
    if path is not None:
        return Model(checkpoint.load(Path(path)), Path(path), note)
    paths = filter(os.path.isfile, checkpoint.FOLDER.glob(f"*{checkpoint.SUFFIX}"))
    for newest in sorted(paths, key=lambda path: (path.stat().st_mtime_ns, path), reverse=True):
        try:
            model = Model(checkpoint.load(newest), newest, note)
            note(f"Using {newest}")
            return model
        except CheckpointError as error:
            note(f"Passed over: {error}")
    return None


def open_model(path: str | None, note: Note) -> Model:
    if model := find_model(path, note):
        return model
    raise CheckpointError(
        f"There is no checkpoint in {checkpoint.FOLDER}/. "
        "Run `charrnn train corpus.txt` first, or name one with --model."
    )


def from_torch(
    state: PathLike | Mapping[str, Any], vocab: Vocab | None = None, *, on_note: Note | None = None
) -> Model:
    """Import a PyTorch state dict, given as a mapping or as the path of a safetensors file.

    `vocab` has the characters by index: a list, a dict from character to index, or a JSON file.
    """
    if isinstance(state, Mapping):
        name, metadata = "the state dict", dict[str, str]()
        tensors = {key: _as_array(key, tensor) for key, tensor in state.items()}
    else:
        name = path_of(state)
        tensors, metadata = read_state_dict(Path(name))
    if isinstance(vocab, Mapping | Sequence) and not isinstance(vocab, str | bytes):
        plain = dict(vocab) if isinstance(vocab, Mapping) else list(vocab)
        text = json.dumps(plain, default=lambda x: int(x) if isinstance(x, Integral) else repr(x))
        metadata, vocab = metadata | {"vocab": text}, None
    file, note = None if vocab is None else path_of(vocab), on_note or ignore
    return Model(from_state_dict(name, tensors, metadata, file, note), None, note)


def import_file(state: str, vocab: str | None, out: str, force: bool, note: Note) -> Model:
    with Outputs([(out, checkpoint.serialize)], force, note).claimed([state, vocab]) as save:
        model = from_torch(state, vocab, on_note=note)
        save(model._saved)
    return model


def _as_array(name: str, tensor: Any) -> Any:
    try:
        is_torch = hasattr(tensor, "detach")
        return np.asarray(tensor.detach().cpu().double().numpy() if is_torch else tensor, float)
    except (TypeError, ValueError) as error:
        raise CheckpointError(f"Cannot import the state dict: {name} is not a tensor.") from error


def open_models(paths: Sequence[str], note: Note) -> dict[str, Model]:
    """By the names that were given. With none, the newest."""
    if paths:
        return {path: open_model(path, note) for path in paths}
    newest = open_model(None, note)
    return {str(newest._path): newest}
