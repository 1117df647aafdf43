"""Long work, cut into tasks for other processes or a Dask cluster. Public: plugins use it too.

A task gets its input and returns its output as objects, so workers need share no disk with the client.
Results come in the order of the tasks, and do not depend on where they ran.

    with batches.workers(scheduler="tcp://10.0.0.5:8786"):
        matrix = msrf_curve.distances(shapes)
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

from msrf_graph.display.bar import Bar
from msrf_graph.errors import Error, ModelError
from msrf_graph.kernels import in_parallel, thread_count

__all__ = ["WorkerDied", "elsewhere", "note", "progress", "spread", "together", "workers"]

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1
_QUEUEING_SECONDS = 0.3  # loky prints a traceback if it is shut down before it has queued a new task
_RESTART_SECONDS = 60  # how long tasks wait on a cluster that has lost its last worker
_IDLE_SECONDS = 300  # then an idle process exits, so a client that was killed leaves none behind

# A slot is a process or a worker's thread, which runs one task at a time.
_RUNNING_A_SLOT = 2  # tasks: one at work, and the next already on its way
_HELD_A_SLOT = 32  # tasks that may be kept, with their inputs and outputs, until a slow earlier one ends

# The sizes of the thread pools that numpy and scipy may have.
_LIBRARY_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

_workers: ContextVar["_Processes | _Cluster | None"] = ContextVar("workers", default=None)


class WorkerDied(Error):
    """A task ended the process that ran it, also when it was run again alone."""


@contextmanager
def workers(jobs: int = 1, scheduler: str | None = None) -> Iterator[None]:
    """Within the block, batches run in `jobs` local processes, or on the Dask cluster at `scheduler`."""
    if jobs < 1:
        raise ModelError(f"jobs must be at least 1, not {jobs}")
    with ExitStack() as stack:
        chosen: _Processes | _Cluster | None = None
        if scheduler:
            chosen = stack.enter_context(closing(_Cluster(scheduler)))
        elif jobs > 1:
            chosen = stack.enter_context(closing(_Processes(jobs)))
        stack.callback(_workers.reset, _workers.set(chosen))
        yield


def elsewhere() -> bool:
    """Whether `spread` would send its tasks to other processes."""
    return _workers.get() is not None


def spread(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    if_fatal: Callable[[Item, WorkerDied], Result] | None = None,
) -> Iterator[Result]:
    """`map(function, items)`, on the `workers`. Items are taken as they are needed.

    An item that kills its workers raises `WorkerDied` or, to go on, has the result `if_fatal(item, error)`.
    """
    chosen = _workers.get()
    if chosen is None:
        return map(function, items)
    return _Batch(chosen, function, if_fatal).results(items)


def together(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`spread` for tasks that release the GIL: without `workers`, they share this process's threads."""
    return list(spread(function, items)) if elsewhere() else in_parallel(function, items)


def progress(items: Iterable[Item], total: int, title: str) -> Iterator[Item]:
    """The items, with a bar on stderr if that is a terminal."""
    with closing(Bar()) as bar:
        bar.show(0, title)
        for done, item in enumerate(items, 1):
            yield item
            bar.show(done / max(total, done), title)


def note(text: object) -> None:
    """One line on stderr."""
    print("msrf:", *str(text).split(), file=sys.stderr, flush=True)


class _Task(NamedTuple):
    number: int
    item: Any
    future: Future


