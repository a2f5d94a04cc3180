"""A bounded cache of downloaded and of unpacked files, which the processes of one machine share."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from hybrid.errors import InputError
from hybrid.storage.cache import cache_dir

_LIMIT, _DEFAULT_GB = "HYBRID_MIL_CACHE_GB", "20"
_RECENT_NANOSECONDS = 3600 * 10**9


def _lock(path: Path) -> FileLock:
    return FileLock(path.parent / "locks" / path.name.partition(".")[0])


@contextmanager
def held(identity: str, name: str) -> Iterator[Path]:
    """Where that file's copy belongs. No other process writes or removes it meanwhile."""
    digest = hashlib.sha256(identity.encode()).hexdigest()[:32]
    path = cache_dir() / "bags" / f"{digest}{Path(name).suffix}"
    path.parent.mkdir(0o700, parents=True, exist_ok=True)  # the copies are of the user's data
    with _lock(path):
        with suppress(FileNotFoundError):
            os.utime(path)  # the least recently used go first
        yield path


def has_room(path: Path, size: int) -> bool:
    """Tell whether a copy fits without pushing out one that was used in the last hour.

    Training reads its files in turn, so each would otherwise push out the one that is needed next.
    """
    recent = time.time_ns() - _RECENT_NANOSECONDS
    in_use = sum(taken for used, taken, _ in _copies(path.parent) if used > recent)
    return in_use + size <= _limit() and size < shutil.disk_usage(path.parent).free / 10


def save(stream: BinaryIO, size: int, path: Path) -> None:
    partial = path.with_suffix(".partial")
    try:
        with FileLock(path.parent / "locks" / "room"):
            _make_room(path.parent, _limit() - size)
            with partial.open("wb") as file:
                file.truncate(size)  # so that others count it in full
        with partial.open("r+b") as file:
            shutil.copyfileobj(stream, file, 2**24)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _limit() -> float:
    try:
        return float(os.environ.get(_LIMIT) or _DEFAULT_GB) * 1e9
    except ValueError:
        raise InputError(f"{_LIMIT} must be a number of gigabytes, such as 50.") from None


def _copies(folder: Path) -> list[tuple[int, int, Path]]:
    """List each copy's last use, size and path."""
    copies = []
    for entry in os.scandir(folder):
        with suppress(FileNotFoundError):
            if entry.is_file():
                copies.append((entry.stat().st_mtime_ns, entry.stat().st_size, Path(entry)))
    return copies


def _make_room(folder: Path, allowed: float) -> None:
    """Files that are in use stay, even above the limit."""
    copies = _copies(folder)
    total = sum(size for _, size, _ in copies)
    for _, size, path in sorted(copies):
        if total <= allowed:
            return
        with suppress(Timeout), _lock(path).acquire(blocking=False):
            path.unlink(missing_ok=True)
            total -= size
