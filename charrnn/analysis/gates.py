"""What a model's gates do as it reads a text, taken from the engine's own tape."""

import math
from dataclasses import dataclass

import numpy as np

from charrnn.arrays import Array, Scratch
from charrnn.backends.backend import NumpyBackend
from charrnn.cells import CELLS
from charrnn.errors import UsageError
from charrnn.inference.choosing import probabilities
from charrnn.inference.scoring import surprise
from charrnn.memory import require_memory
from charrnn.model.model import Model
from charrnn.model.network import Network, Trace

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


def exact_pass(model: Model, text: str) -> tuple[Network, Trace, Array]:
    """Read `text` in float64, in which neither a gate nor a gradient is lost to rounding.

    Also returns the ids. A line or record model is first given its boundary.
    """
    if not text:
        raise UsageError("There is no text to read. Give some with --text.")
    config, ids = model.config, model.vocabulary.encode((model.text.boundary or "") + text)
    floats = 4 * config.count() + len(ids) * (
        8 * config.layers * config.hidden + 4 * config.vocab_size
    )
    require_memory(8 * floats, "Inspecting this text", "Use a shorter one.")
    network = Network(model.weights.copy(np.float64), NumpyBackend(np.float64), trainable=True)
    trace = network.repack().forward(ids[:, None], network.zero_state(1), Scratch(np.float64))
    return network, trace, ids


def trace_gates(model: Model, text: str) -> Gates:
    """`text` has been through the model's text options."""
    cell, (network, trace, ids) = CELLS[model.config.cell], exact_pass(model, text)
    names = dict.fromkeys([*cell.gates, cell.candidate, *reversed(cell.carried)])
    layers = [
        {name: layer.slab(tape, name)[-len(text) :] for name in names}
        for layer, tape in zip(network.layers, trace.tapes, strict=True)
    ]
    before = np.vstack([network.weights["output.b"], trace.logits[:-1]])
    nats = surprise(before, ids)[-len(text) :]
    return Gates(text, layers, nats, probabilities(trace.logits[-len(text) :]))


def saturation(gate: Array) -> tuple[float, float]:
    """The shares of all units and characters at which a gate is shut, and open."""
    return float((gate < SHUT).mean()), float((gate > OPEN).mean())


def half_lives(keep: Array) -> Array:
    """(hidden,): the characters over which each unit's keep gates let half of its state through."""
    with np.errstate(divide="ignore"):
        return math.log(2) / np.abs(np.log(keep).mean(axis=0))
