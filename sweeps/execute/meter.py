"""A run's progress on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable

from tqdm import tqdm

_LOG_SECONDS, _LOG_SHARE = 60, 0.1  # a line after either
# The time left is told once the pace has been seen for this long, and over this much of the work.
_SEEN_SECONDS, _SEEN_SHARE = 3, 0.03
_SEEN_ENOUGH = 60  # seconds, after which it is told anyway


class Meter:
    def __init__(self, quiet: bool, clock: Callable[[], float] = time.monotonic) -> None:
        self.quiet, self.clock, self.started = quiet, clock, clock()
        self.first: tuple[float, float] | None = None  # the time and the share at the first news
        self.logged = self.started, -1.0
        self.bar = tqdm(
            total=1,
            bar_format="{percentage:3.0f}%|{bar}| {desc}",
            miniters=0,
            mininterval=0,
            disable=quiet or not sys.stderr.isatty(),
        )

    def show(self, share: float, counts: str, doing: list[str]) -> None:
        now = self.clock()
        if self.first is None and share:
            self.first = now, share
        times = [f"{tqdm.format_interval(now - self.started)} gone"]
        if (left := self._seconds_left(now, share)) is not None:
            times.append(f"{tqdm.format_interval(left)} left")
        if not self.bar.disable:
            self.bar.set_description_str(", ".join([counts, *times, *doing]), refresh=False)
            self.bar.update(share - self.bar.n)
        elif not self.quiet and self._is_due(now, share):
            self.logged = now, share
            parts = [counts, f"{share:.0%} of the work", *times, *doing]
            print(", ".join(parts), file=sys.stderr, flush=True)

    def close(self) -> None:
        self.bar.close()

    def _seconds_left(self, now: float, share: float) -> float | None:
        """Take the pace since the first news, as starting workers and compiling came before it."""
        if self.first is None or share == 1:
            return None
        seconds, gained = now - self.first[0], share - self.first[1]
        is_seen = seconds >= (_SEEN_SECONDS if gained >= _SEEN_SHARE else _SEEN_ENOUGH)
        return (1 - share) * seconds / gained if is_seen and gained > 0 else None

    def _is_due(self, now: float, share: float) -> bool:
        then, before = self.logged
        return now - then >= _LOG_SECONDS or share - before >= _LOG_SHARE or before < share == 1
