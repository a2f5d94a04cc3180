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
    """Return how many cores this process may use."""
    is_bound = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if is_bound else os.cpu_count() or 1]
    # Slurm may be set up to hand out cores without enforcing them.
    limits += _limits(os.environ.get("SLURM_CPUS_PER_TASK", os.environ.get("SLURM_CPUS_ON_NODE")))
    for folder in _control_groups("cpu"):
        match _limits(_read(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")):
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return min(limits)


def memory() -> int:
    """Return how many more bytes this process and its children may take."""
    resident = int(psutil.Process().memory_info().rss)
    limits = [int(psutil.virtual_memory().available) + resident]
    for folder in _control_groups("memory"):
        # A group's stated usage would also count the cache of files, which can be reclaimed.
        held = re.search(r"^(?:anon|total_rss) (\d+)", _read(folder, "memory.stat"), re.M)
        of_others = max(int(held[1]) - resident, 0) if held else 0
        of_group = _limits(_read(folder, "memory.max", "memory.limit_in_bytes"))
        limits += [limit - of_others for limit in of_group]
    per_core = _limits(os.environ.get("SLURM_MEM_PER_CPU"))
    megabytes = _limits(os.environ.get("SLURM_MEM_PER_NODE")) or [n * cores() for n in per_core]
    return max(min(limits + [n * 2**20 for n in megabytes]) - resident, 0)


def _control_groups(controller: str) -> Iterator[Path]:
    """Yield this process's control group and all above it, as a limit may be set on any."""
    if not MEMBERSHIP.exists():
        return
    for line in MEMBERSHIP.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2, or version 1
            group = PurePosixPath(name.lstrip("/"))
            yield from (CONTROL_GROUPS / controllers / level for level in (group, *group.parents))


def _read(folder: Path, *names: str) -> str:
    """Join the texts of those files that can be read."""
    texts = []
    for name in names:
        with suppress(OSError):
            texts.append((folder / name).read_text())
    return "\n".join(texts)


def _limits(text: str | None) -> list[int]:
    """Return the numbers in the text, without "max", -1 and 0, which all mean no limit."""
    return [int(word) for word in (text or "").split() if word.isdigit() and int(word)]
