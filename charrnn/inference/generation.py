"""Generating samples as the rows of one batch, and handing them over in order as they grow."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, Self

import numpy as np

from charrnn.backends.backend import Scratch
from charrnn.backends.workers import Workers, single_threaded, split
from charrnn.inference.decoder import Decoder
from charrnn.inference.prefixes import label_rows, read_prefix
from charrnn.inference.sampler import Sampler
from charrnn.network.network import Network
from charrnn.network.parameters import Parameters
from charrnn.system.arrays import Array
from charrnn.text.tokenizer import RECORD_MARK, Tokenizer

MAX_ROWS = 1024
MAX_WAITING = 1 << 24  # Characters that finished rows may hold while an earlier one streams.
BLOCK_WORK = 500_000_000  # Multiply-adds between two pauses to print and to notice Ctrl-C.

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
    """Continuations of a prefix. It and the stops have been through the model's text options."""

    @single_threaded()
    def __init__(
        self, weights: Parameters, tokenizer: Tokenizer, workers: Workers, sampler: Sampler,
        prefix: str, length: int, stops: Sequence[str], label: int | None = None,
    ) -> None:  # fmt: skip
        self._vocabulary, self._boundary = tokenizer.vocabulary, tokenizer.options.boundary
        self._workers, self._sampler, self._prefix, self._length = workers, sampler, prefix, length
        network = Network(weights, workers.backend)
        self._decoder = Decoder(network)
        self._labels, self._prior = label_rows(tokenizer, label)
        self._names, self._between = list(tokenizer.labels), tokenizer.options.between_records
        self._states, self._last, _ = read_prefix(network, tokenizer, prefix, self._labels)
        self._stops = (*stops, self._boundary) if self._boundary else tuple(stops)
        self._cost = weights.config.count() + 100 * len(self._vocabulary) + 100_000
        self._scratch = [Scratch(workers.backend) for _ in range(workers.count)]

    def pieces(self, count: int) -> Iterator[Piece]:
        """`count` samples, one after another, each starting with the prefix."""
        size = self._length + len(self._prefix) + len(self._vocabulary)
        most = max(1, min(MAX_ROWS, MAX_WAITING // size))
        for done in range(0, count, most):
            yield from self._batch(min(most, count - done))

    def accepted(
        self, count: int, tries: int, unique: bool, is_known: Callable[[str], bool]
    ) -> Iterator[Piece]:
        """Up to `count` whole samples that are not known. Fewer, if the tries run out."""
        seen, found = set[str](), 0
        # A prefix may hold whole examples. Only the one that the sample finishes is judged.
        given = self._prefix[: self._prefix.rfind(self._boundary) + 1] if self._boundary else ""
        start = len(given.replace(RECORD_MARK, self._between))
        if self._sampler.is_greedy and len(self._prior) == 1:  # Every try would give the same text.
            tries = 1 if unique else count
        while tries:
            attempt = min(tries, max(16, 2 * (count - found), min(count, MAX_ROWS)))
            tries -= attempt
            for sample in whole_samples(self.pieces(attempt)):
                text = sample[start:].strip() if self._boundary else sample
                if (text or not self._boundary) and text not in seen and not is_known(text):
                    if unique:
                        seen.add(text)
                    yield sample
                    found += 1
                    if found == count:
                        return

    def _batch(self, rows: int) -> Iterator[Piece]:
        prefix = self._prefix.replace(RECORD_MARK, self._between)
        drawn = self._sampler.draw_labels(self._prior, rows)
        labels = None if self._labels is None else self._labels[drawn]
        names = [None] * rows if labels is None else [self._names[label] for label in labels]
        drafts = [_Draft(prefix, self._stops, name) for name in names]
        live, shown = drafts, 0
        state, ids = self._states[:, :, drawn], np.full(rows, self._last)
        left = self._length
        # An example of exactly the length limit is whole, so look at one symbol more.
        extra = 1 if self._boundary else 0
        while live:
            # Short blocks waste little on rows that have ended; long ones spare Python's time.
            steps = max(2, 32 // len(live), (self._length - left) // 2)
            affordable = max(1, BLOCK_WORK // (len(live) * self._cost))
            steps = min(steps, affordable, left + extra)
            block = self._advance(state, ids, labels, steps)
            text = self._vocabulary.decode(block.T)
            for row, draft in enumerate(live):
                new = text[row * steps : (row + 1) * steps]
                draft.extend(new if new[left:] == self._boundary else new[:left])
                if left + extra == steps:
                    draft.end("length")
            left -= steps
            going = [row for row, draft in enumerate(live) if not draft.ending]
            live, state, ids = [live[row] for row in going], state[:, :, going], ids[going]
            labels = None if labels is None else labels[going]
            with self._workers.paused():
                while shown < rows:
                    if (piece := drafts[shown].take()) or piece.ending:
                        yield piece
                    if not drafts[shown].ending:
                        break
                    shown += 1

    def _advance(self, state: Array, ids: Array, labels: Array | None, steps: int) -> Array:
        """Draw (steps, rows) new ids, updating `state` and the last `ids` in place."""
        sampler, dtype = self._sampler, self._workers.backend.dtype
        noise = sampler.noise((steps, len(ids), len(self._vocabulary)))
        block = np.empty((1 + steps, len(ids)), np.intp)
        block[0] = ids

        def run(job: tuple[slice, Scratch]) -> None:
            rows, scratch = job
            mine, scores = state[:, :, rows], noise[:, rows].astype(dtype, copy=False)
            own = None if labels is None else labels[rows]
            if not sampler.truncates:
                self._decoder.decode(mine, block[:, rows], own, scores, scratch)
                return
            for t in range(steps):  # Truncating takes a sort, so NumPy does it between steps.
                logits = np.zeros_like(scores[:1])
                self._decoder.decode(mine, block[t : t + 2, rows], own, logits, scratch)
                block[t + 1, rows] = sampler.draw_truncated(logits[0], scores[t])

        parts = split(len(ids), min(self._workers.count, len(ids) // 16))
        self._workers.complete(run, zip(parts, self._scratch, strict=False))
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

    def __init__(self, prefix: str, stops: tuple[str, ...], label: str | None) -> None:
        self._label = label
        self.ending: Ending | None = None
        self._ready, self._held, self._stops = [prefix], "", stops
        self._reach = max(map(len, stops), default=1) - 1

    def extend(self, new: str) -> None:
        text = self._held + new
        found = [(at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0]
        if found:
            self._held = text[: min(found)[1]]  # The stop that was completed first.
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
