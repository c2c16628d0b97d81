"""Joining the MPI job that a launcher has started, and refusing to run as one of its copies."""

import contextlib
import os
import platform
import time
from collections.abc import Iterator

from charrnn.engine.backends.ranks import ALONE, Ranks
from charrnn.system.errors import Note, ResourceError, UsageError, missing_extra
from charrnn.system.limits import core_count, usable_cores

# In these variables, MPICH or Intel MPI, Open MPI and Slurm give the job's size and the rank.
LAUNCHERS = {
    "PMI_SIZE": "PMI_RANK",
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
}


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
