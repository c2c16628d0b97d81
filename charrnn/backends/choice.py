"""The choice of a backend and a number of threads, from the size of a job."""

import os
import sys
from collections.abc import Callable
from typing import Any

from charrnn.backends.backend import NUMPY, Backend
from charrnn.system.errors import ResourceError, UsageError
from charrnn.system.limits import core_count, has_addresses

# Loading Numba and its cached kernels takes about a second, which is what NumPy needs for about
# this many multiply-adds, or for this many time steps of a cell however small.
WORTH_COMPILING = 2e10
STEPS_WORTH_COMPILING = 20_000

# The least work for each thread, in multiply-adds. NumPy takes the GIL at every operation, so
# for it the unit of work is one time step; compiled code takes it a few times a sequence.
WORTH_A_THREAD = {"numpy": 1e6, "compiled": 4e6}

WIDTH_WORTH_MIXING = 32  # In a narrower layer, the products are a small part of a step.

# The address space that Numba and its libraries need. With less, they may hang rather than fail.
NUMBA_ADDRESSES = 600_000_000

COMPILING = {  # by whether the result is kept
    True: "Compiling for this processor. That takes about ten seconds, and is kept for later.",
    False: "Compiling for this processor, as every run must: the cache folder cannot be written. "
    "Set NUMBA_CACHE_DIR to one that can.",
}


def backend_for(name: str, multiply_adds: float, time_steps: float, precision: str = "auto") -> str:
    """Resolve `auto` by the size of the whole job alone, so that a run repeats exactly."""
    if precision == "mixed":
        if name == "numpy":
            raise UsageError("--precision mixed needs the compiled backend. Leave out --backend.")
        return "compiled"
    if name != "auto":
        return name
    size = multiply_adds / WORTH_COMPILING + time_steps / STEPS_WORTH_COMPILING
    return "compiled" if size > 1 and not _jit_is_off() else "numpy"


def precision_for(name: str, backend: str, hidden: int) -> str:
    """Resolve `auto` for training, by the processor's features and the width. Nothing is timed."""
    if name != "auto":
        return name
    if backend != "compiled" or hidden < WIDTH_WORTH_MIXING:
        return "float32"
    return "mixed" if _compiled().IS_BFLOAT16_FASTER else "float32"


def threads_for(backend: str, parameters: int, rows: int, time_steps: int) -> int:
    """As many of the usable cores as one pass over (time_steps, rows) characters can keep busy."""
    work = parameters * rows * (time_steps if backend == "compiled" else 1)
    return max(1, min(core_count(), rows, int(work / WORTH_A_THREAD[backend])))


def load_backend(
    name: str, note: Callable[[str], None] = lambda message: None, precision: str = "float32"
) -> Backend:
    """`note` is called once if a kernel is not in the cache on disk."""
    if name == "numpy":
        return NUMPY
    compiled = _compiled()
    if precision == "mixed" and not compiled.HAS_BFLOAT16:
        note("This processor has no bfloat16 instructions, so --precision float32 is faster here.")
    kind = compiled.MixedBackend if precision == "mixed" else compiled.CompiledBackend
    return kind(lambda kept: note(COMPILING[kept]))


def _compiled() -> Any:
    if _jit_is_off():
        raise ResourceError(
            "NUMBA_DISABLE_JIT forbids compiling. Unset it, or use --backend numpy."
        )
    if "numba" not in sys.modules and not has_addresses(NUMBA_ADDRESSES):
        raise ResourceError(
            "The memory limit (ulimit -v) leaves too little to load the compiled backend. "
            "Raise it, or use --backend numpy."
        )
    from charrnn.backends.compiled import backend  # Numba is slow to import.

    return backend


def _jit_is_off() -> bool:
    return os.environ.get("NUMBA_DISABLE_JIT", "").strip() not in ("", "0")
