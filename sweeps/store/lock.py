"""One run at a time in a local folder."""

import errno
from pathlib import Path

import filelock

from hybrid.errors import InputError
from hybrid.notices import notify

LEASE_SECONDS = 15.0
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def acquire(folder: Path) -> filelock.BaseFileLock:
    """Take the folder's lock, which ends with this process, however that ends."""
    try:
        return _either_kind(folder)
    except filelock.Timeout as error:
        raise InputError(
            f"another run is using {folder}, and holds {error.lock_file}. Wait for it, or choose "
            "another --out."
        ) from None


def _either_kind(folder: Path) -> filelock.BaseFileLock:
    lock = filelock.FileLock(folder / ".lock", fallback_to_soft=False)
    try:
        lock.acquire(timeout=0)
        return lock
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
    # With no help from the system, a run shows that it lives by touching a file.
    lease = filelock.SoftFileLease(folder / ".lease", lease_duration=LEASE_SECONDS)
    try:
        lease.acquire(timeout=0)
    except filelock.Timeout:
        notify(f"Waiting {LEASE_SECONDS:g} seconds to see if a run still holds {lease.lock_file}.")
        lease.acquire(timeout=1.3 * LEASE_SECONDS)
    return lease
