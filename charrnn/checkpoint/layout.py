"""The layout of a checkpoint's file, as docs/running.md describes it."""

import json
import zlib
from typing import Any

from charrnn.system.arrays import Array

FORMAT = 6
KEY = "charrnn"  # of the metadata
SUFFIX = ".safetensors"
WEIGHTS, STATE = "weights/", "state/"
# Each checksum covers these keys of the metadata, and the tensors whose names start with its name.
CHECKED = {
    WEIGHTS: ("model", "vocabulary", "text", "labels", "calibration", "bag"),
    STATE: ("training",),
}

Metadata = dict[str, Any]
Tensors = dict[str, Array]
Layout = dict[str, tuple[str, tuple[int, ...]]]  # each tensor's type, such as "F32", and shape


def checksum_of(part: str, metadata: Metadata, tensors: Tensors) -> int:
    covered = [metadata[key] for key in CHECKED[part] if key in metadata]
    checksum = zlib.crc32(json.dumps(covered).encode())
    for name in sorted(tensors):
        if name.startswith(part):
            checksum = zlib.crc32(tensors[name].ravel().data, checksum)
    return checksum
