"""These are the compiled primitives of the n-gram tables. `Ngrams.of` has checked the indices."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from charrnn.engine.backends import primitives
from charrnn.engine.backends.compiled.each import plus_times, times, total
from charrnn.engine.backends.compiled.kernels import body_of
from charrnn.engine.backends.compiled.vector import INT32, VOID, call, for_numba
from charrnn.engine.backends.primitives import SYMBOL_BITS, each
from charrnn.system.arrays import CACHE_LINE, Array

# N-gram tables are far larger than a cache, so a row is fetched this many turns before its use.
AHEAD = 12


@intrinsic
def _fetch(typing: Any, row: Any) -> Any:
    """Start to bring a row into the cache, and do not wait for it."""

    @for_numba
    def write(builder: Any, row: Any) -> None:
        size, line = builder.mul(row.nitems, row.itemsize), cgutils.intp_t(CACHE_LINE)
        with cgutils.for_range_slice(builder, size.type(0), size, line) as (offset, _):
            address = builder.gep(builder.bitcast(row.data, cgutils.voidptr_t), [offset])
            # The three numbers ask for data to read, which is to stay in every level of the cache.
            call(builder, "llvm.prefetch.p0", VOID, address, INT32(0), INT32(3), INT32(1))

    return types.void(row), write


@body_of(primitives.follow)
def _follow(keys: Array, firsts: Array, suffixes: Array, ids: Array, contexts: Array) -> None:
    for row in range(len(ids)):
        if not 0 <= contexts[row] < len(keys):
            raise IndexError("follow was given a context that is out of range")
        for suffix in suffixes[contexts[row], :2]:
            _fetch(keys[firsts[suffix] : firsts[suffix] + 1])
    for row in range(len(ids)):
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
        _fetch(suffixes[found])
        _fetch(firsts[found : found + 1])


@body_of(primitives.look_up_sum)
def _look_up_sum(matrix: Array, lists: Array, ids: Array, out: Array) -> None:
    for place in range(-4, len(ids)):
        _fetch(lists[ids[min(place + AHEAD, len(ids) - 1)]])
        if place + 4 < len(ids):
            for row in lists[ids[place + 4]]:
                _fetch(matrix[row])
        if place >= 0:
            sums = out[place, : matrix.shape[1]]
            for row in lists[ids[place]]:
                if not row:
                    break
                each(plus_times, (sums, 1.0, matrix[row]), (sums,))


@body_of(primitives.list_rows)
def _list_rows(lists: Array, ids: Array, part: int, parts: int, rows: Array, places: Array) -> int:
    if min(len(rows), len(places)) < len(ids) * lists.shape[1]:
        raise ValueError("list_rows has too small a buffer")
    count = 0
    for place in range(len(ids)):
        _fetch(lists[ids[min(place + AHEAD, len(ids) - 1)]])
        for row in lists[ids[place]]:
            rows[count], places[count] = row, place
            count += (row > 0) & (np.uint32(row // CACHE_LINE) % np.uint32(parts) == part)
    return count


@body_of(primitives.shrink_rows)
def _shrink_rows(matrix: Array, rows: Array, decays: Array, rate: float) -> None:
    for n in range(len(rows)):
        later, row = rows[min(n + AHEAD, len(rows) - 1)], matrix[rows[n]]
        _fetch(matrix[later])
        _fetch(decays[later : later + 1])
        each(times, (np.exp(np.float32(-rate * decays[rows[n]])), row), (row,))


@body_of(primitives.adagrad_rows)
def _adagrad_rows(
    matrix: Array, rows: Array, places: Array, x: Array, sums: Array, rate: float
) -> None:
    square: Any = np.float32(0)
    for n in range(len(rows)):
        if n == 0 or places[n] != places[n - 1]:
            square = total(times, (x[places[n]], x[places[n]]))
        sums[rows[n]] += square
    for n in range(len(rows)):
        _fetch(matrix[rows[min(n + AHEAD, len(rows) - 1)]])
        row, step = matrix[rows[n]], np.float32(-rate) / np.sqrt(sums[rows[n]])
        each(plus_times, (row, step, x[places[n]]), (row,))
