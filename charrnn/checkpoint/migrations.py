"""Each older format is turned into the newest as it is read.

    format   what it added
    2        checksums and percentiles
    3        n-gram tables, cells from equations, and mixed precision
    4        looking back
    5        the bag of n-grams
    6        a private record, in place of the paths and of the text to look back on;
             weights of eight bits; a bag with no network

What a format merely lacks needs no step here.
"""

import os

from charrnn.checkpoint.bag import BAG
from charrnn.checkpoint.layout import STATE, Metadata, Tensors
from charrnn.checkpoint.log import new_id
from charrnn.checkpoint.records import Record
from charrnn.corpus.fingerprints import file_marks


def migrated(metadata: Metadata, tensors: Tensors) -> tuple[Metadata, Tensors]:
    """Bring all but the log up to date. The arguments stay as they are."""
    metadata, tensors, version = dict(metadata), dict(tensors), metadata["format"]
    if version < 2:
        metadata.pop("calibration", None)
    if version < 6:
        tensors.pop(STATE + "history", None)  # A run now reads this text again.
        if "calibration" in metadata:  # The network no longer has a say beside the bag.
            metadata["calibration"] = dict(metadata["calibration"])
            metadata["calibration"].pop("close_calls", None)
        if "bag" in metadata:  # The other rows were for the same purpose.
            tensors[BAG + "familiarity"] = tensors.pop(BAG + "held_out")[0]
    return metadata, tensors


def migrated_log(log: Metadata, version: int) -> tuple[Metadata, Record | None]:
    """Also returns the paths that the log held itself, as the record that it now would have."""
    if version >= 6:
        return log, None
    # Formats 1 and 2 lack these. So may a later file that was only opened and saved again.
    log = {"split": 1, "extended_at": 0, "extended_from": 1.0} | log
    log["recipe"] = {"precision": "float32"} | log["recipe"]
    record = Record(log.pop("folder"), log["files"], settings={}, fingerprints=[]).checked()
    marks = file_marks(os.path.join(record.folder, path) for path in record.files)
    return log | {"id": new_id(), "file_marks": marks}, record
