"""Threads: a worker's single one, and independent fits side by side in several."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import TypeVar

import pyarrow
from threadpoolctl import threadpool_info, threadpool_limits

from hybrid import allowance, progress
from hybrid.environment import environment

T = TypeVar("T")
_TICKS = 100  # of progress, in one fit
# For libraries that load later, for child processes, and for joblib's n_jobs=-1.
_THREAD_VARIABLES = (
    *(f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR")),
    "VECLIB_MAXIMUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold every library to one thread. OpenMP's limit holds only in the thread that calls this."""
    import torch  # which takes seconds

    before = torch.get_num_threads(), pyarrow.cpu_count()
    torch.set_num_threads(1)
    pyarrow.set_cpu_count(1)
    try:
        with threadpool_limits(1), environment(**dict.fromkeys(_THREAD_VARIABLES, "1")):
            yield
    finally:
        torch.set_num_threads(before[0])
        pyarrow.set_cpu_count(before[1])


def allowed_threads() -> int:
    """Take no more threads than BLAS may, which a worker, joblib and OMP_NUM_THREADS all limit."""
    pools = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    # threadpoolctl can't see Apple's Accelerate.
    stated = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"))
    limits = pools or [int(text) for text in stated if text.isdecimal() and int(text)]
    return int(min([allowance.cores(), *limits]))


def run_all(title: str, fits: Sequence[Callable[[], T]], threads: int) -> list[T]:
    stopped, lock = threading.Event(), threading.Lock()
    with progress.counting(title, _TICKS * len(fits)) as advance:

        def run(fit: Callable[[], T]) -> T:
            activity, told = progress.Activity(), 0

            def reach(share: float) -> None:
                nonlocal told
                with lock:
                    advance(gain := max(int(_TICKS * share) - told, 0))
                    told += gain

            def watch(stage: progress.Stage) -> None:
                if stopped.is_set():  # a thread can't be ended from outside
                    raise CancelledError
                activity(stage)
                reach(activity.describe()[1])

            with progress.watched(watch):
                result = fit()
            reach(1)
            return result

        if threads == 1:
            return list(map(run, fits))
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
            try:
                running = [pool.submit(run, fit) for fit in fits]
                for ended in as_completed(running):
                    ended.result()  # so that an error needn't wait for the fits before it
                return [future.result() for future in running]
            finally:
                stopped.set()
                pool.shutdown(cancel_futures=True)
