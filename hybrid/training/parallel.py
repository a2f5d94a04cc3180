"""Independent fits side by side in threads, under one bar of progress."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import TypeVar

from threadpoolctl import threadpool_info, threadpool_limits

from hybrid import allowance, progress

T = TypeVar("T")
_TICKS = 100  # of progress, in one fit


def allowed_threads() -> int:
    """Take no more threads than BLAS may, which a worker, joblib and OMP_NUM_THREADS all limit."""
    pools = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return int(min([allowance.cores(), *pools]))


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
