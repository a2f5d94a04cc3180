"""The output folder, local or remote.

results/      one Parquet file per pack and data set: the only state that a run resumes from
study.json    which trials are wanted
failures.json why packs of the latest run failed
set-aside/    files from results/ that were damaged, foreign or repeated
superseded/   results for data, splits or code that have changed since
"""

import hashlib
import json
import uuid
from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from hybrid.errors import DamagedFileError, InputError, NewerFormatError, RunError
from hybrid.storage import atomic
from hybrid.storage.output_folder import OutputFolder
from hybrid.types import PathLike
from sweeps.store import lock, result_file, schema
from sweeps.store.manifest import Manifest

RESULTS, SET_ASIDE, SUPERSEDED = "results", "set-aside", "superseded"
REPORT, REPORT_INDEX = "report", ".written"
_COLUMNS = "0-columns.parquet"  # sorts before every other name in results/


class Store:
    def __init__(self, location: PathLike) -> None:
        self.location = str(location)
        self.is_local = "://" not in self.location
        if self.is_local:
            self.files, self.root = fs.LocalFileSystem(), Path(location).absolute().as_posix()
            return
        try:
            self.files, root = fs.FileSystem.from_uri(self.location)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self.location} can't be opened: {error}. Check the address."
            ) from None
        self.root, self.is_local = root.rstrip("/"), isinstance(self.files, fs.LocalFileSystem)

    def names(self, folder: str = RESULTS) -> list[str]:
        """List the entries of a folder that a Parquet reader would take for data."""
        return sorted(self.written(folder))

    def written(self, folder: str = RESULTS) -> dict[str, float]:
        """Return when each entry that `names` lists was written, in seconds since 1970."""
        selector = fs.FileSelector(f"{self.root}/{folder}", allow_not_found=True)
        with self._reading():
            entries = self.files.get_file_info(selector)
        data = (info for info in entries if not info.base_name.startswith((".", "_")))
        return {info.base_name: (info.mtime_ns or 0) / 1e9 for info in data}

    def read(
        self, name: str, columns: Container[str] | None = None, folder: str = RESULTS
    ) -> pa.Table | None:
        """Return those of `columns` that a results file has, or None if it was just moved."""
        with self._reading():
            path = f"{self.root}/{folder}/{name}"
            try:
                content = self._read_bytes(path)
            except OSError:
                if self.files.get_file_info(path).type != fs.FileType.Directory:
                    raise
                raise DamagedFileError("it is a folder") from None
        if content is None:
            return None
        return result_file.decoded(content, columns, f"{folder}/{name}")

    def manifest(self) -> Manifest | None:
        """Return the latest study, or None if the store has none."""
        try:
            stored = self._read_json("study.json")
            return None if stored is None else Manifest.from_json(stored)
        except NewerFormatError:
            raise
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise InputError(
                f"{self.location}/study.json can't be used ({error}). Move it away and run the "
                "study again; stored trials are kept."
            ) from None

    def failures(self) -> list[dict[str, Any]]:
        """Return why packs failed. No result depends on it, so a damaged file counts as empty."""
        with suppress(ValueError, TypeError, LookupError, AttributeError):
            return [
                {key: str(value) for key, value in failure.items()}
                | {key: failure[key] for key in ("dataset", "cause")}
                | {"trials": int(failure["trials"])}
                for failure in self._read_json("failures.json") or []
            ]
        return []

    def read_text(self, name: str) -> str | None:
        with self._reading():
            content = self._read_bytes(f"{self.root}/{name}")
        return None if content is None else content.decode()

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Hold the folder for one run.

        Object stores have no locks. Two runs are safe there: a file's name follows from its trials.
        """
        with ExitStack() as held:
            if self.is_local:
                with atomic.writing(Path(self.location)):
                    Path(self.root, RESULTS).mkdir(parents=True, exist_ok=True)
                    held.callback(lock.acquire(Path(self.root)).release)
                    for leftover in Path(self.root).glob(f".*{atomic.PARTIAL}"):
                        leftover.unlink()
            yield

    def publish(self, rows: pa.Table, folder: str = RESULTS) -> None:
        """Store the rows as one file for each data set, whose files move together if it changes."""
        for checksum in rows["data_checksum"].unique():
            part = rows.filter(pc.equal(rows["data_checksum"], checksum))
            name = hashlib.sha256("".join(part["trial_id"].to_pylist()).encode()).hexdigest()[:24]
            self.write_rows(f"{name}.parquet", part, folder)

    def announce_columns(self, schemas: Sequence[pa.Schema]) -> None:
        """Where the files' columns differ, put a file with all columns and no rows before them.

        That is for pandas, which gives a folder the columns of its first file.
        """
        columns = schema.unified(schemas)
        if any(set(schema.unified([of_file])) != set(columns) for of_file in schemas):
            self.write_rows(_COLUMNS, columns.empty_table())

    def write_rows(self, name: str, rows: pa.Table, folder: str = RESULTS) -> None:
        self._write(f"{folder}/{name}", result_file.encoded(rows))

    def write_manifest(self, manifest: Manifest) -> None:
        self.write_text("study.json", json.dumps(manifest.to_json(), indent=1, ensure_ascii=False))

    def write_failures(self, failures: list[dict[str, Any]]) -> None:
        self.write_text("failures.json", json.dumps(failures, indent=1))

    def write_text(self, name: str, text: str) -> None:
        self._write(name, text.encode())

    def move(self, name: str, source: str, target: str) -> None:
        """Move a file between the store's folders, over no other."""
        with self._writing():
            if self.is_local:
                self.files.create_dir(f"{self.root}/{target}")
            path = f"{self.root}/{target}/{name}"
            if self.files.get_file_info(path).type != fs.FileType.NotFound:
                path = f"{self.root}/{target}/{uuid.uuid4().hex[:8]}-{name}"
            self.files.move(f"{self.root}/{source}/{name}", path)

    def remove_report(self) -> bool:
        """Remove the files that `report` wrote here, and return whether there were any."""
        return self.is_local and OutputFolder(Path(self.root, REPORT), REPORT_INDEX).clear()

    def _write(self, name: str, content: bytes) -> None:
        """Write a file so that a reader sees all of it or none."""
        with self._writing():
            if self.is_local:
                Path(self.root, name).parent.mkdir(parents=True, exist_ok=True)
                atomic.replace(Path(self.root, name), content, staging=Path(self.root))
            else:
                with self.files.open_output_stream(f"{self.root}/{name}", compression=None) as file:
                    file.write(content)

    def _read_bytes(self, path: str) -> bytes | None:
        try:
            with self.files.open_input_stream(path, compression=None) as file:
                return bytes(file.read())
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _read_json(self, name: str) -> Any:
        text = self.read_text(name)
        return None if text is None else json.loads(text)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"{self.location} can't be read ({error}). Check the address and its permissions."
            ) from None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"{self.location} can't be written ({error.strerror or error}). What was stored is "
                "safe: make room or restore access, then run the same command again."
            ) from None
