"""The CPU cores and the memory available to this process, within its cgroup limits."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from lle_cli.system import posix

PROC = Path("/proc")
CGROUPS = Path("/sys/fs/cgroup")


def get_core_count() -> int:
    """Return the number of cores in the CPU affinity mask, limited by cgroup quotas."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([count or 1, *_read_cpu_quotas()])


def get_available_memory() -> int:
    """Return the available memory in bytes. Without /proc/meminfo, assume half of the RAM."""
    available_bytes = [
        1024 * _read_integer_field(PROC / "meminfo", "MemAvailable:")
        or posix.get_physical_memory() // 2
    ]
    for group in _list_cgroup_directories("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            if (limit := _read_text(group / name)).isdecimal():
                # Subtract only anonymous memory, because the page cache can be reclaimed.
                available_bytes.append(
                    int(limit) - _read_integer_field(group / "memory.stat", "(?:anon|total_rss)")
                )
    return min(available_bytes)


@cache
def _read_cpu_quotas() -> list[int]:
    """Return the CPU quota of each enclosing cgroup that has one, rounded up to cores."""
    quotas = []
    for group in _list_cgroup_directories("cpu"):
        text = " ".join(
            _read_text(group / name)
            for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        )
        if match := re.fullmatch(r"(\d+) (\d+)", text.strip()):
            quotas.append(math.ceil(int(match[1]) / int(match[2])))
    return quotas


def _list_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's cgroup and its ancestors, for cgroups v1 and v2."""
    for line in _read_text(PROC / "self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, group = CGROUPS / (controller if controllers else ""), Path(name.lstrip("/"))
            yield from (root / directory for directory in (group, *group.parents))


def _read_integer_field(file: Path, name_pattern: str) -> int:
    """Return the integer after `name_pattern` in `file`, or 0 if there is none."""
    match = re.search(rf"(?m)^{name_pattern} +(\d+)", _read_text(file))
    return int(match[1]) if match else 0


def _read_text(file: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(file.read_bytes()).strip()
    return ""
