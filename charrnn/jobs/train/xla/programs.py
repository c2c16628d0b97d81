"""These two programs train and score. They follow `network/network.py` and `engine/step.py`."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from charrnn.engine.network.config import ModelConfig
from charrnn.engine.network.dropout import Dropout
from charrnn.engine.network.parameters import is_bias
from charrnn.engine.optimizers import adamw_rule, sgd_rule
from charrnn.jobs.train.xla.feeding import NOWHERE, Feed
from charrnn.jobs.train.xla.tracing import cell_step, traced
from charrnn.jobs.train.xla.voting import look_back

Named = dict[str, Any]  # an array for each parameter
KEEP_PRODUCTS = jax.checkpoint_policies.dots_saveable


class DeviceNgramTables(NamedTuple):
    rows: Any
    suffixes: Any
    sums: Any = None  # These two are Adagrad's.
    decays: Any = None


class DeviceState(NamedTuple):
    """The parts of a `State` that stay on the device."""

    slabs: Any
    past_ids: Any


class Learned(NamedTuple):
    """All that a step changes."""

    weights: Named
    moments: list[Named]
    ngram_tables: DeviceNgramTables | None
    state: DeviceState


class Rates(NamedTuple):
    divisor: float
    clip: float
    rate: float
    decay: float
    unbias_m: float
    unbias_v: float
    ngram_rate: float
    ngram_decay: float


class Plan(NamedTuple):
    """Each of these has programs of its own."""

    config: ModelConfig
    unroll: int  # time steps in one pass of the loop
    dropout: Dropout = Dropout()


def _read(array: Any, places: Any) -> Any:
    """array[places], where NOWHERE gives 0 and gets no gradient."""
    return array.at[places].get(mode="fill", fill_value=0)


def _dropped(x: Any, rate: float, key: Any) -> Any:
    return jnp.where(jax.random.bernoulli(key, 1 - rate, x.shape), x / (1 - rate), 0)


def _losses(
    plan: Plan, weights: Named, looked_up: Any, state: DeviceState, feed: Feed, key: Any = None
) -> tuple[Any, DeviceState]:
    """Returns the loss at each position (time, rows), and the state after the batch.

    The masks of any dropout follow from `key`.
    """
    config, unroll, dropout = plan
    cell, after, x = config.definition, [], jnp.empty(0)
    slabs, past_ids = jnp.where(feed.restart[:, None], 0, state.slabs), state.past_ids
    for layer in range(config.layers):
        W, U, b = (weights[f"layers.{layer}.{letter}"] for letter in "WUb")
        sums = [x @ matrix if layer else _projected(weights, matrix, feed.inputs) for matrix in W]
        for slab in range(cell.biases):
            sums[slab] += b[slab]
        if layer == 0 and config.label_count:
            label = weights["label_embedding"][feed.labels]
            sums = [one + label @ matrix for one, matrix in zip(sums, W, strict=True)]
        if layer == 0 and config.ngram_rows:
            rest = config.hidden - config.ngram_width
            sums[cell.candidate_W] += jnp.pad(looked_up, [(0, 0), (0, 0), (0, rest)])
        if dropout.weights:
            U = _dropped(U, dropout.weights, jax.random.fold_in(key, 2 * layer))

        def step(carried: Any, sums: Any, U: Any = tuple(U), b: Any = tuple(b)) -> Any:
            carried, h = cell_step(cell, U, b, carried, sums)
            return carried, (carried, h)

        # Going back, it is quicker to compute the gates again than to have stored every value.
        lean_step = jax.checkpoint(step, prevent_cse=False, policy=KEEP_PRODUCTS)
        _, (states, x) = jax.lax.scan(lean_step, list(slabs[layer]), sums, unroll=unroll)
        after.append(jnp.stack([slab[feed.time - 1] for slab in states]))
        if dropout.outputs:
            x = _dropped(x, dropout.outputs, jax.random.fold_in(key, 2 * layer + 1))

    h = x.reshape(-1, config.hidden)
    logits = h @ weights["output.W"].T + weights["output.b"]
    if config.lookback:
        gates = h @ weights["lookback.W"].T + weights["lookback.b"]
        logits, past_ids = look_back(logits, gates, past_ids, feed)
    log_p = jnp.take_along_axis(jax.nn.log_softmax(logits), feed.targets.reshape(-1, 1), axis=1)
    return -log_p.reshape(feed.targets.shape), DeviceState(jnp.stack(after), past_ids)


def _projected(weights: Named, W: Any, ids: Any) -> Any:
    """Returns Wx for each id. It is computed once for each symbol, unless those are more."""
    embedding = weights.get("embedding")
    if embedding is None:
        return _read(W, ids)
    return _read(embedding @ W, ids) if len(embedding) < ids.size else _read(embedding, ids) @ W


def _used(ngram_tables: DeviceNgramTables, contexts: Any) -> Any:
    """The rows (time, rows, order) of the tables. The row 0 stands for none."""
    used = ngram_tables.suffixes[contexts]
    return jnp.where(used > 0, used, NOWHERE)


def _looked_up(ngram_tables: DeviceNgramTables | None, feed: Feed) -> Any:
    if ngram_tables is None:
        return None
    return _read(ngram_tables.rows, _used(ngram_tables, feed.contexts)).sum(axis=2)


@partial(jax.jit, static_argnums=0)
def score(
    plan: Plan,
    weights: Named,
    ngram_tables: DeviceNgramTables | None,
    state: DeviceState,
    feed: Feed,
) -> tuple[Any, DeviceState]:
    with jax.default_matmul_precision("highest"):  # A GPU would otherwise keep only 11 bits.
        return _losses(plan, weights, _looked_up(ngram_tables, feed), state, feed)


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def train(plan: Plan, old: Learned, feed: Feed, numbers: Any, bits: Any) -> tuple[Learned, Any]:
    """Also returns the batch's summed loss and the norm of its gradient, as one array.

    `numbers` are the `Rates`. One array reaches the device sooner than eight numbers would.
    `bits` are the two words of this step's random key.
    """
    rates, key = Rates(*numbers), jax.random.wrap_key_data(bits, impl="threefry2x32")

    def loss(weights: Named, looked_up: Any) -> Any:
        losses, state = _losses(plan, weights, looked_up, old.state, feed, key)
        nats = jnp.where(feed.real, losses, 0).sum()
        return nats / rates.divisor, (nats, state)

    with jax.default_matmul_precision("highest"):
        differentiated = jax.grad(loss, argnums=(0, 1), has_aux=True)
        gradients, (nats, state) = differentiated(old.weights, _looked_up(old.ngram_tables, feed))
    norm = jnp.sqrt(sum(jnp.sum(gradient**2) for gradient in gradients[0].values()))
    scale = jnp.where((rates.clip > 0) & (norm > rates.clip), rates.clip / norm, 1)

    updated = {}
    for name, w in old.weights.items():
        g, factors = gradients[0][name], (scale, rates.rate, 0 if is_bias(name) else rates.decay)
        if moments := [moment[name] for moment in old.moments]:
            updated[name] = traced(
                adamw_rule, w, g, *moments, *factors, rates.unbias_m, rates.unbias_v
            )
        else:
            updated[name] = traced(sgd_rule, w, g, *factors)
    weights, *moments = (dict(zip(updated, one)) for one in zip(*updated.values()))  # noqa: B905
    ngram_tables = old.ngram_tables and _adagrad(
        old.ngram_tables, gradients[1] * rates.divisor, feed, rates
    )
    return Learned(weights, moments, ngram_tables, state), jnp.stack([nats, norm])


def _adagrad(
    ngram_tables: DeviceNgramTables, gradient: Any, feed: Feed, rates: Rates
) -> DeviceNgramTables:
    """This is `ngrams/adagrad.py`."""
    used, gradient = _used(ngram_tables, feed.contexts * feed.real), gradient[:, :, None]
    shrinking = jnp.exp(-rates.ngram_decay * _read(ngram_tables.decays, used))
    squares = jnp.broadcast_to((gradient**2).sum(axis=-1), used.shape)
    sums = ngram_tables.sums.at[used].add(squares, mode="drop")
    rows = ngram_tables.rows.at[used].multiply(shrinking[..., None], mode="drop")
    steps = -rates.ngram_rate * gradient / jnp.sqrt(_read(sums, used))[..., None]
    return ngram_tables._replace(rows=rows.at[used].add(steps, mode="drop"), sums=sums)
