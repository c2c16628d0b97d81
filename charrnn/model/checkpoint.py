"""The checkpoint file, as docs/checkpoints.md describes it. No file is trusted."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from charrnn import __version__
from charrnn.arrays import Array
from charrnn.errors import CheckpointError, UsageError, reason
from charrnn.memory import require_memory
from charrnn.model.config import MAX_PARAMETERS, ModelConfig
from charrnn.model.model import Model
from charrnn.model.parameters import Parameters, is_sound
from charrnn.text.options import BOUNDARIES, TextOptions
from charrnn.text.vocabulary import Vocabulary

FORMAT = 1
KEY = "charrnn"
FOLDER = Path("checkpoints")
SUFFIX = ".safetensors"
WEIGHTS, STATE = "weights/", "state/"


class Checkpoint(NamedTuple):
    model: Model  # with the best weights so far
    training: dict[str, Any] | None  # how it was trained; `training.record` gives it meaning
    state: dict[str, Array]  # what resuming needs; `training.state` gives it meaning


def serialize(checkpoint: Checkpoint) -> bytes:
    model = checkpoint.model
    tensors = {WEIGHTS + name: values for name, values in model.weights.named.items()}
    tensors |= {STATE + name: values for name, values in checkpoint.state.items()}
    metadata = {
        "format": FORMAT,
        "written_by": __version__,
        "model": dataclasses.asdict(model.config),
        "vocabulary": [None, *model.vocabulary.characters],
        "text": dataclasses.asdict(model.text),
        "training": checkpoint.training,
    }
    tensors = {name: np.ascontiguousarray(values, np.float32) for name, values in tensors.items()}
    return save(tensors, {KEY: json.dumps(metadata, allow_nan=False)})


@contextlib.contextmanager
def opened(path: Path, kind: str) -> Iterator[Any]:
    """A safetensors file whose header is sound. `kind` is what it should be, for messages."""
    try:
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise CheckpointError(f"{path} {problem}. Name {kind}, which is a {SUFFIX} file.")
        path.open("rb").close()  # safetensors reports every failure to open as "not found".
        with safe_open(path, framework="numpy") as file:
            yield file
    except OSError as error:
        raise CheckpointError(f"Cannot read {path}: {reason(error)}.") from error
    except SafetensorError as error:
        raise CheckpointError(
            f"{path} is not {kind} in safetensors format, or has been cut short. Name a whole one."
        ) from error


def load(path: Path, with_state: bool = False) -> Checkpoint:
    try:
        with opened(path, "a checkpoint") as file:
            return _read(file, path, with_state)
    except (KeyError, TypeError, ValueError, RecursionError, UsageError) as error:
        raise damaged(path, error) from error


def damaged(path: Path, error: Exception) -> CheckpointError:
    cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200].rstrip(".")
    return CheckpointError(f"{path} is damaged: {cause}. Use another copy, or train it again.")


def newest(note: Callable[[str], None]) -> tuple[Path, Checkpoint] | None:
    """The most recently written whole checkpoint in FOLDER."""
    paths = [path for path in FOLDER.glob(f"*{SUFFIX}") if os.path.isfile(path)]
    for path in sorted(paths, key=lambda path: (path.stat().st_mtime_ns, path), reverse=True):
        try:
            return path, load(path)
        except CheckpointError as error:
            note(f"Passed over: {error}")
    return None


def _read(file: Any, path: Path, with_state: bool) -> Checkpoint:
    header = (file.metadata() or {}).get(KEY)
    if header is None:
        raise CheckpointError(
            f"{path} is another program's safetensors file. Name one from `charrnn train`, "
            "or try `charrnn import`."
        )
    metadata = json.loads(header)
    version = metadata["format"]
    if type(version) is not int or version < 1:
        raise ValueError("its format number is impossible")
    if version > FORMAT:
        raise CheckpointError(
            f"{path} is in format {version}, newer than the {FORMAT} that this charrnn reads. "
            "Upgrade charrnn."
        )

    config = ModelConfig(**metadata["model"])
    if config.count() > MAX_PARAMETERS:
        raise ValueError(f"it claims more than the limit of {MAX_PARAMETERS:,} parameters")
    vocabulary, text = text_side(metadata["vocabulary"], metadata["text"], config)
    if not isinstance(metadata["training"], dict | None):
        raise ValueError("its training record is not a JSON object")

    # The header alone must add up before any memory is spent on its word.
    names = list(file.keys())
    if any(file.get_slice(name).get_dtype() != "F32" for name in names):
        raise ValueError("a tensor is not float32")
    shapes = {n: tuple(file.get_slice(n).get_shape()) for n in names if not n.startswith(STATE)}
    if shapes != {WEIGHTS + name: shape for name, shape in config.shapes().items()}:
        raise ValueError("the shapes of its weights disagree with its metadata")
    size = path.stat().st_size if with_state else 4 * config.count()
    require_memory(3 * size, f"Opening {path}", "Close other programs, or use a larger machine.")

    weights = Parameters(config)
    for name, values in weights.named.items():
        values[...] = file.get_tensor(WEIGHTS + name)
    if not is_sound(weights.flat):
        raise ValueError("some weights are not finite, or are absurdly large")
    wanted = [name for name in names if with_state and name.startswith(STATE)]
    state = {name.removeprefix(STATE): file.get_tensor(name) for name in wanted}
    return Checkpoint(Model(weights, vocabulary, text), metadata["training"], state)


def text_side(symbols: Any, options: Any, config: ModelConfig) -> tuple[Vocabulary, TextOptions]:
    unknown, *characters = symbols
    if unknown is not None or not all(isinstance(c, str) and len(c) == 1 for c in characters):
        raise ValueError("its vocabulary is not a list of characters")
    vocabulary = Vocabulary("".join(characters))
    if len(vocabulary) != config.vocab_size:
        raise ValueError("its vocabulary and its weights disagree in size")
    text = TextOptions(**options)
    if text.mode not in BOUNDARIES or {type(text.lower), type(text.letters_only)} != {bool}:
        raise ValueError("its text options are impossible")
    if text.boundary and text.boundary not in characters:
        raise ValueError("its vocabulary lacks the boundary symbol")
    return vocabulary, text
