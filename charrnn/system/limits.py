"""The cores and the memory that this process may use."""

import contextlib
import functools
import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from charrnn.system.errors import ResourceError

# Pyodide is Python in a browser. It has one process, one thread, and no Numba.
IN_BROWSER = sys.platform == "emscripten"
SURELY_FITS = 64 << 20  # Smaller sizes are not checked, since importing psutil takes time.
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> set[int]:
    """Returns the cores that this process may run on. A scheduler or `taskset` may limit them."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def core_count() -> int:
    """Returns how many threads can run at once. A container's quota may be below its cores."""
    return math.ceil(min(len(usable_cores()), _cpu_quota()))


@functools.cache
def _cpu_quota() -> float:
    quota = math.inf
    for group in _cgroups("cpu"):
        # "150000 100000" allows 150 ms in every 100 ms, or 1.5 cores. "max" and -1 are no limit.
        text = _read(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if match := re.match(r"([1-9]\d*)\s+(\d+)", text):
            quota = min(quota, int(match[1]) / int(match[2]))
    return quota


def _read(group: Path, *names: str) -> str:
    """Joins the text of those files that exist. Versions 1 and 2 give them different names."""
    text = ""
    for name in names:
        with contextlib.suppress(OSError):
            text += (group / name).read_text()
    return text.strip()


def _cgroups(controller: str) -> Iterator[Path]:
    """Yields the folders of this process's control group and of those above it.

    Docker, systemd and Slurm set their limits at different levels, and the lowest one holds.
    """
    with contextlib.suppress(OSError, ValueError):  # Only Linux has this file.
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount = CGROUPS / controller if controllers else CGROUPS
                group = Path(path.lstrip("/"))
                yield from (mount / level for level in (group, *group.parents))


def require_memory(size: float, purpose: str, remedy: str) -> None:
    """Refuse work that needs more bytes than are free, before the system kills the process."""
    if size > SURELY_FITS and not _fits(int(size)):
        raise ResourceError(
            f"{purpose} needs about {size / 1e6:,.0f} MB of memory, more than is free. {remedy}"
        )


def _fits(size: int) -> bool:
    if IN_BROWSER:  # A browser does not say how much is free.
        return has_addresses(size)
    import psutil

    free, own = psutil.virtual_memory().available, psutil.Process().memory_info().rss
    for group in _cgroups("memory"):
        # Cached files do not count as used, since they can be dropped.
        used = re.findall(r"^(?:anon|total_rss) (\d+)", _read(group, "memory.stat"), re.M)
        limit = _read(group, "memory.max", "memory.limit_in_bytes")
        if limit.isdigit():  # "max" is no limit.
            free = min(free, int(limit) - max([own, *map(int, used)]))
    return size <= free and has_addresses(size)


def has_addresses(size: int) -> bool:
    """Whether a limit such as `ulimit -v` allows this many more bytes."""
    try:
        np.empty(size, np.uint8)  # This reserves addresses, but uses no memory.
    except (MemoryError, ValueError):  # A size can be too large even to ask for.
        return False
    return True
