"""What Linux's control groups allow this process.

A batch system or systemd sets a quota on a job's own group, or on any group above it. joblib and
psutil look only at the top, which is enough for a container.
"""

from collections.abc import Iterator
from contextlib import suppress
from math import inf
from pathlib import Path

_MEMBERSHIP, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> float:
    times = [*_settings("", "cpu.max"), *_settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min((quota / period for quota, period in times if quota > 0), default=inf)


def memory_bytes() -> float:
    sizes = [*_settings("", "memory.max"), *_settings("memory", "memory.limit_in_bytes")]
    return min((size for (size,) in sizes), default=inf)


def _settings(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for each group that has them. Version 2 names no controller."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            for folder in Path(group), *Path(group).parents:
                with suppress(OSError, ValueError):  # no limit is written as "max"
                    place = _MOUNT / controller / folder.relative_to("/")
                    yield [int(n) for file in files for n in (place / file).read_text().split()]
