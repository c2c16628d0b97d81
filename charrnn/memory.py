"""Refusing a job that will not fit, before the system kills it for trying."""

import contextlib
from pathlib import Path

import numpy as np

from charrnn.errors import ResourceError

SURELY_FITS = 64 << 20  # Not worth the time that asking takes.
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(size: float, purpose: str, remedy: str) -> None:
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
    """Whether `ulimit -v` and its like leave room for this many bytes."""
    try:
        np.empty(size, np.uint8)  # Touches no page.
    except MemoryError:
        return False
    return True
