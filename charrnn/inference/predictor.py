"""A trained network at work. Sampling, completing, scoring and classifying all go through it."""

import contextlib
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from charrnn.backends.backend import Backend, Scratch
from charrnn.backends.hardware import Hardware
from charrnn.backends.truncation import Truncation
from charrnn.backends.workers import Workers, single_threaded, split
from charrnn.inference.calibration import Calibration, bayes
from charrnn.inference.decoder import WHOLE, Decoder
from charrnn.inference.percentiles import Percentiles
from charrnn.network.checkpoint import Checkpoint
from charrnn.network.loss import require_finite, surprise
from charrnn.network.network import Network
from charrnn.network.parameters import Parameters, in_miniature
from charrnn.network.state import State
from charrnn.system.arrays import Array
from charrnn.system.errors import DivergenceError, Note, UsageError, ignore
from charrnn.system.limits import core_count

POSITIONS = 1024  # In one forward pass: few enough for the tape to stay in cache.
DECODED_ROWS = 1024  # in one step of the decoder


class Prefix(NamedTuple):
    """A text that has been read, with one row for each label that it may have."""

    state: State  # before its last character
    last: int  # the id of that character
    log_posterior: Array  # (rows,): ln P(label | text)


def rehearse_reading(weights: Parameters, backend: Backend) -> None:
    network, ids = Network(weights, backend), np.ones((1, 1), np.intp)
    surprise(backend, network.forward(ids, network.zero_state(1), Scratch(backend)).logits, ids[0])


def rehearse_writing(weights: Parameters, backend: Backend) -> None:
    rehearse_reading(weights, backend)
    network, ids = Network(weights, backend), np.ones((2, 1), np.intp)
    with contextlib.suppress(DivergenceError):  # With zero weights, a cell may divide by zero.
        Decoder(network).decode(
            network.zero_state(1), ids, backend.zeros(1, 1, 2), Scratch(backend)
        )


class Predictor:
    """It serves one call of the API. Its network runs inside `with predictor.start(...)`."""

    def __init__(self, saved: Checkpoint, hardware: Hardware, note: Note = ignore) -> None:
        if hardware.backend == "jax":
            raise UsageError("--backend jax is only for train and compare. Leave it out.")
        self.saved, self.hardware, self.note = saved, hardware, note
        self.tokenizer, self.options = saved.tokenizer, saved.tokenizer.options
        self.prior = saved.tokenizer.prior
        self._networks: dict[object, Network] = {}  # by the backend's name and the rehearsal
        self._work = self._steps = 0.0  # in all its starts so far

    @property
    def is_of_table(self) -> bool:
        """Whether its examples were the cells of a table."""
        match self.saved.training:
            case {"recipe": {"column": _} | {"field": _}}:
                return True
        return False

    @functools.cached_property
    def percentiles(self) -> Callable[[int | None], Percentiles]:
        """A function from a label's id to its percentiles.

        It must not refer to `self`: a cycle would keep the packed weights after the call has ended.
        """
        return functools.cache(functools.partial(Percentiles, Calibration.of(self.saved)))

    def start(
        self, characters: float, rows: int,
        rehearse: Callable[[Parameters, Backend], None] = rehearse_reading,
    ) -> Workers:  # fmt: skip
        """Get ready for this many more characters, read `rows` at a time.

        A long input calls this for each of its parts. All the parts so far choose the backend, so
        a slow pipe comes to the compiled one too. The weights are packed only once for each.
        """
        hardware, config = self.hardware, self.saved.weights.config
        # The wider the batch, the less NumPy lags: at 1,024 rows, compiling saves a fifth as much.
        self._work += (config.count() / (1 + rows / 256) + 10 * config.search_work) * characters
        # In NumPy, looking back takes as long as four more layers.
        self._steps += (config.layers + 4 * bool(config.lookback)) * characters / rows
        name = hardware.backend_for(self._work, self._steps)
        if (key := (name, rehearse)) not in self._networks:
            precision = "mixed" if hardware.precision == "mixed" else "float32"
            rehearsal = functools.partial(in_miniature, rehearse, config)
            backend = hardware.load(name, precision, rehearsal, self.note, rows == 1)
            self._networks[key] = Network(self.saved.weights, backend)
        network = self._networks[key]
        self.run_on(network, Workers(network.backend, hardware.threads or core_count()))
        return self.workers

    @single_threaded()
    def start_writing(self, characters: float, rows: int, temperature: float = 1.0) -> Workers:
        """This is `start` for a job that needs the decoder."""
        workers = self.start(characters, rows, rehearse_writing)
        self.decoder = Decoder(self.network, temperature)
        return workers

    def run_on(self, network: Network, workers: Workers) -> None:
        """In place of `start`, for a caller that has these already."""
        self.network, self.workers = network, workers
        self.scratch = [Scratch(network.backend) for _ in range(workers.count)]

    @single_threaded()
    def read(self, prefix: str, label: int | None, more: int = 0) -> Prefix:
        """Read the prefix under its label or, with none, under each of the model's.

        An example opens with the boundary. Running text with no prefix opens as a new line does.
        The state is fit to read `more` characters after the prefix.
        """
        if boundary := self.options.boundary:
            prefix = boundary + prefix.rpartition(boundary)[2]
        labels = np.arange(len(self.prior)) if label is None else np.array([label])
        rows, network = len(labels), self.network
        ids = self.tokenizer.vocabulary.encode(prefix or self.tokenizer.opening)
        state = network.zero_state(rows, labels, len(ids) + more)
        nats, steps = np.zeros(rows), POSITIONS // rows
        for start in range(0, len(ids) - 1, steps):
            part = ids[start : start + steps + 1, None].repeat(rows, axis=1)
            logits, state, *_ = network.forward(part[:-1], state, self.scratch[0])
            if rows > 1:  # Otherwise there is nothing to weigh.
                nats += surprise(network.backend, logits, part[1:].ravel()).reshape(-1, rows).sum(0)
        return Prefix(state, int(ids[-1]), bayes(nats, self.prior[labels])[0])

    @single_threaded()
    def logits_after(self, prefix: Prefix) -> Array:
        """(rows, vocab)"""
        ids = np.full((1, len(prefix.log_posterior)), prefix.last)
        logits = self.network.forward(ids, prefix.state, Scratch(self.network.backend)).logits
        require_finite(logits)
        return logits

    def decode(
        self, state: State, ids: Array, scores: Array, written: int,
        least_rows: int, truncation: Truncation = WHOLE,
    ) -> None:  # fmt: skip
        """This is `Decoder.decode`, on as many threads as can each have `least_rows`."""

        def run(share: tuple[slice, Scratch]) -> None:
            mine, scratch = share
            for rows in split(size := mine.stop - mine.start, -(-size // DECODED_ROWS), mine.start):
                own = state.rows(rows), ids[:, rows], scores[:, rows]
                self.decoder.decode(*own, scratch, written, truncation)

        shares = split(ids.shape[1], min(self.workers.count, ids.shape[1] // least_rows))
        self.workers.complete(run, zip(shares, self.scratch, strict=False))

    def step(self, state: State, ids: Array, written: int) -> Array:
        """Returns the logits (rows, vocab) after one more character in each row."""
        logits = np.zeros((1, len(ids), len(self.tokenizer.vocabulary)), self.network.backend.dtype)
        if len(ids):
            self.decode(state, np.stack([ids, ids]).astype(np.intp), logits, written, 128)
        return logits[0]
