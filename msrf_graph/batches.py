"""Long work, cut into tasks: the one place that calls joblib. Public: plugins use it too.

A task gets its input and returns its output as objects, so workers need share no disk with the client.
Results come in the order of the tasks, and do not depend on where they ran.

    with batches.workers(scheduler="tcp://10.0.0.5:8786"):
        matrix = msrf_curve.distances(shapes)
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

from msrf_graph.errors import Error, ModelError
from msrf_graph.kernels import in_parallel

__all__ = ["elsewhere", "note", "progress", "spread", "together", "workers"]

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_jobs: ContextVar[int] = ContextVar("jobs", default=1)  # 1: here


@contextmanager
def workers(jobs: int = 1, scheduler: str | None = None) -> Iterator[None]:
    """Within the block, batches run in `jobs` local processes, or on the Dask cluster at `scheduler`."""
    if jobs < 1:
        raise ModelError(f"jobs must be at least 1, not {jobs}")
    with ExitStack() as stack:
        if scheduler:
            jobs = _connect(scheduler, stack)
        stack.callback(_jobs.reset, _jobs.set(jobs))
        yield


def _connect(address: str, stack: ExitStack) -> int:
    """Make the cluster joblib's backend, and return how many tasks it runs at once."""
    from joblib import parallel_config

    try:
        from distributed import Client
    except ImportError:
        raise Error("a scheduler needs Dask: pip install 'msrf-graph[dask]'") from None
    try:
        client = stack.enter_context(Client(address, timeout=_CONNECT_SECONDS))
        client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise Error(f"there is no Dask scheduler with a worker at {address} ({error})") from None
    backend = stack.enter_context(parallel_config("dask"))["backend"]
    jobs = max(2, sum(client.nthreads().values()))
    backend.effective_n_jobs = lambda _: jobs  # with one worker, joblib would otherwise do the work here
    return jobs


def elsewhere() -> bool:
    """Whether `spread` would send its tasks to other processes."""
    return _jobs.get() > 1


def spread(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map(function, items)`, on the `workers`. Items are taken as they are needed."""
    if not elsewhere():
        return map(function, items)
    from joblib import Parallel, delayed

    # Dask's backend scatters an argument that is large, and scattered data dies with its worker.
    # A closure travels with its task, which the scheduler can then run again.
    tasks = (delayed(lambda item=item: function(item))() for item in items)
    return Parallel(_jobs.get(), return_as="generator", batch_size=1, max_nbytes=None)(tasks)


def together(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`spread` for tasks that release the GIL: without `workers`, they share this process's threads."""
    return list(spread(function, items)) if elsewhere() else in_parallel(function, items)


def progress(items: Iterable[Item], total: int, title: str) -> Iterator[Item]:
    """The items, with a bar on stderr if that is a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    # Results on the same terminal are printed above the bar. Others are left alone.
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        yield from bar.track(items, total, description=title)


def note(text: object) -> None:
    """One line on stderr."""
    print("msrf:", *str(text).split(), file=sys.stderr, flush=True)
