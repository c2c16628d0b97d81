"""Ranks are the processes of an MPI job. An ordinary run is a job of one, and never imports MPI.

Every rank runs the same code, and they meet in `allgather`. A rank that fails sends its
exception to the next one in place of a value, so that all raise it and none waits for ever.
"""

import contextlib
import math
import os
import platform
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from charrnn.system.arrays import Array
from charrnn.system.errors import Note, ResourceError, Stopped, UsageError, missing_extra
from charrnn.system.limits import core_count, usable_cores

Value = TypeVar("Value")

# In these variables, MPICH or Intel MPI, Open MPI and Slurm give the job's size and the rank.
LAUNCHERS = {
    "PMI_SIZE": "PMI_RANK",
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
}


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1
    cores: float = math.inf  # This rank may use so many. Under 1, its host has too many ranks.
    _mpi: Any = None
    raised: list[Exception] = field(default_factory=list)  # Every rank has raised these already.

    @property
    def leads(self) -> bool:
        """Rank 0 alone prints and saves."""
        return self.rank == 0

    def apart(self) -> Self:
        """Returns this rank as a job of one, which still keeps to its share of the host's cores."""
        return replace(self, rank=0, size=1, _mpi=None)

    def threads(self, wanted: int) -> int:
        return max(1, int(min(wanted, self.cores)))

    def part(self, total: int) -> slice:
        """Returns this rank's part of `range(total)`. It may be empty."""
        return slice(total * self.rank // self.size, total * (self.rank + 1) // self.size)

    def allgather(self, value: Value) -> list[Value]:
        """Returns every rank's value, in order."""
        if not self._mpi:
            return [value]
        values = self._mpi.COMM_WORLD.allgather(value)
        values[self.rank] = value  # Its copy has lost any traceback.
        if failures := [value for value in values if isinstance(value, Exception)]:
            self.raised[:] = [min(failures, key=lambda error: isinstance(error, Stopped))]
            raise self.raised[0]
        return values

    def agreed(self, value: Value) -> Value:
        """Returns rank 0's value, where clocks or rounding could make the ranks' values differ."""
        return self.allgather(value)[0]

    def allreduce(self, flat: Array) -> None:
        """Replace `flat` with its sum over the ranks. Call it straight after `allgather`."""
        self._mpi.COMM_WORLD.Allreduce(self._mpi.IN_PLACE, flat)

    def require_same(self, what: str, value: object) -> None:
        first, *others = self.allgather(value)
        for rank, other in enumerate(others, 1):
            if other != first:
                raise UsageError(
                    f"Rank {rank} does not have the same {what} as rank 0. "
                    "Give every rank the same command, and the same files at the same paths."
                )

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """All ranks leave this block at once, and if one raises, all do."""
        try:
            yield
        except Exception as error:
            if error not in self.raised:
                self.allgather(error)
            raise
        self.allgather(None)


ALONE = Ranks()


@contextlib.contextmanager
def mpi_job(mpi: bool | None, note: Note) -> Iterator[Ranks]:
    """`mpi` is None when neither --mpi nor --no-mpi was given. Only rank 0 raises errors."""
    size = next((name for name in LAUNCHERS if name in os.environ), None)
    # The shell of `srun --pty` has a launcher's variables, but runs each command once.
    copies = os.environ[size] if size and "SLURM_PTY_PORT" not in os.environ else "1"
    if mpi is None and size and copies != "1":
        _object_to_copies(size, note)
    if not mpi:
        yield ALONE
        return
    try:
        import mpi4py

        # An exit that skips Finalize makes the launcher end the job, which is right for a rank
        # that is leaving by itself. With Finalize, it would wait for the others for ever.
        mpi4py.rc.finalize = False
        from mpi4py import MPI
    except ImportError as error:
        raise missing_extra("mpi", "--mpi") from error
    except RuntimeError as error:
        raise ResourceError(
            "mpi4py cannot find an MPI library. Load your cluster's, or run: pip install mpich"
        ) from error
    world, host, usable = MPI.COMM_WORLD, platform.node(), usable_cores()
    places = world.allgather((host, usable))
    neighbours = sum(name == host and bool(cores & usable) for name, cores in places)
    ranks = Ranks(world.rank, world.size, core_count() / neighbours, MPI)
    try:
        with ranks.together():
            if ranks.size == 1 and copies != "1":
                raise ResourceError(
                    f"The {copies} processes cannot see each other. "
                    "Start them with the launcher of the MPI library that mpi4py loads."
                )
            if min(ranks.allgather(ranks.cores)) < 1 and ranks.leads:
                note("Warning: a host has more ranks than cores, which slows them all.")
            on_host = sum(name == host for name, _ in places)
            bound = "OMPI_COMM_WORLD_SIZE" in os.environ and len(usable) <= 2
            if bound and ranks.leads and 2 * len(usable) * on_host <= (os.cpu_count() or 1):
                note("Open MPI has bound each rank to one core. For more, give it --bind-to none.")
            yield ranks
    except Exception as error:
        if error in ranks.raised:
            MPI.Finalize()
            if not ranks.leads:
                raise SystemExit from None
        raise
    MPI.Finalize()


def _object_to_copies(variable: str, note: Note) -> None:
    import psutil

    advice = "Add --mpi to share it, or --no-mpi if they are separate jobs."
    copies, parent = os.environ[variable], psutil.Process().parent()
    if variable.startswith("SLURM") and not (parent and parent.name().startswith("slurmstepd")):
        # A script or a shell stands between, and only its user knows how many copies there are.
        note(f"Warning: if Slurm runs this {copies} times, each does all the work. {advice}")
    elif (rank := os.environ.get(LAUNCHERS[variable], "0")) == "0":
        raise UsageError(
            f"A launcher started {copies} copies of this command, and each would do all the work. "
            + advice
        )
    else:
        time.sleep(1)  # The launcher may end the job at the first failure. Let rank 0 explain.
        note(f"Rank {rank} of {copies} has done nothing: it needs --mpi or --no-mpi.")
        raise SystemExit(2)
