"""Outlives a local run, to end its Ray processes and remove its folder even after kill -9.

Run as a script, with the folder as its argument. It acts when its standard input closes.
"""

import shutil
import sys
from contextlib import suppress

import psutil


def clean_up(folder: str) -> None:
    me, found = psutil.Process(), []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            # The folder's name is random, and Ray passes it to every process that it starts.
            if process != me and any(f"{folder}/session_" in word for word in process.cmdline()):
                found += [process, *process.children(recursive=True)]
    for process in found:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(found, timeout=2)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    clean_up(sys.argv[1])
