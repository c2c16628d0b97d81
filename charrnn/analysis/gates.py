"""What a model's gates do as it reads a text, taken from the engine's own tape."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from charrnn.arrays import Array, Scratch
from charrnn.backends.backend import NumpyBackend
from charrnn.cells import CELLS
from charrnn.errors import UsageError
from charrnn.inference.choosing import probabilities
from charrnn.inference.scoring import surprise
from charrnn.memory import require_memory
from charrnn.model.model import Model
from charrnn.model.network import Network

SHUT, OPEN = 0.1, 0.9  # A gate beyond these is saturated (Karpathy, Johnson and Li, 2015).


@dataclass(frozen=True)
class Gates:
    """Row t of every array belongs to `text[t]`."""

    text: str
    """After the model's text options."""
    layers: list[dict[str, Array]]
    """Each gate, the candidate and the state, by its letter in the equations: (time, hidden)."""
    surprise: Array
    """(time,): the loss of each character in nats, before the model had read it."""
    next: Array
    """(time, vocab): the chance of each symbol coming next, once it had."""


class Reading(NamedTuple):
    network: Network
    ids: Array  # (time,), with the boundary first if the model has one
    depths: Array  # (time,): the steps since the state was last zero
    tapes: list[Array]  # for each layer, (slab, time, 1, hidden), without the incoming state
    logits: Array  # (time, vocab)


def exact_pass(model: Model, text: str) -> Reading:
    """Read `text` in float64, in which neither a gate nor a gradient is lost to rounding.

    `text` has been through `TextOptions.marked`. Each boundary starts from the zero state.
    """
    if not text:
        raise UsageError("There is no text to read. Give some with --text.")
    config, boundary = model.config, model.text.boundary or ""
    a_step = 16 * config.layers * config.hidden + 4 * config.vocab_size
    floats = 4 * config.count() + len(text) * a_step
    require_memory(8 * floats, "Inspecting this text", "Use a shorter one.")
    network = Network(model.weights.copy(np.float64), NumpyBackend(np.float64), trainable=True)
    network.repack()
    examples = text.split(boundary) if boundary else [text]
    pieces = [model.vocabulary.encode(boundary + example) for example in examples]
    traces = [
        network.forward(ids[:, None], network.zero_state(1), Scratch(np.float64)) for ids in pieces
    ]
    return Reading(
        network,
        np.concatenate(pieces),
        np.concatenate([np.arange(len(ids)) for ids in pieces]),
        [np.hstack([t.tapes[layer][:, 1:] for t in traces]) for layer in range(config.layers)],
        np.vstack([trace.logits for trace in traces]),
    )


def trace_gates(model: Model, text: str) -> Gates:
    cell, (network, ids, _, tapes, logits) = CELLS[model.config.cell], exact_pass(model, text)
    names = dict.fromkeys([*cell.gates, cell.candidate, *reversed(cell.carried)])
    layers = [{name: tape[cell.index(name), -len(text) :, 0] for name in names} for tape in tapes]
    before = np.vstack([network.weights["output.b"], logits[:-1]])
    nats = surprise(before, ids)[-len(text) :]
    return Gates(text, layers, nats, probabilities(logits[-len(text) :]))


def saturation(gate: Array) -> tuple[float, float]:
    """The shares of all units and characters at which a gate is shut, and open."""
    return float((gate < SHUT).mean()), float((gate > OPEN).mean())


def half_lives(keep: Array) -> Array:
    """(hidden,): the characters over which each unit's keep gates let half of its state through."""
    with np.errstate(divide="ignore"):
        return math.log(2) / np.abs(np.log(keep).mean(axis=0))
