"""Choosing the backend, the precision and the number of threads for a job."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from charrnn.engine.backends.backend import NUMPY, Backend
from charrnn.engine.backends.loading import Rehearsal, rehearsed_backend
from charrnn.system.errors import Note, ResourceError, UsageError
from charrnn.system.limits import IN_BROWSER, core_count

# Loading Numba and its cached kernels takes about a second, which is what NumPy needs for about
# this many multiply-adds, or for this many time steps of a cell however small.
WORTH_COMPILING = 2e10
STEPS_WORTH_COMPILING = 20_000

# A thread needs at least this much work, in multiply-adds. NumPy takes the GIL at every operation,
# so its work is counted for one time step. Compiled code takes the GIL a few times a sequence.
WORTH_A_THREAD = {"numpy": 1e6, "compiled": 4e6, "jax": 4e6}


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

    def load(
        self, name: str, precision: str, rehearse: Rehearsal, note: Note, hidden: int
    ) -> Backend:
        """Returns the backend that was chosen for a job, with the job's kernels compiled.

        So whatever is wrong with Numba shows now, before any work. NumPy then takes its place,
        unless the user asked for the compiled backend.
        """
        if name == "numpy":
            return NUMPY
        try:
            return rehearsed_backend(precision, rehearse, note, hidden)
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


def note_unused_threads(threads: int | None, note: Note) -> None:
    """For a job that reads one text, in which each character must wait for the one before."""
    if threads and threads > 1:
        note(f"--threads {threads} has no effect, since one text is read on one thread.")


def threads_for(backend: str, parameters: int, rows: int, time_steps: int) -> int:
    """Returns how many cores one pass over (time_steps, rows) characters can keep busy."""
    work = parameters * rows * (1 if backend == "numpy" else time_steps)
    return max(1, min(core_count(), rows, int(work / WORTH_A_THREAD[backend])))
