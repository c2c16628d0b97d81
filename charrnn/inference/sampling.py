"""The choice of a way to sample: a plain draw, a draw that drops what is not new, or a search."""

from collections.abc import Generator

from charrnn.inference.generation import Piece, new_samples, plain_pieces
from charrnn.inference.predictor import DECODED_ROWS
from charrnn.inference.sampler import Sampler
from charrnn.inference.steering import prose
from charrnn.inference.steering.constraints import Constraints
from charrnn.inference.steering.examples import steered_samples

TYPICAL_LENGTHS = {"lines": 16, "records": 256}  # of a sample, for choosing a backend


def sampled_pieces(
    sampler: Sampler, constraints: Constraints, count: int
) -> Generator[Piece, None, None]:
    """The backend is loaded now, and the samples are written as they are asked for.

    Each way pauses the workers while the caller has a piece. A pause takes as long as a short
    sample does, so there is one for all the pieces that are ready together.
    """
    continuation = constraints.continuation
    predictor, length = continuation.predictor, continuation.length
    rows = min(count, DECODED_ROWS)
    characters = count * min(length, TYPICAL_LENGTHS.get(predictor.options.mode, length))
    if not constraints.steers and not constraints.novelty:
        pieces = plain_pieces(continuation, sampler, count)
    elif not constraints.steers:
        pieces = new_samples(continuation, sampler, constraints.novelty, count)
    elif continuation.boundary or constraints.match:
        pieces = steered_samples(sampler, constraints, count)
    else:
        pieces = prose.steered_prose(sampler, constraints, count)
        rows, characters = prose.WIDTH, characters * prose.WIDTH
    temperature = 0 if sampler.is_greedy else sampler.truncation.temperature
    workers = predictor.start_writing(characters, rows, temperature)

    def on_workers() -> Generator[Piece, None, None]:
        with workers:
            yield from pieces

    return on_workers()
