"""This file writes and reads checkpoints, as docs/running.md describes. No file is trusted."""

import contextlib
import json
import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from charrnn import __version__
from charrnn.bag.bag import Bag
from charrnn.cells import STANDARD
from charrnn.network import newest, records
from charrnn.network.config import MAX_PARAMETERS, ModelConfig
from charrnn.network.newest import SUFFIX
from charrnn.network.parameters import Parameters
from charrnn.ngrams.numbering import Ngrams
from charrnn.ngrams.tables import NgramTables
from charrnn.system.arrays import Array
from charrnn.system.errors import CheckpointError, UsageError, reason, require_package
from charrnn.system.limits import require_memory
from charrnn.system.outputs import Output
from charrnn.text.tokenizer import Tokenizer

FORMAT = 6
KEY = "charrnn"
WEIGHTS, STATE = "weights/", "state/"
# Each checksum covers these keys of the metadata, and the tensors whose names start with its name.
CHECKED = {
    WEIGHTS: ("model", "vocabulary", "text", "labels", "calibration", "bag"),
    STATE: ("training",),
}
# The training log of format 1 lacks these keys. Its runs had these values.
SINCE_FORMAT_1 = {"split": 1, "extended_at": 0, "extended_from": 1.0}


# Reading a damaged part may raise any of these.
DAMAGE = AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError, UsageError


class StateDamaged(CheckpointError):
    """The weights are whole, and only resuming is impossible."""


class Checkpoint(NamedTuple):
    weights: Parameters  # the best so far
    tokenizer: Tokenizer
    training: dict[str, Any] | None = None  # a `training.log.RunLog`, as JSON
    state: dict[str, Array] | None = None  # what resuming needs; empty if it was left unread
    calibration: dict[str, Any] | None = None  # an `inference.calibration.Calibration`, as JSON
    path: Path | None = None  # the file that it came from or goes to, if any
    bag: Bag | None = None  # A model with labels has one, unless it is imported or older.


def save(checkpoint: Checkpoint, output: Output) -> bool:
    """Write it, and its private records. Returns whether those could be written."""
    has_record = records.save_record(checkpoint.training)
    output.write(serialize(checkpoint))
    return newest.remember(output.path) and has_record


def serialize(checkpoint: Checkpoint) -> bytes:
    tensors, metadata = _contents(checkpoint)
    import safetensors.numpy

    tensors = {name: np.ascontiguousarray(values, np.float32) for name, values in tensors.items()}
    metadata["checksums"] = {part: _checksum(part, metadata, tensors) for part in CHECKED}
    return safetensors.numpy.save(tensors, {KEY: json.dumps(metadata, allow_nan=False)})


def size_of(checkpoint: Checkpoint) -> int:
    """Returns about how many bytes its file has."""
    tensors, metadata = _contents(checkpoint)
    return sum(4 * values.size for values in tensors.values()) + 2 * len(json.dumps(metadata))


def _contents(checkpoint: Checkpoint) -> tuple[dict[str, Array], dict[str, Any]]:
    require_package("safetensors", "Saving a checkpoint")
    tensors = _tensors(checkpoint.weights, bag := checkpoint.bag)
    tensors |= {STATE + name: values for name, values in (checkpoint.state or {}).items()}
    metadata: dict[str, Any] = {
        "format": FORMAT,
        "written_by": __version__,
        "model": checkpoint.weights.config.to_json(),
        **checkpoint.tokenizer.to_json(),
        **({"calibration": checkpoint.calibration} if checkpoint.calibration else {}),
        **({"bag": bag.to_json()} if bag else {}),
        "training": records.without_record(checkpoint.training),
    }
    return tensors, metadata


def digest(weights: Parameters) -> int:
    return _checksum(WEIGHTS, {}, _tensors(weights))


def _tensors(weights: Parameters, bag: Bag | None = None) -> dict[str, Array]:
    named = weights.named | (bag.to_tensors() if bag else {})
    if tables := weights.tables:
        named |= {"ngrams.keys": tables.ngrams.to_tensor(), "ngrams.rows": tables.rows}
    return {WEIGHTS + name: values for name, values in named.items()}


def _checksum(part: str, metadata: dict[str, Any], tensors: dict[str, Array]) -> int:
    covered = [metadata[key] for key in CHECKED[part] if key in metadata]
    checksum = zlib.crc32(json.dumps(covered).encode())
    for name in sorted(tensors):
        if name.startswith(part):
            checksum = zlib.crc32(tensors[name].ravel().data, checksum)
    return checksum


@contextlib.contextmanager
def opened(path: Path, kind: str) -> Iterator[Any]:
    """Open a safetensors file, and check its header. Messages call it `kind`."""
    require_package("safetensors", f"Opening {kind}")
    from safetensors import SafetensorError, safe_open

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
    with checking(path), opened(path, "a checkpoint") as file:
        return _read(file, path, with_state)


