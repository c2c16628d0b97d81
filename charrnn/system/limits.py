"""The cores and the memory that this process may use."""

import contextlib
import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from charrnn.system.errors import ResourceError

SURELY_FITS = 64 << 20  # Smaller sizes are not checked, since importing psutil takes time.
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> set[int]:
    """The cores that this process may run on, which a scheduler or `taskset` may have limited."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def core_count() -> int:
    """As many as can run at once: a container's CPU quota may be lower than `usable_cores`."""
    return math.ceil(min(len(usable_cores()), _cpu_quota()))


@functools.cache
def _cpu_quota() -> float:
    quota = math.inf
    for group in _cgroups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):  # No such limit, or "max".
                time, period = map(int, " ".join((group / n).read_text() for n in names).split())
                quota = min(quota, time / period if time > 0 else math.inf)
    return quota


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, in versions 1 and 2.

    Docker, systemd and Slurm set their limits at different levels, and the lowest one holds.
    """
    with contextlib.suppress(OSError, ValueError):  # Not Linux.
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount, group = CGROUPS / (controllers and controller), Path(path.lstrip("/"))
                yield from (mount / level for level in (group, *group.parents))


def require_memory(size: float, purpose: str, remedy: str) -> None:
    """Refuse work that needs more bytes than are free, before the system kills the process."""
    if size > SURELY_FITS and not _fits(int(size)):
        raise ResourceError(
            f"{purpose} needs about {size / 1e6:,.0f} MB of memory, more than is free. {remedy}"
        )


def _fits(size: int) -> bool:
    import psutil

    free, own = psutil.virtual_memory().available, psutil.Process().memory_info().rss
    for group in _cgroups("memory"):
        used = own
        with contextlib.suppress(OSError):  # Cached files do not count: they can be dropped.
            found = re.findall(
                r"^(?:anon|total_rss) (\d+)", (group / "memory.stat").read_text(), re.M
            )
            used = max([own, *map(int, found)])
        for name in ("memory.max", "memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):  # No such limit, or "max".
                free = min(free, int((group / name).read_text()) - used)
    return size <= free and has_addresses(size)


def has_addresses(size: int) -> bool:
    """Whether a limit such as `ulimit -v` allows this many more bytes."""
    try:
        np.empty(size, np.uint8)  # Touches no page.
    except MemoryError:
        return False
    return True
