"""Process-wide state that a run borrows and gives back: a folder and signals."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

_LONGEST_BASE = 20  # Ray's sockets lie about 85 characters deeper, and their paths end at 107


@contextmanager
def scratch_folder() -> Iterator[str]:
    """Give a temporary folder for Ray, which a janitor removes however this process ends."""
    base = tempfile.gettempdir()
    too_long = len(base) > _LONGEST_BASE and os.name == "posix"
    folder = tempfile.mkdtemp(prefix="hybrid-mil-", dir="/tmp" if too_long else base)
    command = [sys.executable, "-P", str(Path(__file__).with_name("janitor.py")), folder]
    quiet = subprocess.DEVNULL
    with children_deaf_to_sigterm():
        janitor = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=quiet,
            stderr=quiet,
            # Out of reach of Ctrl-C and of a closing terminal, on POSIX and on Windows.
            start_new_session=True,
            creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
        )
    with janitor:
        yield folder


@contextmanager
def children_deaf_to_sigterm() -> Iterator[None]:
    """Block SIGTERM, so that the processes which start meanwhile inherit the block.

    A scheduler signals every process of a job. If Ray's died first, the driver would wait for them.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Interruption:
    """Turns Ctrl-C and SIGTERM into a flag, so that a run stops between writes."""

    def __init__(self) -> None:
        self.requested = False
        self._before = {}  # the handlers, which only the main thread may replace
        if threading.current_thread() is threading.main_thread():
            self._before = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)}

    def listen(self) -> None:
        """Install the handlers. Ray replaces them as it starts, so call this again afterwards."""
        for number in self._before:
            signal.signal(number, self._handle)

    def _handle(self, number: int, frame: object) -> None:
        # A second Ctrl-C insists. `timeout` sends SIGTERM twice, and means it once.
        if self.requested and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.requested = True

    def __enter__(self) -> Self:
        self.listen()
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        if self.requested:
            raise KeyboardInterrupt
