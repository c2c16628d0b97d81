"""Writing a checkpoint, always in the newest format."""

import json

import numpy as np

from charrnn import __version__
from charrnn.checkpoint import eight_bits, newest, records
from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.layout import (
    CHECKED,
    FORMAT,
    KEY,
    STATE,
    WEIGHTS,
    Metadata,
    Tensors,
    checksum_of,
)
from charrnn.engine.network.parameters import Parameters
from charrnn.system.errors import require_package
from charrnn.system.outputs import Output


def save_checkpoint(checkpoint: Checkpoint, output: Output) -> bool:
    """Write it, and its private records. Returns whether those could be written."""
    has_record = not checkpoint.log or records.save_record(checkpoint.log)
    output.write(serialize(checkpoint))
    return newest.remember(output.path) and has_record


def serialize(checkpoint: Checkpoint, in_eight_bits: bool = False) -> bytes:
    tensors, metadata = _contents(checkpoint)
    import safetensors.numpy

    tensors = {name: np.ascontiguousarray(values, np.float32) for name, values in tensors.items()}
    if in_eight_bits:
        tensors |= eight_bits.packed(_weight_tensors(checkpoint.weights))
        metadata["eight_bits"] = True
    metadata["checksums"] = {part: checksum_of(part, metadata, tensors) for part in CHECKED}
    return safetensors.numpy.save(tensors, {KEY: json.dumps(metadata, allow_nan=False)})


def size_of(checkpoint: Checkpoint) -> int:
    """Returns about how many bytes its file has."""
    tensors, metadata = _contents(checkpoint)
    return sum(4 * values.size for values in tensors.values()) + 2 * len(json.dumps(metadata))


def digest(weights: Parameters) -> int:
    return checksum_of(WEIGHTS, {}, _weight_tensors(weights))


def _contents(checkpoint: Checkpoint) -> tuple[Tensors, Metadata]:
    require_package("safetensors", "Saving a checkpoint")
    network = checkpoint.network
    tensors = _weight_tensors(network) if network else {}
    tensors |= {STATE + name: values for name, values in (checkpoint.state or {}).items()}
    metadata: Metadata = {
        "format": FORMAT,
        "written_by": __version__,
        "model": network.config.to_json() if network else None,
        **checkpoint.tokenizer.to_json(),
        "training": records.without_record(checkpoint.log).to_json() if checkpoint.log else None,
    }
    if checkpoint.calibration:
        metadata["calibration"] = checkpoint.calibration._asdict()
    if checkpoint.bag:
        metadata["bag"] = checkpoint.bag.facts()
        tensors |= checkpoint.bag.to_tensors()
    return tensors, metadata


def _weight_tensors(weights: Parameters) -> Tensors:
    named = dict(weights.named)
    if weights.ngram_tables:
        named["ngrams.keys"] = weights.ngram_tables.ngrams.to_tensor()
        named["ngrams.rows"] = weights.ngram_tables.rows
    return {WEIGHTS + name: values for name, values in named.items()}
