"""Generating samples as the rows of one batch, and handing them over in order as they grow."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from charrnn.jobs.write.drafts import Draft, Piece, ready_pieces, whole_samples
from charrnn.jobs.write.novelty import Novelty
from charrnn.jobs.write.writer import Writer
from charrnn.predict.predictor import DECODED_ROWS
from charrnn.predict.prompt import Prompt
from charrnn.settings.options import CANDIDATES
from charrnn.system.arrays import Array

MAX_WAITING = 1 << 24  # Characters that finished rows may hold while an earlier one streams.
BLOCK_WORK = 500_000_000  # Multiply-adds between two pauses to print and to notice Ctrl-C.
PASSAGE_STEPS = 64  # in a block, at most. A passage may end anywhere.
TRIES_PER_SAMPLE = 100  # to find one that is new
MOST_TRIES_IN_VAIN = 100_000  # After so many in a row, there are probably no more to find.


def batch_sizes(prompt: Prompt, count: int, rows_each: int = 1) -> Iterator[int]:
    """The numbers of samples to write side by side, until there are `count`."""
    size = prompt.length + len(prompt.prefix) + len(prompt.vocabulary)
    size += prompt.start.state.past_ids[0].nbytes
    most = max(1, min(DECODED_ROWS, MAX_WAITING // size) // rows_each)
    return (min(most, count - done) for done in range(0, count, most))


def plain_pieces(writer: Writer, count: int) -> Iterator[Piece]:
    """`count` samples, one after another, each starting with the prefix."""
    prompt, sampler, guidance = writer.prompt, writer.sampler, writer.guidance
    for size in batch_sizes(prompt, count, CANDIDATES if guidance else 1):
        labels = sampler.draw_labels(prompt.start.log_posterior, size)
        if guidance:
            candidates = list(whole_samples(_batch(writer, labels.repeat(CANDIDATES))))
            with prompt.predictor.workers.paused():
                yield from guidance.chosen(prompt, sampler, candidates)
        else:
            yield from _batch(writer, labels)


def new_samples(
    writer: Writer, pieces: Callable[[Writer, int], Iterator[Piece]], novelty: Novelty, count: int
) -> Iterator[Piece]:
    """Up to `count` whole samples that are new, from `pieces`. Fewer, if the tries run out."""
    prompt = writer.prompt
    found, in_vain, tries = 0, 0, TRIES_PER_SAMPLE * count
    if writer.sampler.is_greedy and len(prompt.start.log_posterior) == 1:  # All tries are the same.
        tries = 1 if novelty.unique else count
    while tries:
        attempt = min(tries, max(16, 2 * (count - found), min(count, DECODED_ROWS)))
        tries -= attempt
        for sample in whole_samples(pieces(writer, attempt)):
            new, in_vain = sample[len(prompt.prefix) :], in_vain + 1
            if novelty.may_be_new([new])[0] and novelty.claim(new):
                yield sample
                found, in_vain = found + 1, 0
            if found == count or in_vain == MOST_TRIES_IN_VAIN:
                return


def _batch(writer: Writer, labels: Array) -> Iterator[Piece]:
    """These samples are written side by side, in blocks of time steps.

    `labels` has a row of the prompt's state for each.
    """
    prompt = writer.prompt
    left, boundary = prompt.length, prompt.boundary
    state, ids = prompt.start.state.rows(labels), np.full(len(labels), prompt.start.last)
    live = [Draft(prompt, label) for label in state.labels]
    waiting = deque(live)
    # An example of exactly the length limit is whole, so look at one symbol more.
    extra = 1 if boundary else 0
    while live:
        written = prompt.length - left
        # Short blocks waste little on rows that have ended; long ones spare Python's time.
        steps = max(2, 32 // len(live), written // 2)
        affordable = max(1, BLOCK_WORK // (len(live) * prompt.cost))
        steps = min(steps, affordable, left + extra, PASSAGE_STEPS if prompt.is_passage else steps)
        noise = writer.sampler.noise((steps, len(live), len(prompt.vocabulary)))
        if not written:
            noise[:1, :, writer.unfit_first] = -np.inf
        block = writer.draw(state, ids, noise, [draft.recent for draft in live])
        text = prompt.vocabulary.decode(block[1:].T)
        for row, draft in enumerate(live):
            new = text[row * steps : (row + 1) * steps]
            if new[left:] != boundary:  # Only a boundary may stand beyond the length limit.
                new = new[:left]
            draft.extend(new, is_last=steps == left + extra)
        left -= steps
        going = np.flatnonzero([not draft.ending for draft in live])
        live, state, ids = [live[row] for row in going], state.rows(going), block[-1, going]
        with prompt.predictor.workers.paused():
            yield from ready_pieces(waiting)
