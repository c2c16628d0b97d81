"""The models that a command works on: those named, the newest, or untrained ones."""

import itertools
import string
from collections.abc import Mapping, Sequence
from typing import Any

from charrnn import ready
from charrnn.api.model import Model
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.description import shared_name
from charrnn.checkpoint.loading import load_checkpoint
from charrnn.checkpoint.newest import FOLDER, newest_first
from charrnn.cli.display.terminal import note
from charrnn.corpus.tokenizer import Tokenizer
from charrnn.corpus.vocabulary import Vocabulary
from charrnn.engine.network.parameters import initial_parameters
from charrnn.files.reading import Reader
from charrnn.files.sources import expand, shown_name
from charrnn.predict.predictor import Predictor
from charrnn.settings.arguments import reader_for, several
from charrnn.settings.cell_files import config_for
from charrnn.settings.hardware import hardware_in
from charrnn.settings.recipe import DEFAULTS, reading_in
from charrnn.system.errors import CheckpointError, UsageError
from charrnn.system.limits import require_memory
from charrnn.system.outputs import is_stdout
from charrnn.system.words import flag

SHAPE = ("cell", "hidden", "layers", "embed", "keep_bias", "init_std")  # of an untrained model


def find_checkpoint(path: str | None) -> Checkpoint | None:
    """This checkpoint, or else the newest whole one if there is any, without its training state."""
    if path is not None:
        return load_checkpoint(path)
    for newest in newest_first():
        try:
            saved = load_checkpoint(newest)
            note(f"Using {newest}")
            return saved
        except CheckpointError as error:
            note(f"Passed over: {error}")
    return None


def open_checkpoint(path: str | None) -> Checkpoint:
    if saved := find_checkpoint(path):
        return saved
    raise CheckpointError(
        f"There is no checkpoint in {FOLDER}/. "
        f"Run `charrnn train corpus.txt` first, or name one with --model.{ready.in_words()}"
    )


def open_model(path: str | None) -> Model:
    return Model(open_checkpoint(path), note)


def open_predictor(path: str | None, options: Mapping[str, Any]) -> Predictor:
    return Predictor(open_checkpoint(path), hardware_in(options), note)


def open_reader(files: Sequence[str], options: Mapping[str, Any]) -> Reader:
    """Call it before opening a model, so that a missing text is reported first."""
    for path in expand(files, options.get("include", ())):
        if is_stdout(path):
            raise UsageError(f"{shown_name(path)} is also the output. Send that to another file.")
    return reader_for(note, reading_in(options))


def to_inspect(
    paths: Sequence[str], shape: Mapping[str, Any], text: str, seed: int
) -> list[tuple[str, Checkpoint]]:
    """Names and models: the checkpoints, then an untrained one for each cell and keep bias."""
    if paths and shape and "cell" not in shape:
        raise UsageError(f"A model has its own shape. Leave out {flag(next(iter(shape)))}.")
    opened = list(map(open_checkpoint, paths)) if paths or shape else [open_checkpoint(None)]
    settings, untrained = DEFAULTS | dict(shape), {}
    tokenizer = Tokenizer(Vocabulary("").extended(text + string.ascii_lowercase + " "))
    sizes = {key: shape[key] for key in ("hidden", "layers", "embed") if key in shape}
    cells = several(settings["cell"]) if shape else []
    for cell, bias in itertools.product(cells, several(settings["keep_bias"])):
        config = config_for(cell, len(tokenizer.vocabulary), **{"hidden": 64} | sizes)
        require_memory(40 * config.count(), "This model", "Lower --hidden or --layers.")
        weights = initial_parameters(config, seed, settings.get("init_std"), bias)
        is_biased = bias and config.definition.keep_bias
        name = f"untrained {config.cell}" + (f", keep bias {bias:g}" if is_biased else "")
        untrained[cell, name] = name, Checkpoint(weights, tokenizer)
    return [*((str(saved.path), saved) for saved in opened), *untrained.values()]


def shown_names(models: Sequence[tuple[str, Checkpoint]]) -> list[str]:
    """Names without folders, since a page may be shared. Equal ones are numbered in order."""
    names = [shared_name(saved) if saved.path else name for name, saved in models]
    if len(set(names)) == len(names):
        return names
    return [f"{number}. {name}" for number, name in enumerate(names, 1)]
