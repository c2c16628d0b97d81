"""Running text that meets constraints, handed over as it is written.

Say that "cat" is to be avoided, and the text has reached "the ca". Banning the "t" just then might
force "the cax". So a few versions of the text are written side by side, such as "the ca" and
"the do", and each part is settled only when they have gone some way beyond it.
"""

from collections.abc import Iterator

import numpy as np

from charrnn.jobs.write.drafts import Piece
from charrnn.jobs.write.generation import TRIES_PER_SAMPLE
from charrnn.jobs.write.steering.bans import Repeats
from charrnn.jobs.write.steering.constraints import Constraints
from charrnn.jobs.write.steering.particles import Ended, Particles
from charrnn.jobs.write.writer import Writer
from charrnn.predict.passages import BEHIND
from charrnn.system.errors import UsageError

WIDTH = 16
LOOKAHEAD = 32  # characters that are not settled yet
STRIDE = 16  # characters settled at once
# In nats, and more than any other cost at any temperature. What top-k or top-p rules out is written
# only when no version could go on otherwise.
TRUNCATION_COST = 1e9


def steered_prose(writer: Writer, constraints: Constraints, count: int) -> Iterator[Piece]:
    """The pieces of `count` samples, or of fewer if they must be new and the tries run out."""
    tries = 1 if writer.sampler.is_greedy or not constraints.novelty else TRIES_PER_SAMPLE
    for _ in range(count):
        piece = None
        for _ in range(tries):  # While nothing has been handed over, it can start again.
            for piece in _sample(writer, constraints):
                with constraints.prompt.predictor.workers.paused():
                    yield piece
            if piece is not None:
                break
        if piece is None and constraints.novelty:
            return
        if piece is None or not piece.ending:
            options = " with ".join(option for option, _ in constraints.loosened())
            raise UsageError(f"{options} left no way to finish the text. Allow more.")


def _sample(writer: Writer, constraints: Constraints) -> Iterator[Piece]:
    """The pieces of one sample. They break off if every version comes to a dead end."""
    particles = Particles(writer, constraints, TRUNCATION_COST)
    prompt = constraints.prompt
    ended, prefix, settled = list[Ended](), prompt.prefix, 0
    while True:
        # 1. Write some way beyond the part that is to be settled.
        ended += particles.ended()
        goes_on, step = particles.advance(WIDTH), particles.beam.step
        if goes_on and step < settled + LOOKAHEAD + STRIDE:
            continue

        # 2. Draw one version by weight: either one that has ended, or one that goes on.
        weights = [one.log_weight for one in ended]
        if goes_on:
            weights += particles.log_weights.tolist()
        for chosen in np.argsort(-(weights + writer.sampler.random.gumbel(size=len(weights)))):
            is_going = chosen >= len(ended)
            sample = (
                Piece(particles.beam.texts[chosen - len(ended)])
                if is_going
                else ended[chosen].sample
            )
            first = max(0, settled - BEHIND)
            if end := prompt.passage_end(sample[first:], first):
                sample = Piece(sample[: first + end], "length")
            if not sample.ending:
                break
            if constraints.novelty.claim(sample):
                yield Piece(prefix + sample[settled:], sample.ending)
                return
        else:
            return

        # 3. Settle the start of that version, and drop the versions that differ from it.
        start = sample[: step - LOOKAHEAD]
        agree = [text.startswith(start) for text in particles.beam.texts]
        particles.log_weights = np.where(agree, particles.log_weights - weights[chosen], -np.inf)
        for ban in particles.bans:
            if isinstance(ban, Repeats):
                ban.settle(start)
        yield Piece(prefix + start[settled:])
        ended, prefix, settled = [], "", len(start)
