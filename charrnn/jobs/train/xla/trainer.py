"""A run's numbers go to the device at its first step, and stay there. `fetch` copies them back."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from charrnn.corpus.spans import Spans
from charrnn.engine.backends.backend import Scratch
from charrnn.engine.batch import UNKNOWN, UNKNOWN_COST, Batch
from charrnn.engine.network.state import State
from charrnn.engine.optimizers import unbiasing
from charrnn.engine.step import Trainer
from charrnn.jobs.train.xla import programs
from charrnn.jobs.train.xla.feeding import Feed, feed_of, padded
from charrnn.jobs.train.xla.programs import DeviceNgramTables, Learned, Rates
from charrnn.predict.passes import first_state
from charrnn.predict.predictor import Predictor
from charrnn.predict.scorer import Scorer, tallied
from charrnn.system.arrays import Array
from charrnn.system.errors import ResourceError, Stopped

SHORTEST = 8  # A batch is padded to a power of two of steps, from this up to the run's longest.
SCORED_STEPS, SCORED_ROWS = 16, 64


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


@dataclass
class XlaTrainer(Trainer):
    """The arrays that it inherits are as `fetch` last left them."""

    longest: int = 1  # the most steps in any batch

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            self.device = jax.default_backend()
        except (AssertionError, RuntimeError) as error:
            raise ResourceError(
                "JAX finds no device. Check JAX_PLATFORMS and the driver, or use --backend auto."
            ) from error
        self.learned: Learned | None = None
        self._scratch, self._mirror = Scratch(self.workers.backend), list[Array]()
        self._is_fetched, self._shapes = True, set[tuple[int, ...]]()

    def _on_host(self, carry: State) -> Learned:
        weights, ngram_tables = self.weights, None
        if weights.ngram_tables and self.adagrad:
            rows, suffixes = weights.ngram_tables.rows, weights.ngram_tables.ngrams.suffixes
            ngram_tables = DeviceNgramTables(rows, suffixes, self.adagrad.sums, self.adagrad.decays)
        moments = [weights.views_of(moment) for moment in self.optimizer.moments]
        return Learned(weights.named, moments, ngram_tables, carry.slabs)

    def arguments(self, batch: Batch, carry: State, rate: float, step: int) -> tuple[Any, ...]:
        """Returns those of `programs.train`."""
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
        return self.weights.config, self.learned, self._feed(batch, carry, step), rates

    def _feed(self, batch: Batch, carry: State, step: int) -> Feed:
        network, (steps, rows) = self.network, batch.inputs.shape
        length = max(steps, min(self.longest, max(SHORTEST, 1 << (steps - 1).bit_length())))
        self.dropout.drop_weights(network, step)
        masks = self.dropout.output_masks(network, step, batch, 0, self._scratch)
        if masks is not None:
            layers, _, all_rows, hidden = carry.slabs.shape
            masks = padded(masks.reshape(layers, steps, rows, -1), layers, length, all_rows, hidden)
        feed = feed_of(network, batch, carry, length, self._scratch)
        return feed._replace(output_masks=masks, weight_masks=network.layers.U.masks)

    def step(self, batch: Batch, carry: State, rate: float, step: int) -> tuple[float, float]:
        if self.workers.stop.is_set():
            raise Stopped
        # A step that fails must leave the carry as it was, for the save that follows.
        moved = carry.copy()._replace(slabs=carry.slabs)
        with explained(), self.workers.backend.arithmetic():
            arguments, self._is_fetched = self.arguments(batch, moved, rate, step), False
            self._compile(arguments)
            self.learned, figures = programs.train(*arguments)
            nats, norm = np.asarray(figures).tolist()
        carry.set_rows(slice(None), moved)
        return nats, norm

    def _compile(self, arguments: tuple[Any, ...]) -> None:
        """The step would do this itself, but a timed run must know how long it took."""
        began = time.perf_counter()
        shape = arguments[2].inputs.shape
        if shape not in self._shapes:
            self._shapes.add(shape)
            programs.train.lower(*arguments).compile()
        self.seconds_compiling = time.perf_counter() - began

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
            with explained():
                named, ngram_tables = _on_device((weights.named, ngram_tables))
        self._named, self._ngram_tables = named, ngram_tables

    def spans(self, spans: Spans) -> Array:
        network, tallies = self.predictor.network, np.zeros((len(spans), 3))
        longest_first = np.argsort(-spans.lengths, kind="stable")
        for start in range(0, len(spans), SCORED_ROWS):
            rows = longest_first[start : start + SCORED_ROWS]
            state = first_state(network, spans[np.resize(rows, SCORED_ROWS)])
            slabs = jax.numpy.asarray(state.slabs)
            for first in range(0, spans.lengths[rows[0]], SCORED_STEPS):
                if self.predictor.workers.stop.is_set():
                    raise Stopped
                batch = spans[rows].batch(first, first + SCORED_STEPS)
                with explained(), network.backend.arithmetic():
                    feed = feed_of(network, batch, state, SCORED_STEPS, self.predictor.scratch[0])
                    losses, slabs = programs.score(
                        network.config, self._named, self._ngram_tables, slabs, feed
                    )
                    nats = np.asarray(losses, float)[:, : len(rows)]
                nats = np.where(batch.targets == UNKNOWN, UNKNOWN_COST, nats)
                tallies[rows] += tallied(batch, nats)
        return tallies
