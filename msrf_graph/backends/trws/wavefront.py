"""Runs tasks on threads, each as soon as those that it waits for are done."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from msrf_graph.kernels import checkpoint, in_parallel

Result = TypeVar("Result")

_WAKE_EVERY = 0.05  # seconds, for a waiting thread to see Ctrl-C


def in_wavefront(task: Callable[[int], Result], followers: Sequence[Sequence[int]]) -> list[Result]:
    """`task(i)` for each i, on threads. `followers[i]` are the later ones that must wait for it."""
    if len(followers) == 1:
        return [task(0)]
    results: list[Any] = [None] * len(followers)
    awaited = Counter(itertools.chain.from_iterable(followers))  # how many each is still waiting for
    counting = threading.Lock()
    ready: SimpleQueue[int] = SimpleQueue()
    for part in range(len(followers)):
        if part not in awaited:
            ready.put(part)

    def take_one(_: int) -> None:
        part = _next(ready)
        results[part] = task(part)
        with counting:
            for follower in followers[part]:
                awaited[follower] -= 1
                if not awaited[follower]:
                    ready.put(follower)

    in_parallel(take_one, range(len(followers)))
    return results


def _next(ready: SimpleQueue[int]) -> int:
    while True:
        try:
            return ready.get(timeout=_WAKE_EVERY)
        except Empty:
            checkpoint()
