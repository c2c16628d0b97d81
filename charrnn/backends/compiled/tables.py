"""The primitives of the n-gram tables, compiled. Their indices were checked by `Ngrams.of`."""

from typing import Any

from numba.extending import overload, register_jitable

from charrnn.backends import primitives
from charrnn.backends.compiled.kernels import OPTIONS
from charrnn.backends.primitives import SYMBOL_BITS, each
from charrnn.system.arrays import Array


@register_jitable
def _plus_times(total: Array, factor: float, x: Array) -> Array:
    return total + factor * x


@register_jitable
def _times(factor: float, x: Array) -> Array:
    return factor * x


@overload(primitives.follow, jit_options=OPTIONS, strict=False)
def _follow(keys: Any, firsts: Any, suffixes: Any, ids: Any, contexts: Any) -> Any:
    def search(keys: Array, firsts: Array, suffixes: Array, ids: Array, contexts: Array) -> None:
        for row in range(len(ids)):
            if not 0 <= contexts[row] < len(keys):
                raise IndexError("follow was given a context that is out of range")
            found = 0
            for column in range(suffixes.shape[1]):
                suffix = int(suffixes[contexts[row], column])
                wanted = suffix << SYMBOL_BITS | ids[row]
                place, count = firsts[suffix], firsts[suffix + 1] - firsts[suffix]
                while count > 1:  # A binary search, with no branch to mispredict.
                    half = count // 2
                    place, count = place + half * (keys[place + half] <= wanted), count - half
                if count and keys[place] == wanted:
                    found = place
                if found or not suffix:
                    break
            contexts[row] = found

    return search


@overload(primitives.look_up_sum, jit_options=OPTIONS, strict=False)
def _look_up_sum(table: Any, lists: Any, ids: Any, out: Any) -> Any:
    def gather(table: Array, lists: Array, ids: Array, out: Array) -> None:
        for place in range(len(ids)):
            total = out[place, : table.shape[1]]
            for row in lists[ids[place]]:
                if not row:
                    break
                each(_plus_times, (total, 1.0, table[row]), (total,))

    return gather


@overload(primitives.update_rows, jit_options=OPTIONS, strict=False)
def _update_rows(table: Any, ids: Any, kept: Any, steps: Any, x: Any, at: Any) -> Any:
    def scatter(table: Array, ids: Array, kept: Array, steps: Array, x: Array, at: Array) -> None:
        for n in range(len(ids)):
            each(_times, (kept[n], table[ids[n]]), (table[ids[n]],))
        for n in range(len(ids)):
            each(_plus_times, (table[ids[n]], steps[n], x[at[n]]), (table[ids[n]],))

    return scatter
