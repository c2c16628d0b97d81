"""Starting under an MPI launcher such as mpiexec or srun."""

import contextlib
import os
from collections.abc import Iterator

import typer

from charrnn.backends.ranks import ALONE, Ranks, mpi_job
from charrnn.backends.workers import usable_cores
from charrnn.cli import terminal
from charrnn.errors import ResourceError, UsageError

# Where MPICH and Intel MPI, Open MPI, and Slurm tell a process the job's size and its own rank.
LAUNCHERS = {
    "PMI_SIZE": "PMI_RANK",
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
}


@contextlib.contextmanager
def launched(mpi: bool | None) -> Iterator[Ranks]:
    """`mpi` is None when neither --mpi nor --no-mpi was given."""
    size = next((name for name in LAUNCHERS if name in os.environ), None)
    copies = os.environ[size] if size else "1"
    if mpi is None and size and copies != "1":
        if os.environ.get(LAUNCHERS[size], "0") != "0":
            raise typer.Exit  # Quietly and with no error, lest rank 0 be killed before it speaks.
        raise UsageError(
            f"A launcher started {copies} copies of this command, and each would do all the work. "
            "Add --mpi to share it, or --no-mpi if they are separate jobs."
        )
    if not mpi:
        yield ALONE
        return

    with mpi_job(usable_cores()) as ranks:
        if not ranks.leads:
            terminal.mute()
        if ranks.size == 1 and copies != "1":
            raise ResourceError(
                f"The {copies} processes cannot see each other. "
                "Start them with the launcher of the MPI library that mpi4py loads."
            )
        if min(ranks.share(ranks.cores)) < 1:
            terminal.note("Warning: a host has more ranks than cores, which slows them all.")
        yield ranks
