"""The device's search for votes. It finds the same ones as `backends/votes.py`.

A device is quick where every position does the same work. So each id is compared with all those
that it can look back on, and the answers are bits, 32 to an integer. At the end of "abcbab":

    distance                          1 2 3 4 5
    the "b" is this far back too      . 1 . 1 .     These are the matches of length 1 or more.
    the "a" before it is              . . . 1 .
    both are                          . . . 1 .     These are the matches of length 2 or more.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from charrnn.engine.backends.votes import CLASSES, LENGTHS, LONGEST, NEAREST

BITS = 32
MATCH_SLOTS = NEAREST * (CLASSES - 1)


class Slots(NamedTuple):
    """A position has a *slot* for each vote of class 0, and then NEAREST for each other class."""

    symbols: Any  # Both are (positions, slots). A slot with no vote has the symbol 0.
    distances: Any


def find_slots(text: Any, lookback: int, recent: int) -> Slots:
    """Each row of `text` has `lookback` past ids, then the new ones. Class 0 has `recent` votes."""
    rows, time = len(text), text.shape[1] - lookback
    backwards = jnp.pad(text[:, ::-1], [(0, 0), (0, LONGEST)])  # Here, time 0 is the newest.

    # 1. Mark the matches of each length or more.
    equal = _equal_ids(backwards, time + LONGEST - 1, lookback)
    matches = {1: equal[:time]}
    for back in range(1, LONGEST):
        matches[back + 1] = matches[back] & equal[back : back + time]

    # 2. List the nearest for each class. A distance of 0 stands for none.
    nearest = 1 + _first_ones_of_each([matches[length] for length in LENGTHS[1:]])
    starts = nearest + jnp.array(LENGTHS[1:])[:, None] - 1
    nearest = jnp.where(starts <= lookback, nearest, 0)  # All of a match must be in the lookback.

    # 3. Keep each match only in the last class whose length it reaches.
    is_longer = (nearest[:, :, :-1, :, None] == nearest[:, :, 1:, None]).any(axis=-1)
    nearest = nearest.at[:, :, :-1].multiply(~is_longer).reshape(time, rows, MATCH_SLOTS)
    distances = jnp.dstack([jnp.tile(1 + jnp.arange(recent), (time, rows, 1)), nearest])

    # 4. Each votes for the id that came after it.
    places = jnp.arange(time)[:, None, None] + distances - 1
    symbols = jnp.where(distances > 0, backwards[jnp.arange(rows)[:, None], places], 0)
    return Slots(*(one[::-1].reshape(time * rows, -1) for one in (symbols, distances)))


def _equal_ids(backwards: Any, time: int, lookback: int) -> Any:
    """Returns (time, rows, integers). Bit d is 1 if the same known id is d + 1 places back."""

    def at(t: Any) -> Any:
        ids = backwards[:, t, None]
        earlier = jax.lax.dynamic_slice_in_dim(backwards, t + 1, lookback, axis=1)
        return _as_integers((earlier == ids) & (ids > 0))

    return jax.vmap(at)(jnp.arange(time))


def _as_integers(bits: Any) -> Any:
    *shape, count = bits.shape
    bits = jnp.pad(bits, [(0, 0)] * len(shape) + [(0, -count % BITS)]).reshape(*shape, -1, BITS)
    return (bits << jnp.arange(BITS, dtype=jnp.uint32)).sum(axis=-1)


def _first_ones(integers: Any) -> Any:
    """Returns where the first NEAREST ones of the last axis are. Any missing are past its end."""
    count = integers.shape[-1]

    def take_first(integers: Any, _: None) -> tuple[Any, Any]:
        # Taking 1 from 1100 gives 1011: it clears the lowest one, and sets the zeros below it.
        less = integers - 1
        zeros = jax.lax.population_count(less & ~integers).astype(jnp.int32)
        first = jnp.where(integers > 0, BITS * jnp.arange(count) + zeros, BITS * count).min(axis=-1)
        is_taken = jnp.arange(count) == first[..., None] // BITS
        return jnp.where(is_taken, integers & less, integers), first

    return jnp.moveaxis(jax.lax.scan(take_first, integers, length=NEAREST)[1], 0, -1)


def _first_ones_of_each(classes: list[Any]) -> Any:
    """Returns `_first_ones` for each class, in one array (time, rows, class, NEAREST).

    They must lie in the first NEAREST integers that are not 0, so it searches only those.
    """
    used = _first_ones(jnp.stack([_as_integers(integers > 0) for integers in classes], axis=2))
    chosen = [
        jnp.take_along_axis(integers, used[:, :, number], axis=-1, fill_value=0)
        for number, integers in enumerate(classes)
    ]
    which, bit = jnp.divmod(_first_ones(jnp.stack(chosen, axis=2)), BITS)
    return BITS * jnp.take_along_axis(used, which, axis=-1, fill_value=classes[0].shape[-1]) + bit
