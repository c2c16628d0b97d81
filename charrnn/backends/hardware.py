"""This file chooses the backend, the precision and the number of threads for a job."""

import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from charrnn.backends.backend import NUMPY, Backend
from charrnn.backends.workers import Workers
from charrnn.system.errors import Note, ResourceError, UsageError, ignore
from charrnn.system.limits import IN_BROWSER, core_count, has_addresses

# Loading Numba and its cached kernels takes about a second, which is what NumPy needs for about
# this many multiply-adds, or for this many time steps of a cell however small.
WORTH_COMPILING = 2e10
STEPS_WORTH_COMPILING = 20_000

# A thread needs at least this much work, in multiply-adds. NumPy takes the GIL at every operation,
# so its work is counted for one time step. Compiled code takes the GIL a few times a sequence.
WORTH_A_THREAD = {"numpy": 1e6, "compiled": 4e6, "jax": 4e6}

# Numba and its libraries need this much address space. With less, they may hang rather than fail.
NUMBA_ADDRESSES = 600_000_000

# It runs each kernel of a job once, on a tiny network. It can be pickled, for another process.
Rehearsal = Callable[[Backend], object]


class Hardware(NamedTuple):
    """The values of --backend, --precision and --threads, as the user gave them."""

    backend: str = "auto"
    precision: str = "auto"
    threads: int | None = None

    def backend_for(self, multiply_adds: float, time_steps: float) -> str:
        """`auto` goes by the size of the whole job alone, so that a run repeats exactly."""
        if self.precision == "mixed" and self.backend == "numpy":
            raise UsageError("--precision mixed needs the compiled backend. Leave out --backend.")
        if self.backend != "auto":
            return self.backend
        size = multiply_adds / WORTH_COMPILING + time_steps / STEPS_WORTH_COMPILING
        return "compiled" if (size > 1 and not IN_BROWSER) or self.precision == "mixed" else "numpy"

    def for_predicting(self) -> "Hardware":
        """Returns what a training run's options mean for a model that is only used."""
        return Hardware("auto" if self.backend == "jax" else self.backend, "auto", self.threads)

    def load(
        self, name: str, precision: str, rehearse: Rehearsal, note: Note, is_one_row: bool = False
    ) -> Backend:
        """Returns the backend that was chosen for a job, with the job's kernels compiled.

        So whatever is wrong with Numba shows now, before any work. NumPy then takes its place,
        unless the user asked for the compiled backend.
        """
        if name == "numpy":
            return NUMPY
        try:
            return _rehearsed(precision, rehearse, note, is_one_row)
        except UsageError:
            raise
        except Exception as error:
            cause = str(error).strip().partition("\n")[0][:200].rstrip(".") or repr(error)
            problem = f"The compiled backend cannot run: {cause}."
            if self.backend == "compiled" or self.precision == "mixed":
                raise ResourceError(f"{problem}\nUse --backend numpy, in float32.") from error
            note(f"Warning: {problem} Going on with NumPy, which is slower.")
            return NUMPY


def hardware_in(options: Mapping[str, Any]) -> Hardware:
    return Hardware(**{key: options[key] for key in Hardware._fields if key in options})


def _rehearsed(precision: str, rehearse: Rehearsal, note: Note, is_one_row: bool) -> Backend:
    if os.environ.get("NUMBA_DISABLE_JIT", "").strip() not in ("", "0"):
        raise ResourceError("NUMBA_DISABLE_JIT is set")
    if "numba" not in sys.modules and not has_addresses(NUMBA_ADDRESSES):
        raise ResourceError("the memory limit (ulimit -v) leaves too little to load Numba")
    from charrnn.backends.compiled.helper import Helper
    from charrnn.backends.compiled.host import HAS_BFLOAT16

    # One row spends its time on fetching weights, so it gains from their halved size anywhere.
    if precision == "mixed" and not (HAS_BFLOAT16 or is_one_row):
        note("This processor has no bfloat16 instructions, so --precision float32 is faster here.")
    with Helper(rehearse, note) as helper:
        backend = compiled_backend(precision, helper.note)
        helper.precision = backend.precision
        with Workers(backend, 1) as workers:  # On another thread, Ctrl-C need not wait for it.
            workers.map(rehearse, [backend])
            workers.map(lambda word: backend.spin(word, 1), [np.zeros(1, np.int64)])
    return backend


def compiled_backend(precision: str = "float32", note: Note = ignore) -> Backend:
    """A precision of "auto" is the faster one on this kind of processor. Nothing is timed."""
    from charrnn.backends.compiled import backend, host  # Numba is slow to import.

    if precision == "auto":
        precision = "mixed" if host.IS_BFLOAT16_FASTER else "float32"
    return backend.BACKENDS[precision](note)


def threads_for(backend: str, parameters: int, rows: int, time_steps: int) -> int:
    """Returns how many cores one pass over (time_steps, rows) characters can keep busy."""
    work = parameters * rows * (1 if backend == "numpy" else time_steps)
    return max(1, min(core_count(), rows, int(work / WORTH_A_THREAD[backend])))
