"""What a model's gates do as it reads a text, taken from the engine's own tape."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.checkpoint.description import most_surprise
from charrnn.engine.backends.backend import Backend, Scratch
from charrnn.engine.backends.workers import single_threaded
from charrnn.engine.cells.cell import Cell
from charrnn.engine.network.lookback import bytes_to_look_back
from charrnn.engine.network.loss import require_finite, surprise
from charrnn.engine.network.network import Network
from charrnn.predict.sampler import probabilities
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError
from charrnn.system.limits import require_memory

SHUT, OPEN = 0.1, 0.9  # A gate beyond these is saturated (Karpathy, Johnson and Li, 2015).


@dataclass(frozen=True)
class Gates:
    """Row t of every array belongs to `text[t]`."""

    text: str
    """The text as the model read it, after options such as --lower."""
    layers: list[dict[str, Array]]
    """Each gate, the candidate and the state, by its letter in the equations: (time, hidden)."""
    surprise: Array
    """(time,): the loss of each character in nats, before the model had read it."""
    next: Array
    """(time, vocab): the probability of each symbol coming next, once it had."""

    def __repr__(self) -> str:
        slabs = ", ".join(self.layers[0])
        shape = f"{len(self.layers)} × {next(iter(self.layers[0].values())).shape[1]} units"
        return f"<charrnn.Gates: {slabs} of {shape}, over {len(self.text):,} characters>"

    def _repr_html_(self) -> str:
        """A notebook shows this."""
        from charrnn.web.notebook import strips

        rows = {
            f"layer {number}, mean |{name}|": np.abs(values).mean(axis=1)
            for number, slabs in enumerate(self.layers, 1)
            for name, values in slabs.items()
        }
        return strips(self.text, self.surprise, most_surprise(self.next.shape[1]), rows)


class ExactPass(NamedTuple):
    network: Network
    ids: Array  # (time,), with the boundary first if the model has one
    depths: Array  # (time,): the steps since the state was last zero
    tapes: Array  # (layer, slab, time, 1, hidden), without the incoming state
    logits: Array  # (time, vocab)


def exact_pass(saved: Checkpoint, text: str, label: int | None) -> ExactPass:
    """Read `text` in float64, in which neither a gate nor a gradient is lost to rounding.

    `text` has been through `TextOptions.prefix`. Each boundary starts from the zero state.
    """
    if not text:
        raise UsageError("There is no text to read. Give some with --text.")
    weights, tokenizer = saved.weights, saved.tokenizer
    config, boundary = weights.config, tokenizer.options.boundary or ""
    slabs = max(16, 2 * config.definition.slab_count) * config.layers
    a_step = slabs * config.hidden + 4 * config.vocab_size
    floats = 4 * config.count() + config.ngram_parameters + len(text) * a_step
    size = 8 * floats + 2 * bytes_to_look_back(config, len(text), 1)
    require_memory(size, "Inspecting this text", "Use a shorter one.")
    backend = Backend(np.float64)
    network = Network(weights.copy(backend), backend)
    labels = None if label is None else np.array([label])
    examples = text.split(boundary) if boundary else [text]
    pieces = [tokenizer.vocabulary.encode(boundary + example) for example in examples]
    passes = [
        network.forward(ids[:, None], network.zero_state(1, labels, len(ids)), Scratch(backend))
        for ids in pieces
    ]
    for forward in passes:
        require_finite(forward.logits)
    return ExactPass(
        network,
        np.concatenate(pieces),
        np.concatenate([np.arange(len(ids)) for ids in pieces]),
        np.concatenate([forward.tapes[:, :, 1:] for forward in passes], axis=2),
        np.concatenate([forward.logits for forward in passes]),
    )


@single_threaded()
def read_gates(saved: Checkpoint, text: str, label: int | None = None) -> Gates:
    network, ids, _, tapes, logits = exact_pass(saved, text, label)
    cell = network.layers.cell
    names = cell.titles()
    layers = [{name: tape[cell.slabs[name], -len(text) :, 0] for name in names} for tape in tapes]
    opening = saved.tokenizer.vocabulary.encode(saved.tokenizer.opening)[:, None]
    first = network.forward(opening, network.zero_state(1), Scratch(network.backend)).logits
    before = np.vstack([first, logits[:-1]])
    nats = surprise(network.backend, before, ids)[-len(text) :]
    return Gates(text, layers, nats, probabilities(logits[-len(text) :]))


def saturation(gate: Array) -> dict[str, float]:
    """The fractions of all units and characters at which a gate is shut, and open."""
    return {"shut": float((gate < SHUT).mean()), "open": float((gate > OPEN).mean())}


def longest_memory(cell: Cell, slabs: dict[str, Array]) -> list[dict[str, Any]]:
    """Five units, with the characters over which their keep gates let half of the state through."""
    if not cell.keep:
        return []
    with np.errstate(divide="ignore"):
        lives = math.log(2) / np.abs(np.log(cell.kept(slabs[cell.keep])).mean(axis=0))
    longest = np.argsort(-lives, kind="stable")[:5].tolist()
    return [{"unit": unit, "half_life": float(lives[unit])} for unit in longest]
