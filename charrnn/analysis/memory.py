"""How much of the top layer's state reaches k steps on: along the keep gates, and by all paths."""

from dataclasses import dataclass

import numpy as np

from charrnn.analysis.gates import exact_pass
from charrnn.arrays import Array
from charrnn.backends.workers import own_settings
from charrnn.errors import UsageError
from charrnn.model.layer import Layer
from charrnn.model.model import Model

SPAN = 40
WORK = 4e10  # Multiply-adds to spend on Jacobians: a few seconds.
MAX_POSITIONS = 200
TAPE_FLOATS = 2_000_000


@dataclass(frozen=True)
class Memory:
    direct_path: Array | None  # (1 + span,): the product of k keep gates, averaged over units
    gradient: Array  # (1 + span,): the Frobenius norm of ∂h(t)/∂h(t−k), over √hidden
    positions: int  # the number of values of t behind `gradient`
    spectral_radius: list[float]  # of the candidate's recurrent matrix, for each layer
    singular_value: list[float]  # the largest, of the same


@own_settings()
def measure_memory(model: Model, text: str, span: int | None = None) -> Memory:
    """Without a span, it takes SPAN, or what the text or its longer examples allow."""
    network, _, depths, tapes, _ = exact_pass(model, text)
    layer, tape = network.layers[-1], tapes[-1]
    cell, hidden = layer.cell, model.config.hidden
    reach = np.quantile(depths, 0.9) if model.text.boundary else depths.max()
    span = span or max(1, min(SPAN, int(reach)))
    ends = np.flatnonzero(depths >= span)  # Each t, as a place on the tape.
    if not len(ends):
        unit = model.text.mode.removesuffix("s")
        shorter = ", or a shorter --span" if span > 1 else ""
        raise UsageError(
            f"The state runs through {depths.max() + 1} step(s) here, too few to look {span} back. "
            f"Use a longer {unit}{shorter}."
        )

    direct = None
    if cell.keep:
        keep, through = tape[cell.index(cell.keep), :, 0], np.ones((len(ends), hidden))
        direct = np.ones(1 + span)
        for k in range(1, 1 + span):
            through *= keep[ends - k + 1]
            direct[k] = through.mean()

    cost = span * hidden * (layer.U.size + 400 * hidden) + span * 500_000
    count = int(np.clip(WORK // cost, 1, min(len(ends), MAX_POSITIONS)))
    chosen = ends[np.linspace(len(ends) - 1, 0, count).round().astype(int)]
    gradient = np.mean([_norms(layer, tape[:, t - span : t + 1]) for t in chosen], axis=0)

    [index] = [i for i, name in enumerate(cell.recurrent) if name not in cell.gates]
    matrices = [each.U[index] for each in network.layers]
    radii = [float(np.abs(np.linalg.eigvals(U)).max()) for U in matrices]
    return Memory(direct, gradient, count, radii, [float(np.linalg.norm(U, 2)) for U in matrices])


def _norms(layer: Layer, tape: Array) -> Array:
    """For each distance back from the end of a tape of one row.

    Row i of a batch asks the engine's backward pass for the gradient of unit i of the last state,
    so the rows together make the Jacobian.
    """
    slabs, time, _, hidden = tape.shape
    h, squares = layer.cell.index("h"), np.zeros(time)
    batches = min(hidden, -(-tape.size * hidden // TAPE_FLOATS))
    for units in np.array_split(np.eye(hidden), batches):
        d_tape = np.zeros((slabs, time, len(units), hidden))
        d_tape[h, -1] = units
        layer.rewind(tape, d_tape)  # The tape's one row is broadcast to all of d_tape's.
        squares += np.einsum("tij,tij->t", d_tape[h], d_tape[h])
    return np.sqrt(squares[::-1] / hidden)
