"""Making a `Model` from a checkpoint, or from PyTorch's weights."""

from collections.abc import Mapping, Sequence
from typing import Any

from charrnn.api.model import Model
from charrnn.checkpoint.loading import StateDamaged, load_checkpoint
from charrnn.jobs.export.from_torch import imported
from charrnn.settings.arguments import PathLike, path_of
from charrnn.settings.options import read_option
from charrnn.system.errors import Note, ignore

Vocab = PathLike | Sequence[str | None] | Mapping[str, int]


def load(path: PathLike, *, on_note: Note | None = None) -> Model:
    """Open a checkpoint, or a ready model such as "english".

    `on_note` is called with each warning that a command would print.
    """
    path, note = path_of(path), on_note or ignore
    try:
        return Model(load_checkpoint(path, with_state=True), note)
    except StateDamaged as error:
        note(f"Warning: {error}")
        return Model(load_checkpoint(path), note)


def from_torch(
    state: PathLike | Mapping[str, Any],
    vocab: Vocab | None = None,
    *,
    nonlinearity: str | None = None,
    on_note: Note | None = None,
) -> Model:
    """Import a PyTorch state dict, given as a mapping or as the path of a safetensors file.

    `vocab` has the characters by index: a list, a dict from character to index, or a JSON file.
    A plain RNN needs its `nonlinearity`, "tanh" or "relu".
    """
    if nonlinearity is not None:
        nonlinearity = read_option("nonlinearity", nonlinearity)
    return Model(imported(state, vocab, nonlinearity, on_note or ignore), on_note or ignore)
