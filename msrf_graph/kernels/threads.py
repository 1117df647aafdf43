"""Calls shared among threads, one thread a usable core.

The thread that calls `in_parallel` takes items from a queue until none is left. Helper threads join in as
they wake, so a short job never waits for one. They are daemons, which still work when the main thread has
ended; an executor of `concurrent.futures` does not, and numba's `parallel=True` is not safe under fork.
"""

# joblib and pgmpy need these two, and Python refuses a first import of either once the main thread has ended.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

from msrf_graph.errors import ModelError

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]`, on up to `thread_count()` threads.

    Items are started in order, so put the longest first. An error or Ctrl-C stops the rest.
    Cut the work by its size, never by the thread count, and the answer is the same on any machine.
    """
    work = list(items)
    checkpoint()
    threads = max(thread_count() - _current.spared, 1) if len(work) > 1 else 1
    if threads == 1:
        if _current.is_late is None:
            return [function(item) for item in work]
        return [function(item) for item in _with_checkpoints(work)]
    job = _Job(function, work)
    _helpers(threads - 1).share(job)
    if job.errors:
        raise job.errors[min(job.errors)]
    return job.results


def _with_checkpoints(items: list[Item]) -> Iterator[Item]:
    for item in items:
        checkpoint()
        yield item


def checkpoint() -> None:
    """Call it now and then in a long task, so that Ctrl-C or a deadline need not wait for its end."""
    if _current.is_late is not None and _current.is_late():
        raise Late
    job = _current.job
    while job is not None:
        if job.errors:
            raise _Stopped
        job = job.outer


class Late(Exception):
    """The time that `deadline` allows is over."""


@contextmanager
def deadline(is_late: Callable[[], bool] | None) -> Iterator[None]:
    """Within the block, a `checkpoint` raises `Late` once `is_late()`, on this thread and on its helpers."""
    before = _current.is_late
    _current.is_late = is_late
    try:
        yield
    finally:
        _current.is_late = before


@contextmanager
def sparing_a_core() -> Iterator[None]:
    """Within the block, this thread's `in_parallel` leaves one core to another process."""
    _current.spared += 1
    try:
        yield
    finally:
        _current.spared -= 1


def thread_count() -> int:
    """`MSRF_THREADS` or, by default, the cores that this process's affinity and CPU quota let it use."""
    setting = os.environ.get("MSRF_THREADS")
    if not setting:
        return _usable_cores()
    if not setting.strip().isdecimal():
        raise ModelError(f"MSRF_THREADS must be a number of threads, such as 4, not {setting!r}")
    return max(1, int(setting))


@cache
def _usable_cores() -> int:
    from joblib import cpu_count  # a slow import, which small queries do without

    return cpu_count()


class _Stopped(KeyboardInterrupt):
    """Ends a task because another has failed."""


class _Current(threading.local):
    job: "_Job | None" = None  # the one that this thread is working on
    is_late: Callable[[], bool] | None = None
    spared: int = 0  # cores that `sparing_a_core` leaves to other processes


_current = _Current()


class _Job:
    """One call of `in_parallel`."""

    def __init__(self, function: Callable[[Any], Any], items: list[Any]) -> None:
        self.function = function
        self.waiting = deque(enumerate(items))  # threads can share a deque without a lock
        self.results: list[Any] = [None] * len(items)
        self.errors: dict[float, BaseException] = {}  # by rank
        self.outer = _current.job  # the job whose item called `in_parallel`, if one did
        self.is_late = _current.is_late
        self._busy: list[threading.Lock] = []  # each helper holds one while it works

    def work(self) -> None:
        """Do items until none is waiting."""
        before = _current.job
        try:
            _current.job = self
            while True:
                try:
                    index, item = self.waiting.popleft()
                except IndexError:
                    return
                if self.is_late is not None:
                    checkpoint()
                self.results[index] = self.function(item)
        except _Stopped as error:
            self.stop(error, math.inf)  # any other error is its cause
        except Exception as error:
            self.stop(error, index)  # a plain loop would raise the earliest item's
        except BaseException as error:
            self.stop(error, -math.inf)  # Ctrl-C comes before all
        finally:
            _current.job = before

    def help(self) -> None:
        busy = threading.Lock()
        with busy, deadline(self.is_late):
            self._busy.append(busy)
            self.work()

    def stop(self, error: BaseException, rank: float) -> None:
        """Start no more items. Of all the errors that stop a job, the one of least `rank` is raised."""
        self.waiting.clear()
        self.errors[rank] = error

    def wait(self) -> None:
        """Wait for the items that helpers have taken. Call it when none is waiting."""
        for busy in self._busy:
            with busy:
                pass


class _Helpers:
    """Threads that sleep until there is a job. Nested jobs, and those of other threads, share them."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._jobs: list[_Job] = []
        self._alarms: SimpleQueue[None] = SimpleQueue()  # each wakes one helper
        with suppress(RuntimeError):  # if the system gives no more threads, the caller does their share
            for _ in range(count):
                threading.Thread(target=self._serve, name="msrf-kernel", daemon=True).start()

    def share(self, job: _Job) -> None:
        """Work on the job with whichever helpers are free, until it is over."""
        wanted = min(self._count, len(job.waiting) - 1)
        self._jobs.append(job)
        try:
            for _ in range(wanted - self._alarms.qsize()):
                self._alarms.put(None)
            job.work()
            job.wait()
        except BaseException as error:  # Ctrl-C reaches the main thread alone
            job.stop(error, -math.inf)
            job.wait()
        finally:
            self._jobs.remove(job)

    def _serve(self) -> None:
        while True:
            self._alarms.get()
            self._help()

    def _help(self) -> None:
        for job in self._jobs.copy():
            if job.waiting:
                job.help()


_helpers = cache(_Helpers)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)  # a forked child has none of the threads
    os.register_at_fork(after_in_child=_usable_cores.cache_clear)  # and may be given other cores
