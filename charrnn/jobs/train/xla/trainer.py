"""A run's numbers go to the device at its first step, and stay there. `fetch` copies them back."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from charrnn.corpus.spans import Spans
from charrnn.engine.batch import UNKNOWN, UNKNOWN_COST, Batch
from charrnn.engine.network.dropout import Dropout
from charrnn.engine.network.state import State
from charrnn.engine.optimizers import unbiasing
from charrnn.engine.step import Trainer
from charrnn.jobs.train.xla import programs
from charrnn.jobs.train.xla.feeding import Feed, feed_of
from charrnn.jobs.train.xla.programs import DeviceNgramTables, DeviceState, Learned, Plan, Rates
from charrnn.predict.passes import first_state
from charrnn.predict.predictor import Predictor
from charrnn.predict.scorer import Scorer, tallied
from charrnn.system.arrays import Array
from charrnn.system.errors import ResourceError, Stopped

SHORTEST = 8  # A batch is padded to a power of two of steps, from this up to the run's longest.
SCORED_STEPS, SCORED_ROWS = 16, 64
UNROLL = 8  # A GPU launches kernels for each pass of a loop. A CPU would only compile for longer.


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # XLA's own errors are of this kind.
        cause = str(error).partition("\n")[0][:200].rstrip(".")
        if "RESOURCE_EXHAUSTED" in cause or "out of memory" in cause.lower():
            raise ResourceError(
                "The device has too little memory for this run. Lower --batch, --seq-len, "
                "--hidden or --layers, or stop other programs that use it."
            ) from error
        raise ResourceError(f"JAX failed: {cause}.\nUse --backend auto.") from error


def _on_device(arrays: Any) -> Any:
    """On a CPU, JAX may otherwise share their memory, which a step then overwrites."""
    return jax.tree.map(jax.numpy.array, arrays)


class Prepared(NamedTuple):
    step: int
    batch: Batch
    feed: Feed
    carry: State  # after the batch, but for the parts that the device holds


@dataclass
class XlaTrainer(Trainer):
    """The arrays that it inherits are as `fetch` last left them."""

    longest: int = 1  # the most steps in any batch

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            # The steps may run on another thread, which does not share `jax.default_device`.
            [self._device] = jax.numpy.zeros(()).devices()
        except (AssertionError, RuntimeError) as error:
            raise ResourceError(
                "JAX finds no device. Check JAX_PLATFORMS and the driver, or use --backend auto."
            ) from error
        self.device = self._device.platform
        unroll = 1 if self.device == "cpu" else UNROLL
        self.plan = Plan(self.weights.config, unroll, self.dropout._replace(seed=0))
        self.learned: Learned | None = None
        self._next: Prepared | None = None
        self._mirror: list[Array] = []
        self._is_fetched, self._shapes = True, set[object]()

    def _on_host(self, carry: State) -> Learned:
        weights, ngram_tables = self.weights, None
        if weights.ngram_tables and self.adagrad:
            rows, suffixes = weights.ngram_tables.rows, weights.ngram_tables.ngrams.suffixes
            ngram_tables = DeviceNgramTables(rows, suffixes, self.adagrad.sums, self.adagrad.decays)
        moments = [weights.views_of(moment) for moment in self.optimizer.moments]
        return Learned(
            weights.named, moments, ngram_tables, DeviceState(carry.slabs, carry.past_ids)
        )

    def arguments(self, prepared: Prepared, carry: State, rate: float) -> tuple[Any, ...]:
        """Returns those of `programs.train`."""
        step, batch, feed, _ = prepared
        if not self.learned:
            host = self._on_host(carry)
            self.learned, self._mirror = _on_device(host), jax.tree.leaves(host)
        unbias_m, unbias_v = unbiasing(step + 1)
        ngram_rate, ngram_decay = rate * self.ngram_rate, rate * self.ngram_decay
        rates = np.array(
            Rates(
                batch.divisor,
                self.clip,
                rate,
                self.weight_decay,
                unbias_m,
                unbias_v,
                ngram_rate,
                ngram_decay,
            ),
            np.float32,
        )
        bits = np.random.SeedSequence([self.dropout.seed, step]).generate_state(2)
        return self.plan, self.learned, feed, rates, bits

    def prepare(self, batch: Batch, carry: State, step: int) -> Prepared:
        """`carry` stays as it is, since a step that fails is followed by a save."""
        steps = len(batch.inputs)
        moved = carry._replace(contexts=carry.contexts.copy(), labels=carry.labels.copy())
        length = max(steps, min(self.longest, max(SHORTEST, 1 << (steps - 1).bit_length())))
        return Prepared(step, batch, feed_of(self.network, batch, moved, length), moved)

    def step(self, batch: Batch, carry: State, rate: float, step: int) -> tuple[float, float]:
        return self._step(self.prepare(batch, carry, step), carry, rate, lambda: None)

    def step_on(
        self, batch_at: Callable[[int], Batch], carry: State, rate: float, step: int
    ) -> tuple[Batch, float, float]:
        """While the device takes this step, the processor prepares the next."""
        if not (self._next and self._next.step == step):
            self._next = self.prepare(batch_at(step), carry, step)
        prepared = self._next

        def meanwhile() -> None:
            # This step must end whole. Any fault comes again when the next one begins.
            with contextlib.suppress(Exception):
                self._next = self.prepare(batch_at(step + 1), prepared.carry, step + 1)

        return prepared.batch, *self._step(prepared, carry, rate, meanwhile)

    def _step(
        self, prepared: Prepared, carry: State, rate: float, meanwhile: Callable[[], None]
    ) -> tuple[float, float]:
        if self.workers.stop.is_set():
            raise Stopped
        with self.on_its_device():
            arguments, self._is_fetched = self.arguments(prepared, carry, rate), False
            self.compile(programs.train, prepared.feed, arguments)
            self.learned, figures = programs.train(*arguments)  # This does not wait.
            meanwhile()
            nats, norm = np.asarray(figures).tolist()
        carry.set_rows(slice(None), prepared.carry)
        return nats, norm

    @contextlib.contextmanager
    def on_its_device(self) -> Iterator[None]:
        with explained(), jax.default_device(self._device), self.workers.backend.arithmetic():
            yield

    def compile(self, program: Any, feed: Feed, arguments: tuple[Any, ...]) -> None:
        """A call would do this itself, but a timed run must know how long it took."""
        shapes = program, feed.inputs.shape
        if shapes not in self._shapes:
            began = time.perf_counter()
            self._shapes.add(shapes)
            program.lower(*arguments).compile()
            self.seconds_compiling += time.perf_counter() - began

    def fetch(self) -> None:
        if not self._is_fetched:
            with explained():
                arrays = jax.device_get(jax.tree.leaves(self.learned))
            for ours, theirs in zip(self._mirror, arrays, strict=True):
                ours[...] = theirs
            self._is_fetched = True


class XlaScorer(Scorer):
    """All its batches have one shape."""

    def __init__(self, predictor: Predictor, trainer: XlaTrainer) -> None:
        super().__init__(predictor)
        weights = predictor.saved.weights
        if weights is trainer.weights and trainer.learned:  # They are on the device already.
            named, ngram_tables = trainer.learned.weights, trainer.learned.ngram_tables
            ngram_tables = ngram_tables and DeviceNgramTables(
                ngram_tables.rows, ngram_tables.suffixes
            )
        else:
            ngram_tables = weights.ngram_tables and DeviceNgramTables(
                weights.ngram_tables.rows, weights.ngram_tables.ngrams.suffixes
            )
            with trainer.on_its_device():
                named, ngram_tables = _on_device((weights.named, ngram_tables))
        self._trainer, self._named, self._ngram_tables = trainer, named, ngram_tables

    def spans(self, spans: Spans) -> Array:
        network, tallies = self.predictor.network, np.zeros((len(spans), 3))
        plan = self._trainer.plan._replace(dropout=Dropout())
        longest_first = np.argsort(-spans.lengths, kind="stable")
        for start in range(0, len(spans), SCORED_ROWS):
            rows = longest_first[start : start + SCORED_ROWS]
            state = first_state(network, spans[np.resize(rows, SCORED_ROWS)])
            unread = plan.config.lookback - state.past_ids.shape[1]  # Short spans have fewer ids.
            past_ids = np.pad(state.past_ids, [(0, 0), (unread, 0)])
            with self._trainer.on_its_device():
                carried = _on_device(DeviceState(state.slabs, past_ids))
            for first in range(0, spans.lengths[rows[0]], SCORED_STEPS):
                if self.predictor.workers.stop.is_set():
                    raise Stopped
                batch = spans[rows].batch(first, first + SCORED_STEPS)
                with self._trainer.on_its_device():
                    feed = feed_of(network, batch, state, SCORED_STEPS)
                    arguments = plan, self._named, self._ngram_tables, carried, feed
                    self._trainer.compile(programs.score, feed, arguments)
                    losses, carried = programs.score(*arguments)
                    nats = np.asarray(losses, float)[:, : len(rows)]
                nats = np.where(batch.targets == UNKNOWN, UNKNOWN_COST, nats)
                tallies[rows] += tallied(batch, nats)
        return tallies
