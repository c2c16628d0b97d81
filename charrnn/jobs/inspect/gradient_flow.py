"""How much of the top layer's state reaches k steps on: along the keep gates, and by all paths."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.engine.backends.workers import Workers, single_threaded
from charrnn.engine.network.network import Network
from charrnn.files.decoding import clean
from charrnn.files.text_options import TextOptions
from charrnn.jobs.inspect.gates import exact_pass
from charrnn.settings.options import SPAN, TEMPERATURE
from charrnn.system.arrays import Array
from charrnn.system.errors import UsageError
from charrnn.system.limits import core_count

WORK = 4e10  # Multiply-adds to spend on Jacobians: a few seconds.
MAX_POSITIONS = 200
READ = 1000  # The most characters that are read, beyond the span.
TAPE_FLOATS = 2_000_000


class GradientFlow(NamedTuple):
    direct_path: list[float] | None  # for k from 0: the product of k keep gates, as a mean of units
    gradient: list[float]  # for k from 0: the Frobenius norm of ∂h(t)/∂h(t−k), over √hidden
    positions: int  # the number of values of t behind `gradient`
    spectral_radius: list[float] | None  # of the candidate's U, if it has one, for each layer
    singular_value: list[float] | None  # the largest, of the same


def text_to_read(
    options: TextOptions, text: str | None, span: int | None, write: Callable[..., Sequence[str]]
) -> str:
    """With no text, the model reads its own samples, which are the kind of text that it knows."""
    reach = span or SPAN
    if text is not None:
        return options.prefix(clean(text, "The text")[: READ + reach])
    length = reach + 200
    count, most = (length, 4 * length) if options.boundary else (1, length)
    samples = write(count, length=length, temperature=TEMPERATURE)
    return options.prefix(options.between_records.join(samples)[:most])


@single_threaded()
def gradient_flow(
    saved: Checkpoint,
    text: str,
    span: int | None = None,
    label: int | None = None,
    threads: int | None = None,
) -> GradientFlow:
    """Without a span, it takes SPAN, or what the text or its longer examples allow."""
    network, _, depths, tapes, _ = exact_pass(saved, text, label)
    weights, tokenizer = saved.weights, saved.tokenizer
    cell, hidden, tape = network.layers.cell, weights.config.hidden, tapes[-1]
    reach = np.quantile(depths, 0.9) if tokenizer.options.boundary else depths.max()
    span = span or max(1, min(SPAN, int(reach)))
    ends = np.flatnonzero(depths >= span)  # Each t, as a place on the tape.
    if not len(ends):
        unit = tokenizer.options.mode.removesuffix("s")
        shorter = ", or a shorter --span" if span > 1 else ""
        raise UsageError(
            f"The state runs through {depths.max() + 1} step(s) here, too few to look {span} back. "
            f"Use a longer {unit}{shorter}."
        )

    direct = None
    if cell.keep:
        keep, through = cell.kept(tape[cell.slabs[cell.keep], :, 0]), np.ones((len(ends), hidden))
        direct = [1.0]
        for k in range(span):
            through *= keep[ends - k]
            direct.append(float(through.mean()))

    cost = span * hidden * (weights["layers.0.U"].size + 400 * hidden) + span * 500_000
    count = int(np.clip(WORK // cost, 1, min(len(ends), MAX_POSITIONS)))
    chosen = ends[np.linspace(len(ends) - 1, 0, count).round().astype(int)]
    with Workers(network.backend, threads or core_count()) as workers:
        norms = workers.map(lambda t: _norms(network, tape[:, t - span : t + 1]), chosen)
    gradient = np.mean(norms, axis=0).tolist()

    if not cell.candidate:
        return GradientFlow(direct, gradient, count, None, None)
    index = cell.candidate_U
    layers = map(network.weights.layer, range(len(tapes)))
    matrices = [U[index] for _, U, _ in layers if index is not None]
    radii = [float(np.abs(np.linalg.eigvals(U)).max()) for U in matrices]
    singular_values = [float(np.linalg.norm(U, 2)) for U in matrices]
    return GradientFlow(direct, gradient, count, radii, singular_values)


def _norms(network: Network, tape: Array) -> Array:
    """Returns the size of the Jacobian at each distance back from the end of a tape of one row.

    Row i of a batch asks the engine's backward pass for the gradient of unit i of the last state,
    so the rows together make the Jacobian.
    """
    slabs, time, _, hidden = tape.shape
    layers, squares = network.layers, np.zeros(time)
    h, db = layers.cell.slabs[layers.cell.recurrent], layers.b[-1].copy()
    batches = min(hidden, -(-tape.size * hidden // TAPE_FLOATS))
    for units in np.array_split(np.eye(hidden), batches):
        d_tape = network.backend.zeros(slabs, time, len(units), hidden)
        d_tape[h, -1] = units
        # The tape's one row is broadcast to all of d_tape's.
        layers.backward_one_layer(-1, tape, d_tape, db)
        squares += np.einsum("tij,tij->t", d_tape[h], d_tape[h])
    return np.sqrt(squares[::-1] / hidden)
