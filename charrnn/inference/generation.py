"""Generating samples as the rows of one batch, and handing them over in order as they grow."""

from collections.abc import Iterable, Iterator
from typing import Literal, Self

import numpy as np

from charrnn.backends.backend import Scratch
from charrnn.inference.continuation import MAX_ROWS, Continuation
from charrnn.inference.novelty import Novelty
from charrnn.inference.sampler import Sampler
from charrnn.system.arrays import Array

MAX_WAITING = 1 << 24  # Characters that finished rows may hold while an earlier one streams.
BLOCK_WORK = 500_000_000  # Multiply-adds between two pauses to print and to notice Ctrl-C.
TRIES_PER_SAMPLE = 100  # to find one that is new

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


class Generation:
    def __init__(self, continuation: Continuation, sampler: Sampler) -> None:
        self.continuation, self.sampler = continuation, sampler

    def pieces(self, count: int) -> Iterator[Piece]:
        """`count` samples, one after another, each starting with the prefix."""
        c = self.continuation
        most = max(1, min(MAX_ROWS, MAX_WAITING // (c.length + len(c.prefix) + len(c.vocabulary))))
        for done in range(0, count, most):
            yield from self._batch(min(most, count - done))

    def new_samples(self, count: int, novelty: Novelty) -> Iterator[Piece]:
        """Up to `count` whole samples that are new. Fewer, if the tries run out."""
        c, found, tries = self.continuation, 0, TRIES_PER_SAMPLE * count
        if self.sampler.is_greedy and len(c.prior) == 1:  # Every try would give the same text.
            tries = 1 if novelty.unique else count
        while tries:
            attempt = min(tries, max(16, 2 * (count - found), min(count, MAX_ROWS)))
            tries -= attempt
            for sample in whole_samples(self.pieces(attempt)):
                new = sample[len(c.prefix) :]
                if novelty.may_be_new(c.opening, [new])[0] and novelty.claim(c.opening, new):
                    yield sample
                    found += 1
                    if found == count:
                        return

    def _batch(self, rows: int) -> Iterator[Piece]:
        c = self.continuation
        drawn = self.sampler.draw_labels(c.prior, rows)
        labels = None if c.labels is None else c.labels[drawn]
        names = [None] * rows if labels is None else [c.label_names[label] for label in labels]
        drafts = [_Draft(c, name) for name in names]
        live, shown = drafts, 0
        state, ids = c.states[:, :, drawn], np.full(rows, c.last)
        left = c.length
        # An example of exactly the length limit is whole, so look at one symbol more.
        extra = 1 if c.boundary else 0
        while live:
            # Short blocks waste little on rows that have ended; long ones spare Python's time.
            steps = max(2, 32 // len(live), (c.length - left) // 2)
            affordable = max(1, BLOCK_WORK // (len(live) * c.cost))
            steps = min(steps, affordable, left + extra)
            block = self._advance(state, ids, labels, steps)
            text = c.vocabulary.decode(block.T)
            for row, draft in enumerate(live):
                new = text[row * steps : (row + 1) * steps]
                draft.extend(new if new[left:] == c.boundary else new[:left])
                if left + extra == steps:
                    draft.end("length")
            left -= steps
            going = [row for row, draft in enumerate(live) if not draft.ending]
            live, state, ids = [live[row] for row in going], state[:, :, going], ids[going]
            labels = None if labels is None else labels[going]
            with c.workers.paused():
                while shown < rows:
                    if (piece := drafts[shown].take()) or piece.ending:
                        yield piece
                    if not drafts[shown].ending:
                        break
                    shown += 1

    def _advance(self, state: Array, ids: Array, labels: Array | None, steps: int) -> Array:
        """Draw (steps, rows) new ids, updating `state` and the last `ids` in place."""
        c, sampler, dtype = self.continuation, self.sampler, self.continuation.workers.backend.dtype
        noise = sampler.noise((steps, len(ids), len(c.vocabulary)))
        block = np.empty((1 + steps, len(ids)), np.intp)
        block[0] = ids

        def run(rows: slice, scratch: Scratch) -> None:
            mine, scores = state[:, :, rows], noise[:, rows].astype(dtype, copy=False)
            own = None if labels is None else labels[rows]
            if not sampler.truncates:
                c.decoder.decode(mine, block[:, rows], own, scores, scratch)
                return
            for t in range(steps):  # Truncating takes a sort, so NumPy does it between steps.
                logits = np.zeros_like(scores[:1])
                c.decoder.decode(mine, block[t : t + 2, rows], own, logits, scratch)
                block[t + 1, rows] = sampler.draw_truncated(logits[0], scores[t])

        c.in_threads(len(ids), 16, run)
        ids[:] = block[-1]
        return block[1:]


def whole_samples(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """One piece for each sample."""
    parts: list[str] = []
    for piece in pieces:
        parts.append(piece)
        if piece.ending:
            yield Piece("".join(parts), piece.ending, piece.label)
            parts = []


class _Draft:
    """One sample being written. It holds back any text that may be the start of a stop."""

    def __init__(self, continuation: Continuation, label: str | None) -> None:
        self._label = label
        self.ending: Ending | None = None
        self._ready, self._held = [continuation.prefix], ""
        self._first_stop = continuation.first_stop
        self._reach = max(map(len, continuation.stops), default=1) - 1

    def extend(self, new: str) -> None:
        text = self._held + new
        if (stop := self._first_stop(text)) is not None:
            self._held = text[:stop]
            self.end("stop")
        else:
            cut = max(0, len(text) - self._reach)
            self._ready.append(text[:cut])
            self._held = text[cut:]

    def end(self, ending: Ending) -> None:
        if not self.ending:
            self.ending = ending
            self._ready.append(self._held)

    def take(self) -> Piece:
        text, self._ready = "".join(self._ready), []
        return Piece(text, self.ending, self._label)
