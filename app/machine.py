"""How much memory the machine or its container has, and how much a process holds."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def _cgroup_limit_files() -> Iterator[Path]:
    """List the files that may limit this process: its cgroup's and every ancestor's."""
    for line in _OWN_CGROUPS.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for folder in group, *group.parents:
            if not controllers:  # cgroup v2
                yield _CGROUP_ROOT / folder / "memory.max"
            elif "memory" in controllers.split(","):
                yield _CGROUP_ROOT / "memory" / folder / "memory.limit_in_bytes"


@cache
def total_memory() -> int:
    """Return the machine's memory in bytes, or the container's limit if that is lower."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError):  # only Linux has cgroups
        for file in _cgroup_limit_files():
            with suppress(OSError, ValueError):  # it is absent, or it says "max"
                limits.append(int(file.read_text()))
    return min(limits)


def resident_bytes(pid: int) -> int:
    """Return the memory of a process that the kernel cannot reclaim, or 0 outside Linux.

    Pages of mapped files are left out. psutil cannot tell those from shared memory, which is
    where Mesa keeps device buffers.
    """
    with suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_bytes()
        return sum(map(int, re.findall(rb"Rss(?:Anon|Shmem):\s*(\d+)", status))) << 10
    return 0
