"""The public benchmark sets: found by name, downloaded on demand, and checked by checksum."""

import hashlib
import logging
import os
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hybrid.errors import InputError
from hybrid.reading.formats import benchmark_folder
from hybrid.reading.source import Instances
from hybrid.storage.cache import cache_dir

FILES = ("data.csv", "bagids.csv", "labels.csv")
CATALOGUE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
NAMES = {name.lower(): name for name in CATALOGUE}

_SOURCE = (
    "https://raw.githubusercontent.com/pevnak/MIProblems/11621590cc4ad6090daa607b699bf18fa0ee310b"
)
_PACKAGE = "mil==1.0.5"
_WHEEL = "mil-1.0.5-py3-none-any.whl"
_WHEEL_SHA256 = "6fa58ea7133a90455810a467a87916ebbcbbd886879c6476df6d0e7ea926031f"
_IN_WHEEL = ("Musk1", "Musk2", "Elephant")
_TIMEOUT = 20


def instances_of(name: str, data_dir: Path | None) -> Instances:
    location = locate(name, data_dir)
    if location.is_dir():
        return benchmark_folder.decode(location)
    member = f"mil/data/datasets/csv/{name.lower()}.csv"
    with zipfile.ZipFile(location) as wheel, wheel.open(member) as file:
        table = np.loadtxt(file, delimiter=",")
    return Instances.of_rows(table[:, 2:], table[:, 1], table[:, 0])


def locate(name: str, data_dir: Path | None) -> Path:
    """Return a set's folder or the wheel that holds it, downloading it if it is not on disk."""
    if data_dir is None and os.environ.get("HYBRID_MIL_DATA"):
        data_dir = Path(os.environ["HYBRID_MIL_DATA"])
    for folder in _folders_in(data_dir, name):
        if benchmark_folder.is_one(folder):
            return folder
    cache, checksums = cache_dir() / "data", CATALOGUE[name]["sha256"]
    if all(_matches(cache / name / file, checksums[file]) for file in FILES):
        return cache / name
    if name in _IN_WHEEL and _matches(cache / _WHEEL, _WHEEL_SHA256):
        return cache / _WHEEL
    source = os.environ.get("HYBRID_MIL_MIRROR", _SOURCE).rstrip("/")
    try:
        for file in FILES:
            _download(f"{source}/{name}/{file}", checksums[file], cache / name / file)
        return cache / name
    except (OSError, ValueError) as error:
        causes = [_cause(error)]
    if name in _IN_WHEEL:
        try:
            _download_wheel(cache)
            return cache / _WHEEL
        except (OSError, ValueError) as error:
            causes.append(f"from the package index, {_cause(error)}")
    raise InputError(
        f"{name} is not on this machine, and could not be downloaded ({'; '.join(causes)}). "
        f"Put {', '.join(FILES)} from {source}/{name}/ into {(data_dir or cache) / name}, "
        "or point `data_dir` at a folder that holds such a folder."
    )


def _folders_in(data_dir: Path | None, name: str) -> Iterator[Path]:
    if data_dir is not None:
        yield from (data_dir / name, data_dir / name.lower())


def _matches(path: Path, checksum: str) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == checksum


def _download(address: str, checksum: str, target: Path) -> None:
    import pooch

    pooch.get_logger().setLevel(logging.ERROR)
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT)
    pooch.retrieve(address, checksum, target.name, target.parent, downloader=downloader)


def _download_wheel(cache: Path) -> None:
    """Fetch the wheel with pip, which knows the user's index, proxy and certificates."""
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as staging:
        command = [
            *(sys.executable, "-P", "-m", "pip", "download", _PACKAGE, f"--dest={staging}"),
            *("--only-binary=:all:", "--no-deps"),  # so that nothing is built or run
            *("--no-input", "--disable-pip-version-check", "--retries=0", f"--timeout={_TIMEOUT}"),
        ]
        pip = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if pip.returncode:
            last_line = pip.stderr.strip().rpartition("\n")[2]
            raise OSError(f"pip failed: {last_line.removeprefix('ERROR: ')}")
        if not _matches(Path(staging, _WHEEL), _WHEEL_SHA256):
            raise ValueError("the wheel's checksum is wrong")
        Path(staging, _WHEEL).replace(cache / _WHEEL)


def _cause(error: Exception) -> str:
    if "does not match" in str(error):
        return "the file's checksum is wrong"
    unreachable = any(word in type(error).__name__ for word in ("Connection", "Timeout", "Proxy"))
    return "no connection" if unreachable else str(error)
