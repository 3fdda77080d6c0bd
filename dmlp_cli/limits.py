"""The cores and memory that this process may use, within its container's limits. This does not import torch."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The limit, the usage, and the entries of memory.stat for file pages, in cgroup v2 and v1.
MEMORY_FILES = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
)
QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


def cores() -> int:
    """This process's share of the cores."""
    total = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(total, cpu_quota() or total) // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))


def cpu_quota() -> int | None:
    quotas = []
    for group in _groups("cpu"):
        for names in QUOTA_FILES:
            with suppress(OSError, ValueError):  # no such file, or "max"
                quota, period = map(int, " ".join((group / name).read_text() for name in names).split())
                quotas += [math.ceil(quota / period)] * (quota > 0)
    return min(quotas, default=None)


def free_host_memory() -> int:
    import psutil

    rooms: list[int] = [psutil.virtual_memory().available]
    for group in _groups("memory"):
        for limit, usage, file_pages in MEMORY_FILES:
            with suppress(OSError, ValueError):
                rooms.append(int((group / limit).read_text()))
                used = int((group / usage).read_text())
                # The system takes file pages back when it needs them.
                stat = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                rooms[-1] -= used - sum(int(stat.get(name, 0)) for name in file_pages)
    return max(0, min(rooms))


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of each one above it, any of which may set a limit."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(name.lstrip("/"))
            yield from (CGROUPS / (controllers and controller) / each for each in (own, *own.parents))
