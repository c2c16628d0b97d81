"""The choice of a way to sample: a plain draw, a draw that drops what is not new, or a search."""

from collections.abc import Generator

from charrnn.jobs.write.generation import Piece, new_samples, plain_pieces
from charrnn.jobs.write.side_files import SideFiles
from charrnn.jobs.write.steering import prose
from charrnn.jobs.write.steering.constraints import Steering, constraints_for
from charrnn.jobs.write.steering.examples import steered_samples
from charrnn.predict.predictor import DECODED_ROWS
from charrnn.predict.prompt import Prompt
from charrnn.predict.sampler import Sampler

TYPICAL_LENGTHS = {"lines": 16, "records": 256}  # of a sample, for choosing a backend


def sample(
    prompt: Prompt, sampler: Sampler, count: int, steering: Steering, files: SideFiles
) -> Generator[Piece, None, None]:
    """Load the backend now, and write the samples as their pieces are asked for.

    Each way pauses the workers while the caller has a piece. A pause takes as long as a short
    sample does, so there is one for all the pieces that are ready together.
    """
    constraints = constraints_for(prompt, files, steering)
    predictor, length = prompt.predictor, prompt.length
    rows = min(count, DECODED_ROWS)
    characters = count * min(length, TYPICAL_LENGTHS.get(predictor.options.mode, length))
    # These are generators, so none runs until `on_workers` does.
    if not constraints.steers and not constraints.novelty:
        pieces = plain_pieces(prompt, sampler, count)
    elif not constraints.steers:
        pieces = new_samples(prompt, sampler, constraints.novelty, count)
    elif prompt.boundary or constraints.match:
        pieces = steered_samples(sampler, constraints, count)
    else:
        pieces = prose.steered_prose(sampler, constraints, count)
        rows, characters = prose.WIDTH, characters * prose.WIDTH
    temperature = 0 if sampler.is_greedy else sampler.draw_settings.temperature
    workers = predictor.start_writing(characters, rows, temperature)

    def on_workers() -> Generator[Piece, None, None]:
        with workers:
            yield from pieces

    return on_workers()
