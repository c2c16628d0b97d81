"""Writing text: many samples as the rows of one batch, handed over in order as they grow."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from charrnn.arrays import Array, Scratch
from charrnn.backends.workers import Workers, own_settings, shares
from charrnn.errors import UsageError
from charrnn.inference.choosing import Chooser, probabilities
from charrnn.inference.writer import Writer
from charrnn.model.model import Model
from charrnn.model.network import Network
from charrnn.text.options import RECORD_MARK

MAX_ROWS = 1024
MAX_WAITING = 1 << 24  # Characters that finished rows may hold while an earlier one streams.
BLOCK_WORK = 500_000_000  # Multiply-adds between chances to print, or to notice Ctrl-C.
PREFIX_CHUNK = 1024
TRIES_PER_SAMPLE = 100


@dataclass(frozen=True)
class Request:
    prefix: str = ""  # already through `TextOptions.marked`
    length: int = 200  # the most new characters in a sample
    stops: tuple[str, ...] = ()
    chooser: Chooser = field(default_factory=Chooser)

    def __post_init__(self) -> None:
        if "" in self.stops:
            raise UsageError("--stop needs some text to stop at.")


Ending = Literal["stop", "length"]


class Piece(str):
    """Some text of a sample."""

    __slots__ = ("ending",)
    ending: Ending | None
    """None while the sample goes on. On its last piece, "length" if the limit cut it off, and
    "stop" if it reached a stop text or the end of a line or record."""

    def __new__(cls, text: str, ending: Ending | None = None) -> Self:
        self = super().__new__(cls, text)
        self.ending = ending
        return self


def read_prefix(model: Model, network: Network, prefix: str) -> tuple[Array, int]:
    """The state before the last character of the prefix, and that character's id.

    An example opens with the boundary. Running text with no prefix opens as a new line does.
    """
    opening = model.text.boundary or ""
    if opening:
        prefix = prefix.rpartition(opening)[2]
    if not opening + prefix:
        opening = next(
            (c for c in model.text.apply("\n ") if c in model.vocabulary.characters), "\r"
        )
    ids = model.vocabulary.encode(opening + prefix)
    state, scratch = network.zero_state(1), Scratch(network.backend.dtype)
    for start in range(0, len(ids) - 1, PREFIX_CHUNK):
        state = network.forward(ids[:-1][start : start + PREFIX_CHUNK, None], state, scratch).state
    return state, int(ids[-1])


def next_probabilities(model: Model, network: Network, prefix: str) -> Array:
    """(vocab,): what the sampler would draw from at temperature 1."""
    state, last = read_prefix(model, network, prefix)
    trace = network.forward(np.array([[last]]), state, Scratch(network.backend.dtype))
    return probabilities(trace.logits)[0]


class Sampler:
    @own_settings()
    def __init__(self, model: Model, request: Request, workers: Workers, seed: int) -> None:
        self._model, self._request, self._workers = model, request, workers
        network = Network(model.weights, workers.backend).repack()
        self._writer = Writer(network)
        self._start = read_prefix(model, network, request.prefix)
        self._stops = request.stops + ((model.text.boundary,) if model.text.boundary else ())
        self._cost = model.config.count() + 100 * len(model.vocabulary) + 100_000
        self._random = np.random.default_rng(seed)
        self._scratch = [Scratch(workers.backend.dtype) for _ in range(workers.count)]

    def pieces(self, count: int) -> Iterator[Piece]:
        """`count` samples, one after another, each starting with the prefix."""
        size = self._request.length + len(self._request.prefix) + len(self._model.vocabulary)
        most = max(1, min(MAX_ROWS, MAX_WAITING // size))
        for done in range(0, count, most):
            yield from self._batch(min(most, count - done))

    def accepted(self, count: int, unique: bool, known: Container[str]) -> Iterator[Piece]:
        """Up to `count` whole samples that are not `known`. Fewer, if the tries run out."""
        seen = {""} if self._model.text.boundary else set()  # An empty example is no example.
        found, tries = 0, TRIES_PER_SAMPLE * count
        while tries:
            attempt = min(tries, max(16, 2 * (count - found), min(count, MAX_ROWS)))
            tries -= attempt
            for sample in whole_samples(self.pieces(attempt)):
                if sample not in seen and sample not in known:
                    if unique:
                        seen.add(sample)
                    yield sample
                    found += 1
                    if found == count:
                        return

    def _batch(self, rows: int) -> Iterator[Piece]:
        prefix = self._request.prefix.replace(RECORD_MARK, "\n\n")
        drafts = [_Draft(prefix, self._stops) for _ in range(rows)]
        live, shown = drafts, 0
        state, ids = self._start[0].repeat(rows, axis=2), np.full(rows, self._start[1])
        left = self._request.length
        # An example of exactly the length limit is whole, so look at one symbol more.
        extra = 1 if self._model.text.boundary else 0
        while live:
            # Short blocks waste little on rows that have ended; long ones spare Python's time.
            steps = max(2, 32 // len(live), (self._request.length - left) // 2)
            affordable = max(1, BLOCK_WORK // (len(live) * self._cost))
            steps = min(steps, affordable, left + extra)
            block = self._advance(state, ids, steps)
            text = self._model.vocabulary.decode(block.T)
            for row, draft in enumerate(live):
                new = text[row * steps : (row + 1) * steps]
                draft.extend(new if new[left:] == self._model.text.boundary else new[:left])
                if left + extra == steps:
                    draft.end("length")
            left -= steps
            going = [row for row, draft in enumerate(live) if not draft.ending]
            live, state, ids = [live[row] for row in going], state[:, :, going], ids[going]
            with self._workers.paused():
                while shown < rows:
                    if (piece := drafts[shown].take()) or piece.ending:
                        yield piece
                    if not drafts[shown].ending:
                        break
                    shown += 1

    def _advance(self, state: Array, ids: Array, steps: int) -> Array:
        """Draw (steps, rows) new ids, updating `state` and the last `ids` in place."""
        chooser, dtype = self._request.chooser, self._workers.backend.dtype
        noise = chooser.noise(self._random, (steps, len(ids), len(self._model.vocabulary)))
        block = np.empty((1 + steps, len(ids)), np.intp)
        block[0] = ids

        def run(job: tuple[slice, Scratch]) -> None:
            rows, scratch = job
            mine, scores = state[:, :, rows], noise[:, rows].astype(dtype, copy=False)
            if not chooser.truncates:
                self._writer.write(mine, block[:, rows], scores, scratch)
                return
            for t in range(steps):  # Truncating takes a sort, so NumPy does it between steps.
                logits = np.zeros_like(scores[:1])
                self._writer.write(mine, block[t : t + 2, rows], logits, scratch)
                block[t + 1, rows] = chooser.choose(logits[0], scores[t])

        parts = shares(len(ids), min(self._workers.count, len(ids) // 16))
        self._workers.complete(run, zip(parts, self._scratch, strict=False))
        ids[:] = block[-1]
        return block[1:]


def whole_samples(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """One piece for each sample."""
    parts: list[str] = []
    for piece in pieces:
        parts.append(piece)
        if piece.ending:
            yield Piece("".join(parts), piece.ending)
            parts = []


class _Draft:
    """One sample being written. It holds back any text that may be the start of a stop."""

    def __init__(self, prefix: str, stops: tuple[str, ...]) -> None:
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
        return Piece(text, self.ending)
