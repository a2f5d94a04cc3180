"""Where a folder is: at a path, or in a bucket."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from hybrid.errors import InputError
from hybrid.samples.files import copies

_DEEPEST = 4  # subfolders, so that a link to a parent ends somewhere


def is_address(source: object) -> bool:
    return isinstance(source, str) and source.startswith("s3://")


def without_query(source: object) -> str:
    """An address without the part that says how to connect."""
    return str(source).partition("?")[0] if is_address(source) else str(source)


class Folder(ABC):
    """A file's stamp changes whenever the file does."""

    @abstractmethod
    def names(self) -> list[str]:
        """Of the files in it and in its subfolders, as paths with a / that start from it."""

    @abstractmethod
    def open(self, name: str) -> BinaryIO:
        """For reading a header, without fetching the rest."""

    @abstractmethod
    def stamp(self, name: str) -> str: ...

    @abstractmethod
    def local(self, name: str, stamp: str) -> AbstractContextManager[tuple[Path, str]]:
        """The file on this machine and the stamp of that copy, which should be `stamp`."""


@dataclass(frozen=True)
class LocalFolder(Folder):
    path: Path  # absolute, as workers start elsewhere

    def __str__(self) -> str:
        return str(self.path)

    def names(self) -> list[str]:
        # A link to nothing is listed, so that it is named and not passed over.
        below = (self.path.glob("*/" * depth + "*") for depth in range(1, _DEEPEST + 1))
        paths = chain(self.path.iterdir(), *below)
        files = (path for path in paths if path.is_file() or not path.exists())
        return [path.relative_to(self.path).as_posix() for path in files]

    def open(self, name: str) -> BinaryIO:
        return (self.path / name).open("rb")

    def stamp(self, name: str) -> str:
        status = (self.path / name).stat()
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"

    def local(self, name: str, stamp: str) -> AbstractContextManager[tuple[Path, str]]:
        return nullcontext((self.path / name, self.stamp(name)))


@dataclass(frozen=True)
class Bucket(Folder):
    address: str

    def __str__(self) -> str:
        return without_query(self.address)

    def names(self) -> list[str]:
        from pyarrow import fs

        files, root = _connected(self.address)
        entries = files.get_file_info(fs.FileSelector(root, recursive=True))
        return [entry.path.removeprefix(f"{root}/") for entry in entries if entry.is_file]

    def open(self, name: str) -> Any:
        files, root = _connected(self.address)
        return files.open_input_file(f"{root}/{name}")

    def stamp(self, name: str) -> str:
        with self.open(name) as stream:
            return _stamp_of(stream)

    @contextmanager
    def local(self, name: str, stamp: str) -> Iterator[tuple[Path, str]]:
        with copies.held(f"{self}/{name} {stamp}", Path(name).name) as path:
            if not path.exists():
                with self.open(name) as stream:
                    if _stamp_of(stream) != stamp:
                        raise changed(name)
                    copies.save(stream, stream.size(), path)
            yield path, stamp


def changed(name: str) -> InputError:
    return InputError(
        f"{name} has changed since the folder was first read. Run the command again once the "
        "files are final."
    )


def _stamp_of(stream: Any) -> str:
    return f"{stream.size()} {stream.metadata()['ETag'].decode()}"


@cache
def _connected(address: str) -> tuple[Any, str]:
    from pyarrow import fs

    try:
        files, root = fs.FileSystem.from_uri(address)
    except ValueError as error:
        raise OSError(str(error)) from None
    return files, root.rstrip("/")