@contextlib.contextmanager
def checking(path: Path | None) -> Iterator[None]:
    """Turn what goes wrong in reading any part of a checkpoint into an error that names it."""
    try:
        yield
    except DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise CheckpointError(
            f"{path or 'The model'} is damaged: {cause.rstrip('.')}. "
            "Use another copy, or train it again."
        ) from error


def _read(file: Any, path: Path, with_state: bool) -> Checkpoint:
    # 1. Check the format, and then the metadata.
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

    cell, has_equations = metadata["model"]["cell"], "equations" in metadata["model"]
    if isinstance(cell, str) and cell not in STANDARD and not has_equations:
        raise CheckpointError(
            f"{path} uses the cell {cell!r:.60}, which this charrnn does not have. "
            "Open it with the charrnn that trained it, or upgrade."
        )
    config = ModelConfig(**metadata["model"])
    if config.parameters > MAX_PARAMETERS:
        raise ValueError(f"it claims more than the limit of {MAX_PARAMETERS:,} parameters")
    tokenizer = Tokenizer.from_json(metadata)
    sizes = len(tokenizer.vocabulary), len(tokenizer.labels)
    if sizes != (config.vocab_size, config.label_count):
        raise ValueError("its vocabulary or labels and its weights disagree in size")
    training, calibration = metadata["training"], metadata.get("calibration")
    if not isinstance(training, dict | None):
        raise ValueError("its training log is not a JSON object")

    # 2. Check the tensors' shapes, before allocating the memory that they ask for.
    names = set(file.keys())
    if any(file.get_slice(name).get_dtype() != "F32" for name in names):
        raise ValueError("a tensor is not float32")
    state_names = {name for name in names if name.startswith(STATE)}
    bag_names = {name for name in names if name.startswith(WEIGHTS + "bag.") and "bag" in metadata}
    shapes = {name: tuple(file.get_slice(name).get_shape()) for name in names - state_names}
    bag_size = sum(math.prod(shapes.pop(name)) for name in bag_names)
    expected = config.shapes()
    if rows := config.ngram_rows:
        expected |= {"ngrams.keys": (rows, 3), "ngrams.rows": (rows, config.ngram_width)}
    if shapes != {WEIGHTS + name: shape for name, shape in expected.items()}:
        raise ValueError("the shapes of its weights disagree with its metadata")
    size = path.stat().st_size if with_state else 4 * (config.parameters + bag_size)
    require_memory(3 * size, f"Opening {path}", "Close other programs, or use a larger machine.")

    # 3. Read the tensors.
    weights, bag = Parameters(config), None
    tensors = {name: file.get_tensor(name) for name in names - state_names}
    for name, values in weights.named.items():
        values[...] = tensors[WEIGHTS + name]
    if config.ngram_rows:
        ngrams = Ngrams.from_tensor(tensors[WEIGHTS + "ngrams.keys"], config.vocab_size)
        weights.tables = NgramTables(ngrams, tensors[WEIGHTS + "ngrams.rows"])
    if not weights.are_sound():
        raise ValueError("some weights are not finite, or are absurdly large")
    if "bag" in metadata:
        own = {name.removeprefix(WEIGHTS): tensors[name] for name in bag_names}
        bag = Bag.from_saved(metadata["bag"], own, config.label_count)
    state = {name: file.get_tensor(name) for name in state_names if with_state}

    # 4. Compare the checksums.
    if version == 1:  # It has no checksums.
        training, calibration = training and SINCE_FORMAT_1 | training, None
    elif metadata["checksums"][WEIGHTS] != _checksum(WEIGHTS, metadata, tensors):
        raise ValueError("its weights or vocabulary do not match their checksum")
    elif with_state and metadata["checksums"][STATE] != _checksum(STATE, metadata, state):
        raise StateDamaged(
            f"The training state in {path} is damaged: it does not match its checksum. "
            "The weights are whole, so --init-from can train on from them."
        )
    state = {name.removeprefix(STATE): values for name, values in state.items()}
    state.pop("history", None)  # Formats 4 and 5 kept this text, which a run now reads again.
    training = training and _with_paths(training, version)
    kept = state if state_names else None
    return Checkpoint(weights, tokenizer, training, kept, calibration, path, bag)


def _with_paths(log: dict[str, Any], version: int) -> dict[str, Any]:
    """Add a run's private record. A damaged log comes back empty, which leaves the model usable."""
    try:
        if version < 6:  # It holds its paths itself, until it is saved again.
            sizes = records.file_sizes(log["files"], log["folder"])
            log |= {"id": records.new_id(), "file_sizes": sizes, "fingerprints": []}
        else:
            log = records.with_record(log | records.NO_RECORD, records.load_record(log))
        records.without_record(log)  # No later save may fail on it.
    except DAMAGE:
        return {}
    return log
