"""The command `hybrid-mil`, in a process that does nothing else."""

import gc
import os
import sys


def command() -> int:
    # Libraries make millions of objects as they load, and searching those for garbage, again and
    # again and once more at the end, takes a quarter of a short command's time.
    gc.set_threshold(200_000)
    # OpenBLAS's idle threads spin for 2^26 cycles by default, which takes another quarter. It reads
    # this exponent as NumPy loads.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    from sweeps.cli import main

    try:
        return main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    sys.exit(command())
