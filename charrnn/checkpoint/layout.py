"""The layout of a checkpoint's file, which is safetensors.

Every tensor is float32, except in a ready model: see eight_bits.py. V is the vocabulary's size, h
the hidden size, d a layer's input size, and g the number of gates.

Under "weights/" are the best weights:

    embedding        (V, embed)         absent for one-hot input
    label_embedding  (labels, d)
    layers.N.W       (g, d, h)          gates in the order of `charrnn info`
    layers.N.U       (g, h, h)
    layers.N.b       (vectors, h)
    output.W, .b     (V, h), (V)
    lookback.W, .b   (20, h), (20)      the gate a of each class of vote, then each b
    ngrams.keys      (n-grams, 3)       the number of all but its last symbol, that symbol, and its
                                        count, in rising order from the empty n-gram
    ngrams.rows      (n-grams, width)
    bag.keys         (n-grams, 3)       likewise, in the bag's own alphabet
    bag.importance   (n-grams)
    bag.W            (n-grams, labels)  Row 0 holds the biases.
    bag.counts       (labels)           each label's examples
    bag.familiarity  (examples)         how well each unseen one fitted its best label

Under "state/" is what resuming needs:

    latest           the latest weights, flat: the matrices in the order above, then the biases
    moments          AdamW's two averages of each, or none for SGD
    carry            (layers, states, rows, h). Tables add a state, which starts with the number of
                     each row's n-gram.
    ngram_rows       the latest rows
    ngram_sums       Adagrad's sums

The metadata has one key, "charrnn", whose value is a JSON object:

    format           its number, which migrations.py explains
    written_by       the version of charrnn
    model            the fields of `ModelConfig`, or null with --classify-only
    vocabulary       the characters by index, after null for the unknown symbol
    labels           each label's count
    text             the fields of `TextOptions`
    calibration      the fields of `Calibration`; absent until a run has ended
    bag              `Bag.facts`
    eight_bits       true in a ready model, and otherwise absent
    training         `RunLog.to_json`, without its private record; null if imported
    checksums        one for the weights, and one for the state
"""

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
