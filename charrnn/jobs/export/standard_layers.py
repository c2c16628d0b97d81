"""Each cell as a standard RNN, LSTM or GRU layer, and what a consumer needs to know of its text."""

import json
from typing import NamedTuple

import numpy as np

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.engine.network.config import ModelConfig
from charrnn.engine.network.parameters import Parameters
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError

FAMILIES = {"rnn": "RNN", "lstm": "LSTM"}
FAMILIES |= dict.fromkeys(("gru", "gru-reset-after", "gru-reset-only", "gru-update-only"), "GRU")
# A GRU that lacks a gate gets one with a bias that fixes it at 0 or 1.
HELD = {"z": -30.0, "r": 30.0}


def family_of(config: ModelConfig, program: str) -> str:
    cell = config.cell
    extras = []
    if config.ngram_rows:
        extras.append(("n-gram tables", "--no-ngrams"))
    if config.lookback:
        extras.append(("looking back (--lookback)", "--lookback 0"))
    if extras:
        parts, flags = zip(*extras, strict=True)
        raise UsageError(
            f"{program} has no layer for {' or for '.join(parts)}. Use --format js or weights, or "
            f"train with {' '.join(flags)}."
        )
    if cell not in FAMILIES:
        raise UsageError(
            f"The export to {program} has no layer for the cell {cell}. Use --format js or weights."
        )
    return FAMILIES[cell]


class Standard(NamedTuple):
    """Gates stacked on the first axis, and used as W @ x."""

    W: Array  # (gates × hidden, input size)
    U: Array  # (gates × hidden, hidden)
    input_bias: Array  # (gates × hidden,)
    recurrent_bias: Array


def standard_layer(weights: Parameters, layer: int, order: str) -> Standard:
    """`order` spells the gates as the other program stores them."""
    cell, (W, U, b) = weights.config.definition, weights.layer(layer)
    named = dict(zip([*cell.W, *cell.U, *cell.b], [*W, *U, *b], strict=True))
    if "Uu" in named:  # Resetting after the product gives n a second bias.
        named["Un"] = named["Uu"]
    return Standard(
        np.concatenate([named.get("W" + gate, 0 * W[0]).T for gate in order]),
        np.concatenate([named.get("U" + gate, 0 * U[0]).T for gate in order]),
        np.concatenate([named.get("b" + gate, 0 * b[0] + HELD.get(gate, 0)) for gate in order]),
        np.concatenate([named.get("bu", 0 * b[0]) if gate == "n" else 0 * b[0] for gate in order]),
    )


def metadata(saved: Checkpoint) -> dict[str, str]:
    tokenizer = saved.tokenizer.to_json()
    return {
        "cell": saved.config.cell,
        "vocab": json.dumps(tokenizer["vocabulary"]),
        "text": json.dumps(tokenizer["text"]),
        "boundary": json.dumps(saved.tokenizer.boundary_id),
    } | ({"labels": json.dumps(tokenizer["labels"])} if "labels" in tokenizer else {})
