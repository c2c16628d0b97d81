"""Looking back on a device: the forward pass of `network/lookback.py`."""

from typing import Any

import jax
import jax.numpy as jnp

from charrnn.engine.backends.votes import NEAREST, recent_votes
from charrnn.engine.network.lookback import gain_of, strengths
from charrnn.jobs.train.xla.feeding import NOWHERE, Feed
from charrnn.jobs.train.xla.searching import find_slots
from charrnn.jobs.train.xla.tracing import traced


def look_back(logits: Any, gates: Any, past_ids: Any, feed: Feed) -> tuple[Any, Any]:
    """Returns the logits with their votes, and the past ids after the batch.

    `gates` has each position's a, then its b.
    """
    (positions, vocab), lookback = logits.shape, past_ids.shape[1]
    ids = jnp.where(feed.inputs == NOWHERE, 0, feed.inputs).astype(past_ids.dtype)
    text = jnp.hstack([jnp.where(feed.restart[:, None], 0, past_ids), ids.T])
    recent = recent_votes(vocab, lookback)
    symbols, distances = find_slots(text, lookback, recent)

    def by_slot(gate: Any) -> Any:
        return jnp.hstack([gate[:, :1].repeat(recent, axis=1), gate[:, 1:].repeat(NEAREST, axis=1)])

    a, b = map(by_slot, jnp.split(gates, 2, axis=1))
    places = vocab * jnp.arange(positions)[:, None] + symbols
    places = jnp.where(symbols > 0, places, logits.size)  # An empty slot is past the end.
    boost, copy = (
        jnp.zeros(logits.size).at[places].add(one, mode="drop").reshape(logits.shape)
        for one in traced(strengths, a, b, distances.astype(logits.dtype))
    )
    [gain, *_] = traced(gain_of, logits, boost, copy)
    before_the_padding = jax.lax.dynamic_slice_in_dim(text, feed.time, lookback, axis=1)
    return logits + gain, before_the_padding
