"""A trained network at work. Sampling, completing, scoring and restoring all go through it."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from charrnn.checkpoint.checkpoint import Checkpoint
from charrnn.engine.backends.backend import Backend, Scratch
from charrnn.engine.backends.truncation import DrawSettings
from charrnn.engine.backends.workers import Workers, divide, single_threaded
from charrnn.engine.network.loss import require_finite, surprise
from charrnn.engine.network.network import Network
from charrnn.engine.network.parameters import Parameters, in_miniature
from charrnn.engine.network.state import State
from charrnn.predict.bayes import bayes
from charrnn.predict.decoder import PLAIN_DRAW, Decoder, Trail
from charrnn.settings.hardware import Hardware
from charrnn.system.arrays import Array
from charrnn.system.errors import DivergenceError, Note, UsageError, ignore
from charrnn.system.limits import core_count

POSITIONS = 1024  # In one forward pass: few enough for the tape to stay in cache.
DECODED_ROWS = 1024  # in one step of the decoder
# In one step, a thread needs rows for this many multiply-adds, but from 8 to 128 of them.
STEP_WORTH_A_THREAD, FEWEST_STEP_ROWS, ENOUGH_STEP_ROWS = 20_000_000, 8, 128
LOOKBACK_AS_LAYERS = 4  # In NumPy, looking back takes as long as this many more layers.


class PrefixState(NamedTuple):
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
        Decoder(network).generate(
            network.zero_state(1), ids, backend.zeros(1, 1, 2), Scratch(backend)
        )


class Predictor:
    """It serves one call of the API. Its network runs inside `with predictor.start(...)`."""

    def __init__(
        self, saved: Checkpoint, hardware: Hardware, note: Note = ignore, may_mix: bool = False
    ) -> None:
        """Without `may_mix`, "auto" is float32, so results do not depend on the processor."""
        if hardware.backend == "jax":
            raise UsageError("--backend jax is only for train and compare. Leave it out.")
        if hardware.precision == "auto" and not may_mix:
            hardware = hardware._replace(precision="float32")
        self.saved, self.hardware, self.note = saved, hardware, note
        self.tokenizer, self.options = saved.tokenizer, saved.tokenizer.options
        self.prior = saved.tokenizer.prior
        self._networks: dict[object, Network] = {}  # by the backend's name and the rehearsal
        self._work = self._steps = 0.0  # in all its starts so far

    def start(
        self,
        characters: float,
        rows: int,
        rehearse: Callable[[Parameters, Backend], None] = rehearse_reading,
    ) -> Workers:
        """Load a backend that suits this many more characters, read `rows` at a time.

        A long input calls this for each of its parts. All the parts so far choose the backend, so
        a slow pipe comes to the compiled one too. The weights are packed only once for each.
        """
        hardware, config = self.hardware, self.saved.config
        # The wider the batch, the less NumPy lags: at 1,024 rows, compiling saves a fifth as much.
        self._work += (config.count() / (1 + rows / 256) + 10 * config.search_work) * characters
        layers = config.layers + LOOKBACK_AS_LAYERS if config.lookback else config.layers
        self._steps += layers * characters / rows
        name = hardware.backend_for(self._work, self._steps)

        if (name, rehearse) not in self._networks:
            rehearsal = functools.partial(in_miniature, rehearse, config)
            backend = hardware.load(name, hardware.precision, rehearsal, self.note, config.hidden)
            self._networks[name, rehearse] = Network(self.saved.weights, backend)
        network = self._networks[name, rehearse]
        self.run_on(network, Workers(network.backend, hardware.threads or core_count()))
        return self.workers

    @single_threaded()
    def start_writing(self, characters: float, rows: int, temperature: float = 1.0) -> Workers:
        """Load a backend, pack the weights, and build the decoder."""
        workers = self.start(characters, rows, rehearse_writing)
        self.decoder = Decoder(self.network, temperature)
        return workers

    def run_on(self, network: Network, workers: Workers) -> None:
        """Use this network and these threads from now on, and give each thread its buffers."""
        self.network, self.workers = network, workers
        self.scratch = [Scratch(network.backend) for _ in range(workers.count)]

    @single_threaded()
    def read(self, prefix: str, label: int | None, more: int = 0) -> PrefixState:
        """Read the prefix under its label or, with none, under each of the model's.

        An example opens with the boundary. Running text with no prefix opens as a new line does.
        The state is fit to read `more` characters after the prefix.
        """
        boundary = self.options.boundary
        if boundary:
            prefix = boundary + prefix.rpartition(boundary)[2]
        labels = np.arange(len(self.prior)) if label is None else np.array([label])
        rows, network = len(labels), self.network
        ids = self.tokenizer.vocabulary.encode(prefix or self.tokenizer.opening)
        state = network.zero_state(rows, labels, len(ids) + more)
        nats, steps = np.zeros(rows), POSITIONS // rows
        for start in range(0, len(ids) - 1, steps):
            part = ids[start : start + steps + 1, None].repeat(rows, axis=1)
            forward = network.forward(part[:-1], state, self.scratch[0])
            state = forward.state
            if rows > 1:  # Otherwise there is nothing to weigh.
                losses = surprise(network.backend, forward.logits, part[1:].ravel())
                nats += losses.reshape(-1, rows).sum(axis=0)
        return PrefixState(state, int(ids[-1]), bayes(nats, self.prior[labels])[0])

    @single_threaded()
    def logits_after(self, prefix: PrefixState) -> Array:
        """Returns the logits (rows, vocab) of the character that follows the prefix."""
        ids = np.full((1, len(prefix.log_posterior)), prefix.last)
        logits = self.network.forward(ids, prefix.state, Scratch(self.network.backend)).logits
        require_finite(logits)
        return logits

    def generate_on_threads(
        self,
        state: State,
        ids: Array,
        scores: Array,
        rows_for_a_thread: int,
        draw_settings: DrawSettings = PLAIN_DRAW,
        trail: Trail | None = None,
    ) -> None:
        """Divide the rows among the threads, and run `Decoder.generate` on each one's."""

        def run(share: tuple[slice, Scratch]) -> None:
            mine, scratch = share
            count = mine.stop - mine.start
            for rows in divide(count, math.ceil(count / DECODED_ROWS), first=mine.start):
                own = trail.part(slice(None), rows) if trail else None
                self.decoder.generate(
                    state.rows(rows), ids[:, rows], scores[:, rows], scratch, draw_settings, own
                )

        shares = divide(ids.shape[1], min(self.workers.count, ids.shape[1] // rows_for_a_thread))
        self.workers.map_to_the_end(run, zip(shares, self.scratch, strict=False))

    def step(self, state: State, ids: Array) -> Array:
        """Returns the logits (rows, vocab) after one more character in each row."""
        logits = np.zeros((1, len(ids), len(self.tokenizer.vocabulary)), self.network.backend.dtype)
        if len(ids):
            rows = STEP_WORTH_A_THREAD // self.saved.config.count()
            rows = min(ENOUGH_STEP_ROWS, max(FEWEST_STEP_ROWS, rows))
            self.generate_on_threads(state, np.stack([ids, ids]).astype(np.intp), logits, rows)
        return logits[0]
