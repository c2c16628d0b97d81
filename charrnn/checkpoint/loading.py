"""Reading a checkpoint. No file is trusted, so each part is checked before it is used."""

import contextlib
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from charrnn.checkpoint import records
from charrnn.checkpoint.bag import BAG, Bag
from charrnn.checkpoint.calibration import Calibration
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.layout import (
    FORMAT,
    KEY,
    STATE,
    SUFFIX,
    WEIGHTS,
    Metadata,
    Tensors,
    checksum_of,
)
from charrnn.checkpoint.log import RunLog
from charrnn.checkpoint.migrations import migrated, migrated_log
from charrnn.corpus.tokenizer import Tokenizer
from charrnn.engine.cells import STANDARD
from charrnn.engine.network.config import MAX_PARAMETERS, ModelConfig
from charrnn.engine.network.parameters import Parameters
from charrnn.engine.ngrams.numbering import Ngrams
from charrnn.engine.ngrams.tables import NgramTables
from charrnn.system.errors import CheckpointError, UsageError, reason, require_package
from charrnn.system.limits import require_memory

# Reading a damaged part may raise any of these.
DAMAGE = AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError, UsageError


class StateDamaged(CheckpointError):
    """The weights are whole, and only resuming is impossible."""


def load_checkpoint(path: Path, with_state: bool = False) -> Checkpoint:
    with checking(path), opened(path, "a checkpoint") as file:
        return _read(file, path, with_state)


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
    # 1. Check the metadata.
    metadata = _metadata(file, path)
    config, tokenizer = _config(metadata["model"], path), Tokenizer.from_json(metadata)
    sizes = len(tokenizer.vocabulary), len(tokenizer.labels)
    if sizes != (config.vocab_size, config.label_count):
        raise ValueError("its vocabulary or labels and its weights disagree in size")

    # 2. Check the tensors' shapes, before allocating the memory that they ask for.
    numbers = _require_shapes(file, config, has_bag="bag" in metadata)
    size = path.stat().st_size if with_state else 4 * numbers
    require_memory(3 * size, f"Opening {path}", "Close other programs, or use a larger machine.")

    # 3. Read the tensors, and compare their checksums.
    names = file.keys()
    wanted = [name for name in names if with_state or not name.startswith(STATE)]
    tensors = {name: file.get_tensor(name) for name in wanted}
    weights = _weights(tensors, config)
    if not _matches_checksum(WEIGHTS, metadata, tensors):
        raise ValueError("its weights or vocabulary do not match their checksum")
    state_is_whole = not with_state or _matches_checksum(STATE, metadata, tensors)

    # 4. Bring the other parts up to date, and read them. A model works without its log.
    metadata, tensors = migrated(metadata, tensors)
    saved = Checkpoint(weights, tokenizer, path=path)
    if "bag" in metadata:
        bag = Bag.from_tensors(tensors, metadata["bag"]["characters"], config.label_count)
        saved = saved._replace(bag=bag)
    if "calibration" in metadata:
        saved = saved._replace(calibration=Calibration.from_json(metadata["calibration"]))
    try:
        saved = saved._replace(log=_log(metadata))
    except DAMAGE:
        state_is_whole = not with_state
    if not state_is_whole:
        raise StateDamaged(
            f"The training state in {path} is damaged. "
            "The weights are whole, so --init-from can train on from them."
        )
    if any(name.startswith(STATE) for name in names):
        state = {
            name.removeprefix(STATE): tensors[name] for name in tensors if name.startswith(STATE)
        }
        saved = saved._replace(state=state)
    return saved


def _metadata(file: Any, path: Path) -> Metadata:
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
    return metadata


def _config(model: Metadata, path: Path) -> ModelConfig:
    cell = model["cell"]
    if isinstance(cell, str) and cell not in STANDARD and "equations" not in model:
        raise CheckpointError(
            f"{path} uses the cell {cell!r:.60}, which this charrnn does not have. "
            "Open it with the charrnn that trained it, or upgrade."
        )
    config = ModelConfig(**model)
    if config.parameters > MAX_PARAMETERS:
        raise ValueError(f"it claims more than the limit of {MAX_PARAMETERS:,} parameters")
    return config


def _require_shapes(file: Any, config: ModelConfig, has_bag: bool) -> int:
    """Check the network's tensors. Returns how many numbers they and the bag's have."""
    slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
    if any(one.get_dtype() != "F32" for one in slices.values()):
        raise ValueError("a tensor is not float32")
    shapes = {
        name: tuple(one.get_shape()) for name, one in slices.items() if not name.startswith(STATE)
    }
    expected = config.shapes()
    if config.ngram_rows:
        expected["ngrams.keys"] = config.ngram_rows, 3
        expected["ngrams.rows"] = config.ngram_rows, config.ngram_width
    found = {
        name: shape for name, shape in shapes.items() if not (has_bag and name.startswith(BAG))
    }
    if found != {WEIGHTS + name: shape for name, shape in expected.items()}:
        raise ValueError("the shapes of its weights disagree with its metadata")
    return sum(map(math.prod, shapes.values()))


def _weights(tensors: Tensors, config: ModelConfig) -> Parameters:
    weights = Parameters(config)
    for name, values in weights.named.items():
        values[...] = tensors[WEIGHTS + name]
    if config.ngram_rows:
        ngrams = Ngrams.from_tensor(tensors[WEIGHTS + "ngrams.keys"], config.vocab_size)
        weights.ngram_tables = NgramTables(ngrams, tensors[WEIGHTS + "ngrams.rows"])
    if not weights.are_sound():
        raise ValueError("some weights are not finite, or are absurdly large")
    return weights


def _matches_checksum(part: str, metadata: Metadata, tensors: Tensors) -> bool:
    if metadata["format"] == 1:  # It has none.
        return True
    return metadata["checksums"][part] == checksum_of(part, metadata, tensors)


def _log(metadata: Metadata) -> RunLog | None:
    if metadata["training"] is None:
        return None
    data, record = migrated_log(metadata["training"], metadata["format"])
    log = RunLog.from_json(data)
    return records.with_record(log, record or records.load_record(log.id))
