"""Ranks are the processes of an MPI job. An ordinary run is a job of one, and never imports MPI.

Every rank runs the same code, and they meet in `allgather`. A rank that fails sends its
exception to the next one in place of a value, so that all raise it and none waits for ever.
"""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from charrnn.system.arrays import Array
from charrnn.system.errors import Stopped, UsageError

Value = TypeVar("Value")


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
