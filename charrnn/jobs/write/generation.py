"""Generating samples as the rows of one batch, and handing them over in order as they grow."""

from collections.abc import Iterable, Iterator
from typing import Literal, Self

import numpy as np

from charrnn.engine.network.state import State
from charrnn.jobs.write.novelty import Novelty
from charrnn.predict.predictor import DECODED_ROWS, Predictor
from charrnn.predict.prompt import Prompt
from charrnn.predict.sampler import Sampler
from charrnn.system.arrays import Array

MAX_WAITING = 1 << 24  # Characters that finished rows may hold while an earlier one streams.
BLOCK_WORK = 500_000_000  # Multiply-adds between two pauses to print and to notice Ctrl-C.
TRIES_PER_SAMPLE = 100  # to find one that is new
MOST_TRIES_IN_VAIN = 100_000  # After so many in a row, there are probably no more to find.

Ending = Literal["stop", "length"]


class Piece(str):
    """Some text of a sample."""

    __slots__ = ("ending", "label")
    ending: Ending | None
    """None while the sample goes on. On its last piece, "length" if the limit cut it off, and
    "stop" if it reached a stop text or the end of a line or record."""
    label: str | None
    """The sample's label, if the model has them."""

    def __new__(cls, text: str, ending: Ending | None = None, label: str | None = None) -> Self:
        self = super().__new__(cls, text)
        self.ending, self.label = ending, label
        return self


def plain_pieces(prompt: Prompt, sampler: Sampler, count: int) -> Iterator[Piece]:
    """`count` samples, one after another, each starting with the prefix."""
    size = prompt.length + len(prompt.prefix) + len(prompt.vocabulary)
    size += prompt.start.state.past_ids[0].nbytes
    most = max(1, min(DECODED_ROWS, MAX_WAITING // size))
    for done in range(0, count, most):
        yield from _batch(prompt, sampler, min(most, count - done))


def new_samples(prompt: Prompt, sampler: Sampler, novelty: Novelty, count: int) -> Iterator[Piece]:
    """Up to `count` whole samples that are new. Fewer, if the tries run out."""
    found, in_vain, tries = 0, 0, TRIES_PER_SAMPLE * count
    if sampler.is_greedy and len(prompt.start.log_posterior) == 1:  # All tries are the same.
        tries = 1 if novelty.unique else count
    while tries:
        attempt = min(tries, max(16, 2 * (count - found), min(count, DECODED_ROWS)))
        tries -= attempt
        for sample in whole_samples(plain_pieces(prompt, sampler, attempt)):
            new, in_vain = sample[len(prompt.prefix) :], in_vain + 1
            if novelty.may_be_new([new])[0] and novelty.claim(new):
                yield sample
                found, in_vain = found + 1, 0
            if found == count or in_vain == MOST_TRIES_IN_VAIN:
                return


def _batch(prompt: Prompt, sampler: Sampler, rows: int) -> Iterator[Piece]:
    """These samples are written side by side, in blocks of time steps."""
    start, left, boundary = prompt.start, prompt.length, prompt.boundary
    # Each sample gets a copy of the state after the prefix, under its label if there are any.
    state = start.state.rows(sampler.draw_labels(start.log_posterior, rows))
    ids, drafts = np.full(rows, start.last), [_Draft(prompt, label) for label in state.labels]
    live, shown = drafts, 0
    # An example of exactly the length limit is whole, so look at one symbol more.
    extra = 1 if boundary else 0
    while live:
        written = prompt.length - left
        # Short blocks waste little on rows that have ended; long ones spare Python's time.
        steps = max(2, 32 // len(live), written // 2)
        affordable = max(1, BLOCK_WORK // (len(live) * prompt.cost))
        steps = min(steps, affordable, left + extra)
        block = _draw(prompt.predictor, sampler, state, ids, steps, written)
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
            while shown < rows:
                piece = drafts[shown].take()
                if piece or piece.ending:
                    yield piece
                if not piece.ending:
                    break
                shown += 1


def _draw(
    predictor: Predictor, sampler: Sampler, state: State, ids: Array, steps: int, written: int
) -> Array:
    """Returns `ids` and then the new ones, as (1 + steps, rows). `state` moves on in place."""
    noise = sampler.noise((steps, len(ids), predictor.network.config.vocab_size))
    block = np.empty((1 + steps, len(ids)), np.intp)
    block[0] = ids
    scores = noise.astype(state.slabs.dtype, copy=False)
    predictor.generate_on_threads(
        state, block, scores, written, rows_for_a_thread=16, draw_settings=sampler.draw_settings
    )
    return block


def whole_samples(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Join the pieces, so that there is one for each sample."""
    parts: list[str] = []
    for piece in pieces:
        parts.append(piece)
        if piece.ending:
            yield Piece("".join(parts), piece.ending, piece.label)
            parts = []


class _Draft:
    """One sample being written. It holds back any text that may be the start of a stop."""

    def __init__(self, prompt: Prompt, label: int) -> None:
        self._prompt, self._label = prompt, prompt.label_names[label]
        self._ready, self._held = [prompt.prefix], ""
        self.ending: Ending | None = None

    def extend(self, new: str, is_last: bool) -> None:
        text = self._held + new
        cut = self._prompt.first_stop(text)
        if cut is not None:
            self.ending = "stop"
        elif is_last:
            self.ending, cut = "length", len(text)
        else:
            cut = max(0, len(text) + 1 - self._prompt.longest_stop)
        self._ready.append(text[:cut])
        self._held = text[cut:]

    def take(self) -> Piece:
        text, self._ready = "".join(self._ready), []
        return Piece(text, self.ending, self._label)
