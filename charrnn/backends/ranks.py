"""The processes of an MPI job. An ordinary run is a job of one, and never imports MPI.

Every rank runs the same code, and they meet in `share`. A rank that fails goes to the next meeting
with its exception in place of a value, so that all raise it together and none waits for ever.
"""

import contextlib
import math
import platform
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from charrnn.arrays import Array
from charrnn.errors import ResourceError, Stopped, UsageError, missing_extra

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1
    cores: float = math.inf  # This rank's part of its host. Under 1, the host has too many ranks.
    _mpi: Any = None
    _raised: list[Exception] = field(default_factory=list)  # by every rank already

    @property
    def leads(self) -> bool:
        """Rank 0 alone prints and saves."""
        return self.rank == 0

    def apart(self) -> Self:
        """This rank as a job of one, still keeping to its part of the host."""
        return replace(self, rank=0, size=1, _mpi=None)

    def threads(self, wanted: int) -> int:
        return max(1, int(min(wanted, self.cores)))

    def part(self, total: int) -> slice:
        """This rank's share of `range(total)`. It may be empty."""
        return slice(total * self.rank // self.size, total * (self.rank + 1) // self.size)

    def share(self, value: Value) -> list[Value]:
        """Every rank's value, in order."""
        if not self._mpi:
            return [value]
        values = self._mpi.COMM_WORLD.allgather(value)
        values[self.rank] = value  # Not its copy, which has lost any traceback.
        if failures := [value for value in values if isinstance(value, Exception)]:
            self._raised[:] = [min(failures, key=lambda error: isinstance(error, Stopped))]
            raise self._raised[0]
        return values

    def add(self, flat: Array) -> None:
        """Replace `flat` with its sum over the ranks. Call it straight after a `share`."""
        self._mpi.COMM_WORLD.Allreduce(self._mpi.IN_PLACE, flat)

    def require_same(self, what: str, value: object) -> None:
        first, *others = self.share(value)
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
            if error not in self._raised:
                self.share(error)
            raise
        self.share(None)


ALONE = Ranks()


@contextlib.contextmanager
def mpi_job(usable: set[int]) -> Iterator[Ranks]:
    """`usable` is this process's cores. It splits them with every rank that may use any of them."""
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
    world, host = MPI.COMM_WORLD, platform.node()
    places = world.allgather((host, usable))
    rivals = sum(name == host and bool(cores & usable) for name, cores in places)
    ranks = Ranks(world.rank, world.size, len(usable) / rivals, MPI)
    try:
        with ranks.together():
            yield ranks
    except Exception as error:
        if error in ranks._raised:
            MPI.Finalize()
            if not ranks.leads:  # A launcher may kill rank 0 before it speaks, if another fails.
                return
        raise
    MPI.Finalize()
