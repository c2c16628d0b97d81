"""Loading the compiled backend, which imports Numba and compiles the kernels of a job."""

import os
import sys
from collections.abc import Callable

import numpy as np

from charrnn.engine.backends.backend import Backend
from charrnn.engine.backends.workers import Workers
from charrnn.system.errors import Note, ResourceError, ignore
from charrnn.system.limits import has_addresses

# Numba and its libraries need this much address space. With less, they may hang rather than fail.
NUMBA_ADDRESSES = 600_000_000
# In a narrower layer, packing the operands takes longer than mixed precision saves.
NARROWEST_FOR_BFLOAT16, NARROWEST_FOR_INT16 = 32, 64

# It runs each kernel of a job once, on a tiny network.
Rehearsal = Callable[[Backend], object]


def rehearsed_backend(precision: str, rehearse: Rehearsal, note: Note, hidden: int) -> Backend:
    """Returns the compiled backend, with every kernel that `rehearse` runs compiled."""
    if os.environ.get("NUMBA_DISABLE_JIT", "").strip() not in ("", "0"):
        raise ResourceError("NUMBA_DISABLE_JIT is set")
    if "numba" not in sys.modules and not has_addresses(NUMBA_ADDRESSES):
        raise ResourceError("the memory limit (ulimit -v) leaves too little to load Numba")
    from charrnn.engine.backends.compiled.helper import Helper
    from charrnn.engine.backends.compiled.host import HAS_BFLOAT16, IS_INT16_FASTER

    if precision == "mixed" and not (HAS_BFLOAT16 or IS_INT16_FASTER):
        note("On this processor, float32 may be faster than mixed precision.")
    with Helper(rehearse, note) as helper:
        backend = compiled_backend(precision, helper.note, hidden)
        helper.precision = backend.precision
        with Workers(backend, 1) as workers:  # On another thread, Ctrl-C need not wait for it.
            workers.map(rehearse, [backend])
            workers.map(lambda word: backend.spin(word, 1), [np.zeros(1, np.int64)])
    return backend


def compiled_backend(
    precision: str = "float32", note: Note = ignore, hidden: int = NARROWEST_FOR_INT16
) -> Backend:
    """A precision of "auto" is the faster for this processor and `hidden`. Nothing is timed."""
    from charrnn.engine.backends.compiled import backend, host  # Numba is slow to import.

    narrowest = NARROWEST_FOR_INT16 if host.IS_INT16_FASTER else NARROWEST_FOR_BFLOAT16
    if precision == "auto" and hidden < narrowest:
        precision = "float32"
    has_amx = precision != "float32" and backend.uses_amx(note)
    if precision == "auto":
        is_faster = has_amx or host.IS_BFLOAT16_FASTER or host.IS_INT16_FASTER
        precision = "mixed" if is_faster else "float32"
    return backend.BACKENDS[precision](note)
