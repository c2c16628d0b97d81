"""The cores and the memory that this process may use."""

import contextlib
import os
from pathlib import Path

import numpy as np

from charrnn.system.errors import ResourceError

SURELY_FITS = 64 << 20  # Smaller sizes are not checked, since importing psutil takes time.
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def usable_cores() -> set[int]:
    """The cores that this process may run on, which a scheduler or `taskset` may have limited."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def require_memory(size: float, purpose: str, remedy: str) -> None:
    """Refuse work that needs more bytes than are free, before the system kills the process."""
    if size > SURELY_FITS and not _fits(int(size)):
        raise ResourceError(
            f"{purpose} needs about {size / 1e6:,.0f} MB of memory, more than is free. {remedy}"
        )


def _fits(size: int) -> bool:
    import psutil

    free = psutil.virtual_memory().available
    for limit in CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # No such limit, or "max".
            free = min(free, int(Path(limit).read_text()) - psutil.Process().memory_info().rss)
    return size <= free and has_addresses(size)


def has_addresses(size: int) -> bool:
    """Whether a limit such as `ulimit -v` allows this many more bytes."""
    try:
        np.empty(size, np.uint8)  # Touches no page.
    except MemoryError:
        return False
    return True