class _Batch:
    """One call of `spread`."""

    def __init__(
        self,
        chosen: "_Processes | _Cluster",
        function: Callable[[Any], Any],
        if_fatal: Callable[[Any, WorkerDied], Any] | None,
    ) -> None:
        self._workers = chosen
        self._function = function
        self._if_fatal = if_fatal
        self._running: set[int] = set()  # the tasks' numbers
        self._ended: SimpleQueue[int] = SimpleQueue()

    def results(self, items: Iterable[Any]) -> Iterator[Any]:
        """Keep the workers supplied with tasks, and yield each result once all before it have been."""
        waiting = enumerate(items, 1)
        started: deque[_Task] = deque()
        while True:
            may_start = min(
                _RUNNING_A_SLOT * self._workers.slots - len(self._running),
                _HELD_A_SLOT * self._workers.slots - len(started),
            )
            for number, item in islice(waiting, may_start):
                started.append(self._start(number, item))
            if not started:
                return
            if started[0].number in self._running:
                self._wait_for_one()
            else:
                yield self._result(started.popleft())

    def _start(self, number: int, item: Any) -> _Task:
        # The item travels inside its task. Data that Dask holds apart from one would die with its worker.
        future = self._workers.submit(partial(self._function, item))
        self._running.add(number)
        future.add_done_callback(lambda _: self._ended.put(number))
        return _Task(number, item, future)

    def _wait_for_one(self) -> None:
        try:
            self._running.remove(self._ended.get(timeout=_POLL_SECONDS))
        except Empty:
            self._workers.check()

    def _result(self, task: _Task) -> Any:
        with suppress(self._workers.death):
            return self._workers.result(task.future)

        # A death fails every task that the worker had. To see if this one is the cause, run it alone.
        self._wait_for_all()
        task = self._start(task.number, task.item)
        self._wait_for_all()
        with suppress(self._workers.death):
            return self._workers.result(task.future)

        cause = "killed each worker that took it; it may need more memory than they have"
        if self._if_fatal is None:
            raise WorkerDied(f"task {task.number} {cause}")
        return self._if_fatal(task.item, WorkerDied(f"it {cause}"))

    def _wait_for_all(self) -> None:
        while self._running:
            self._wait_for_one()


class _Processes:
    """Local processes, which share the cores."""

    def __init__(self, count: int) -> None:
        from joblib.externals.loky.process_executor import ProcessPoolExecutor, TerminatedWorkerError

        self.slots = count
        self.death = TerminatedWorkerError  # what a task raises if its process dies
        share = str(max(1, thread_count() // count))
        environment = {name: os.environ.get(name, share) for name in _LIBRARY_THREADS}
        environment["MSRF_THREADS"] = share
        self._new_executor = partial(ProcessPoolExecutor, count, timeout=_IDLE_SECONDS, env=environment)
        self._executor = self._new_executor()
        self._unfinished: set[Future] = set()

    def submit(self, call: Callable[[], Any]) -> Future:
        try:
            future = self._executor.submit(call)
        except self.death:  # one death ends all of an executor's processes
            self._executor.shutdown()
            self._executor = self._new_executor()
            future = self._executor.submit(call)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    def result(self, future: Future) -> Any:
        return future.result()

    def check(self) -> None:
        """There is nothing to check, as the executor fails its tasks when a process dies."""

    def close(self) -> None:
        _, abandoned = wait(self._unfinished.copy(), timeout=_QUEUEING_SECONDS)
        self._executor.shutdown(kill_workers=bool(abandoned))


class _Cluster:
    """A Dask cluster. It gives a task to other workers if one dies, and gives up after a few."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client, KilledWorker
        except ImportError:
            raise Error("a scheduler needs Dask: pip install 'msrf-graph[dask]'") from None
        with ExitStack() as stack:
            try:
                self._client = stack.enter_context(Client(address, timeout=_CONNECT_SECONDS))
                self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            except (OSError, ValueError) as error:
                raise Error(f"there is no Dask scheduler with a worker at {address} ({error})") from None
            self.slots = max(1, sum(self._client.nthreads().values()))
            self._cleanup = stack.pop_all()
        self.death = KilledWorker
        self._lost = f"the Dask cluster at {address} has lost its scheduler or all its workers"
        self._deserted_seconds = 0

    def submit(self, call: Callable[[], Any]) -> Future:
        import asyncio  # a slow import, which only clusters need

        if self._client.status != "running":
            raise Error(self._lost)
        self._deserted_seconds = 0
        remote = self._client.submit(call, pure=False)

        # Dask's own future is done when a worker has the result, which may yet die with that worker.
        async def fetch() -> Any:
            return await remote

        return asyncio.run_coroutine_threadsafe(fetch(), self._client.loop.asyncio_loop)

    def result(self, future: Future) -> Any:
        try:
            return future.result()
        except CancelledError:  # Dask cancels every task when it loses the scheduler
            raise Error(self._lost) from None
        except OSError:
            self.check()  # it may be the connection's error, and not the task's
            raise

    def check(self) -> None:
        """Called while tasks wait. Raises if nothing is left to run them, where Dask would wait for ever."""
        if self._client.status != "running":
            raise Error(self._lost)
        try:
            deserted = not self._client.nthreads()
        except OSError:
            raise Error(self._lost) from None
        if deserted:
            self._deserted_seconds += _POLL_SECONDS
        else:
            self._deserted_seconds = 0
        if self._deserted_seconds >= _RESTART_SECONDS:
            raise Error(self._lost)

    def close(self) -> None:
        self._cleanup.close()
