"""A one-line progress bar on standard error that needs no notebook widgets."""

import itertools
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

_WIDTH = 24
_PATIENCE = 3.0  # seconds


class Progress:
    """Shows how much of each stage is done. In a log file it writes a line now and then instead.

    If `shown` is None, it appears only once the work has taken a few seconds.
    """

    def __init__(self, shown: bool | None) -> None:
        self._shown = shown
        self._redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._started, self._drawn, self._line = time.monotonic(), -float("inf"), ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._line:
            self._draw()
            sys.stderr.write("\n" if self._redraws else "")

    def update(self, stage: str, done: int, total: int) -> None:
        """Report that `done` of `total` steps of a stage are finished."""
        if not (time.monotonic() - self._started > _PATIENCE if self._shown is None else self._shown):
            return
        now, filled = time.monotonic(), _WIDTH * done // max(total, 1)
        bar = "#" * filled + "-" * (_WIDTH - filled)
        self._line = f"{stage} [{bar}] {done:,}/{total:,}, {now - self._started:.0f} s"
        if now - self._drawn > (0.25 if self._redraws else 10):
            self._drawn = now
            self._draw()

    def counter(self, stage: str, total: int) -> Callable[[], None]:
        """Begin a stage, and return the function that reports one more of its steps as finished."""
        steps = itertools.count(1)
        self.update(stage, 0, total)
        return lambda: self.update(stage, next(steps), total)

    def _draw(self) -> None:
        sys.stderr.write(f"\r{self._line:<78}" if self._redraws else f"{self._line}\n")
        sys.stderr.flush()


def in_threads[T, R](work: Callable[[T], R], tasks: Sequence[T], cores: int, report: Callable[[], None]) -> list[R]:
    """The result of each task, reported as it comes. An interrupt does not wait for the rest."""
    pool, results = ThreadPoolExecutor(cores), []
    try:
        for result in pool.map(work, tasks):
            results.append(result)
            report()
    finally:
        pool.shutdown(cancel_futures=True)
    return results


class Meanwhile:
    """Runs calls on other threads, unless there is only one core. An interrupt does not wait for those to come."""

    def __init__(self, cores: int) -> None:
        self._pool = None if cores == 1 else ThreadPoolExecutor(cores)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)

    def submit[R](self, work: Callable[..., R], *arguments: Any, **keywords: Any) -> Future[R]:
        if self._pool is not None:
            return self._pool.submit(work, *arguments, **keywords)
        done: Future[R] = Future()
        done.set_result(work(*arguments, **keywords))
        return done
