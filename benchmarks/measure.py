"""What the benchmarks share."""

import ctypes
import gc
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from sweeps.execute.machine import hardware, versions

ROOT = Path(__file__).parents[1]


def command(code: Path, folder: str, *arguments: str) -> str:
    """Run `hybrid-mil` from that source, in that folder, and return what it printed."""
    environment = os.environ | {"PYTHONPATH": str(code.resolve())}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    words = [sys.executable, "-m", "sweeps", *arguments]
    return subprocess.run(
        words, cwd=folder, env=environment, check=True, capture_output=True, text=True
    ).stdout


def print_header(*columns: str, device: str = "cpu") -> None:
    print(f"{hardware(device)}, {os.cpu_count()} cores; {versions()}\n")
    print_row(columns)
    print_row(["---"] * len(columns))


def print_row(cells: Iterable[object]) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def _megabytes(field: str) -> float:
    match = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(match[1]) / 1024 if match else float("nan")


def peak_megabytes() -> float:
    """Of this process so far. Linux only, as is `added_megabytes`."""
    return _megabytes("VmHWM")


class PrivateMemory(threading.Thread):
    """Its peak from now on, without the pages of mapped files, which the system can drop."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.megabytes = 0.0
        self.start()

    def run(self) -> None:
        while True:
            self.megabytes = max(self.megabytes, _megabytes("RssAnon"))
            time.sleep(0.02)


def added_megabytes(work: Callable[[], object]) -> float:
    """How far `work` raises the resident memory at its peak."""
    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _megabytes("VmRSS")
    work()
    return peak_megabytes() - before
