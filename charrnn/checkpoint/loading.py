"""Reading a checkpoint. No file is trusted, so each part is checked before it is used."""

import contextlib
import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from charrnn import ready
from charrnn.checkpoint import eight_bits, records
from charrnn.checkpoint.bag import BAG, Bag
from charrnn.checkpoint.calibration import Calibration
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.layout import (
    FORMAT,
    KEY,
    STATE,
    SUFFIX,
    WEIGHTS,
    Layout,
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


def load_checkpoint(name: str | Path, with_state: bool = False) -> Checkpoint:
    """`name` is a path, or the name of a ready model, which then stays its `path`."""
    path = ready.file_meant_by(os.fspath(name))
    with checking(path), opened(path, "a checkpoint", ready.in_words()) as file:
        return _read(file, path, with_state)._replace(path=Path(name))


@contextlib.contextmanager
def opened(path: Path, kind: str, other_choices: str = "") -> Iterator[Any]:
    """Open a safetensors file, and check its header. Messages call it `kind`."""
    require_package("safetensors", f"Opening {kind}")
    from safetensors import SafetensorError, safe_open

    try:
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise CheckpointError(
                f"{path} {problem}. Name {kind}, which is a {SUFFIX} file.{other_choices}"
            )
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
    is_bag_alone = metadata["model"] is None and "bag" in metadata
    config = None if is_bag_alone else _config(metadata["model"], path)
    tokenizer = Tokenizer.from_json(metadata)
    sizes = len(tokenizer.vocabulary), len(tokenizer.labels)
    if config and sizes != (config.vocab_size, config.label_count):
        raise ValueError("its vocabulary or labels and its weights disagree in size")

    # 2. Check the tensors' shapes, before allocating the memory that they ask for.
    numbers = _require_layout(file, config, metadata)
    size = max(4 * numbers, path.stat().st_size if with_state else 0)
    require_memory(3 * size, f"Opening {path}", "Close other programs, or use a larger machine.")

    # 3. Read the tensors, and compare their checksums.
    names = file.keys()
    wanted = [name for name in names if with_state or not name.startswith(STATE)]
    tensors = {name: file.get_tensor(name) for name in wanted}
    unpacked = eight_bits.unpacked(tensors) if "eight_bits" in metadata else tensors
    weights = _weights(unpacked, config) if config else None
    if not _matches_checksum(WEIGHTS, metadata, tensors):
        raise ValueError("its weights or vocabulary do not match their checksum")
    state_is_whole = not with_state or _matches_checksum(STATE, metadata, tensors)

    # 4. Bring the other parts up to date, and read them. A model works without its log.
    metadata, tensors = migrated(metadata, tensors)
    bag, calibration, log, state = None, None, None, None
    if "bag" in metadata:
        bag = Bag.from_tensors(tensors, metadata["bag"], len(tokenizer.labels))
    if "calibration" in metadata:
        calibration = Calibration.from_json(metadata["calibration"])
    try:
        log = _log(metadata)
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
    return Checkpoint(weights, tokenizer, log, state, calibration, bag=bag)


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


def _require_layout(file: Any, config: ModelConfig | None, metadata: Metadata) -> int:
    """Check the network's tensors. Returns how many numbers they and the bag's have."""
    shapes = config.shapes() if config else {}
    if config and config.ngram_rows:
        shapes["ngrams.keys"] = config.ngram_rows, 3
        shapes["ngrams.rows"] = config.ngram_rows, config.ngram_width
    expected: Layout = {WEIGHTS + name: ("F32", shape) for name, shape in shapes.items()}
    if "eight_bits" in metadata:
        expected = eight_bits.packed_layout(expected)

    slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
    found = {name: (one.get_dtype(), tuple(one.get_shape())) for name, one in slices.items()}
    for name, (dtype, _) in found.items():
        wanted = expected[name][0] if name in expected else "F32"
        if dtype != wanted:
            raise ValueError(f"a tensor is {dtype}, and should be {wanted}")
    others = (STATE, BAG) if "bag" in metadata else STATE
    if {name: one for name, one in found.items() if not name.startswith(others)} != expected:
        raise ValueError("the shapes of its weights disagree with its metadata")
    return sum(math.prod(shape) for name, (_, shape) in found.items() if not name.startswith(STATE))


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
