"""Write a file whole or not at all."""

import errno
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hybrid.errors import InputError, NoRoomError

PARTIAL = ".partial"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def replace(path: Path, content: bytes, staging: Path | None = None) -> None:
    """Write a hidden file in `staging`, by default beside `path`, and rename it to `path`."""
    partial = (staging or path.parent) / f".{uuid.uuid4().hex}{PARTIAL}"
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's errors in the block into a message that `path` can't be written."""
    try:
        yield
    except OSError as error:
        cause = f"{path} can't be written ({error.strerror or error})."
        if error.errno in NO_ROOM:
            raise NoRoomError(f"{cause} Make room, or choose another place.") from None
        raise InputError(f"{cause} Choose another place, or change its permissions.") from None


def check_writable(path: Path) -> None:
    """Make the file's folder, and fail now rather than after training if it can't be written."""
    if path.parts and re.fullmatch(r"\w\w+:", path.parts[0]):
        raise InputError(f"this output can't go to a {path.parts[0]}// address. Give a plain path.")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            raise IsADirectoryError("it is a folder")
        if not os.access(path.parent, os.W_OK):
            raise PermissionError("permission denied")


def write_output(path: Path, content: bytes) -> None:
    """Write a file that the user asked for, making its folder if need be."""
    check_writable(path)
    with writing(path):
        replace(path, content)
