"""Times one solver on one problem, in a process of its own so that its peak memory is its own."""

import contextlib
import json
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

BP_ITERATIONS, DAMPING = 100, 0.5
CHAINS, BURN_IN = 2, 50
MEMORY = 12 * 10**9

Solve = Callable[[], Any]


def _repeat(solve: Solve, flatten: Callable[[Any], np.ndarray]) -> tuple[float, float, np.ndarray]:
    """The median of the warm calls, the first call, and the answer."""
    times: list[float] = []
    while (
        len(times) < 2 or (sum(times[1:]) < 1.5 and len(times) < 200) or (len(times) < 4 and times[-1] < 10)
    ):
        start = time.perf_counter()
        answer = solve()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]), times[0], flatten(answer)


def measure(build: Callable[..., list[Solve]], flatten: Callable[[Any], np.ndarray] = np.ravel) -> None:
    """Arguments: the JSON of `build`'s keywords, and a file for the results. The fastest `Solve` counts."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    start = time.perf_counter()
    solvers = build(**json.loads(sys.argv[1]))
    built, results = time.perf_counter() - start, []
    for solve in solvers:
        with contextlib.suppress(MemoryError):
            results.append(_repeat(solve, flatten))
    if not results:
        return  # with no file, which says that it ran out of memory
    warm, first, answer = min(results, key=lambda result: result[0])
    status = Path("/proc/self/status").read_text()  # unlike getrusage, it leaves out the parent's memory
    peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024
    np.savez(sys.argv[2], build=built, first=first, warm=warm, peak=peak, answer=answer)
