"""End a local run's Ray processes and remove its folder, even after kill -9.

This script outlives the run. Its argument is the folder, and it acts when its input closes.
"""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil

_PROGRAMS = ("ray", "gcs_server", "python", "Python")  # not, say, a pager that shows a log


def belongs_to(process: psutil.Process, folder: str) -> bool:
    """The folder's name is random. Ray passes it to its daemons, and its workers log into it."""
    session, words = f"{Path(folder).name}/session_", process.cmdline()
    if words and words[0].startswith("ray::"):
        words = [file.path for file in process.open_files()]
    return any(session in word.replace("\\", "/") for word in words)


def clean_up(folder: str) -> None:
    survivors = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name().startswith(_PROGRAMS) and belongs_to(process, folder):
                survivors += [process, *process.children(recursive=True)]
    for process in survivors:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(survivors, timeout=2)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    clean_up(sys.argv[1])
