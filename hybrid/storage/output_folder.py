"""A folder of outputs that belong together, such as a report. They are replaced all or none."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from hybrid.errors import InputError
from hybrid.storage.atomic import PARTIAL, check_writable, replace, writing

_SAFE_NAME = re.compile(r"(\w[\w-]*/){0,3}[\w.~-]+\.\w+")


class OutputFolder:
    """The folder's file `index` lists the files that are ours. All others are left alone."""

    def __init__(self, folder: Path, index: str, always: Iterable[str] = ()) -> None:
        """The files `always` count as ours in any folder that has an index, even if unlisted."""
        self.folder, self._index = folder, folder / index
        self._staging, self._staged = folder / f"{index}{PARTIAL}", list[str]()
        with writing(folder):
            listed = self._index.read_text("utf-8").split() if self._index.is_file() else None
        self.earlier = set() if listed is None else {*always, *filter(_SAFE_NAME.fullmatch, listed)}

    def refuse_to_replace_others(self, names: Iterable[str], kind: str) -> None:
        for name in sorted(set(names) - self.earlier):
            if (self.folder / name).exists():
                raise InputError(
                    f"{self.folder / name} is not from an earlier {kind}, and would be "
                    "overwritten. Move it, or choose another folder as `out`."
                )

    def __enter__(self) -> Self:
        check_writable(self._index)
        shutil.rmtree(self._staging, ignore_errors=True)
        return self

    def path(self, name: str) -> Path:
        """Return where to write the file `name`. It moves into place once all are written."""
        self._staged.append(name)
        with writing(self.folder):
            (self._staging / name).parent.mkdir(parents=True, exist_ok=True)
        return self._staging / name

    def write(self, name: str, content: bytes) -> None:
        with writing(self.folder / name):
            self.path(name).write_bytes(content)

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        try:
            if error is None:
                self._commit()
        except KeyboardInterrupt:
            self._commit()
            raise
        finally:
            shutil.rmtree(self._staging, ignore_errors=True)

    def _commit(self) -> None:
        """All old files go before any new one comes, so that not even a crash mixes the two."""
        with writing(self.folder):
            replace(self._index, "\n".join(sorted({*self.earlier, *self._staged})).encode())
            waiting = [name for name in self._staged if (self._staging / name).exists()]
            for name in self.earlier - (set(self._staged) - set(waiting)):
                (self.folder / name).unlink(missing_ok=True)
            for name in waiting:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self._staging / name).replace(self.folder / name)
            replace(self._index, "\n".join(self._staged).encode())

    def clear(self) -> bool:
        """Remove our files. Returns whether there were any."""
        if self.earlier:
            self._commit()
        return bool(self.earlier)
