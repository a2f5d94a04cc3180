"""The cores and the memory that this process may use. A scheduler gives a job part of a machine."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

MEMBERSHIP, CONTROL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    is_bound = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if is_bound else os.cpu_count() or 1]
    # Slurm may be set up to hand out cores without enforcing them.
    limits += _numbers(os.environ.get("SLURM_CPUS_PER_TASK", os.environ.get("SLURM_CPUS_ON_NODE")))
    for folder in _control_groups("cpu"):
        found = _read(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(found) == 2:
            limits.append(math.ceil(found[0] / found[1]))
    return min(limits)


def memory() -> int:
    """How many more bytes this process and its children may take."""
    own = int(psutil.Process().memory_info().rss)
    limits = [int(psutil.virtual_memory().available) + own]
    for folder in _control_groups("memory"):
        others = max(_unreclaimable(folder) - own, 0)
        limits += [most - others for most in _read(folder, "memory.max", "memory.limit_in_bytes")]
    per_core = _numbers(os.environ.get("SLURM_MEM_PER_CPU"))
    megabytes = _numbers(os.environ.get("SLURM_MEM_PER_NODE")) or [n * cores() for n in per_core]
    return max(min(limits + [n * 2**20 for n in megabytes]) - own, 0)


def _unreclaimable(folder: Path) -> int:
    """What a group's processes hold. Its stated usage also counts the cache of files."""
    with suppress(OSError):
        found = re.search(r"^(?:anon|total_rss) (\d+)", (folder / "memory.stat").read_text(), re.M)
        return int(found[1]) if found else 0
    return 0


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's own and all above it, in either version, as a limit may be set on any."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(name.lstrip("/"))
            yield from (CONTROL_GROUPS / controllers / one for one in (own, *own.parents))


def _read(folder: Path, *names: str) -> list[int]:
    found = []
    for name in names:
        with suppress(OSError):
            found += _numbers((folder / name).read_text())
    return found


def _numbers(text: str | None) -> list[int]:
    """Without "max", -1 and 0, which all mean no limit."""
    return [int(word) for word in (text or "").split() if word.isdigit() and int(word)]
