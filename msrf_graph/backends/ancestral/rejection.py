"""Exact draws given evidence, at any tree-width: a draw is kept with a chance that follows its weight."""

import math

import numpy as np

from msrf_graph.backends.ancestral.forward import Forward
from msrf_graph.errors import TooLarge
from msrf_graph.kernels import in_parallel
from msrf_graph.model.field import Field

_FIRST_ROUND = 2e7  # nanoseconds of work. Each round has twice as much as the last,
_LARGEST_ROUND = 1e9  # up to this


def by_rejection(field: Field, n: int, max_work: float, rng: np.random.Generator) -> np.ndarray:
    """Draws (n, declared variables). Raises `TooLarge` as soon as it sees that they would take too long."""
    forward = Forward(field)
    ceiling = forward.log_ceilings().sum()

    def attempt(task: tuple[slice, int]) -> tuple[np.ndarray, float]:
        """The draws that are kept, and how many were expected to be."""
        _, position = task
        states, log_weights = forward.block(np.empty((forward.lanes, 0), np.int32), position)
        chances = np.exp(log_weights - ceiling)
        is_kept = np.random.default_rng(position).random(forward.lanes) < chances
        return states[: field.declared, is_kept].T, float(chances.sum())

    kept: list[np.ndarray] = []
    expected = 0.0
    work = 0.0
    while sum(map(len, kept)) < n:
        if work and n * work > max_work * expected:  # at the rate so far, n would take over `max_work`
            raise TooLarge(
                "the ancestors of the evidence are too wide for exact inference, and only "
                f"{expected * forward.work / work:.2g} of their draws would agree with it"
            )
        round_work = np.clip(work, _FIRST_ROUND, _LARGEST_ROUND)
        tasks = forward.tasks(math.ceil(round_work / forward.work), rng)
        for draws, count in in_parallel(attempt, tasks):
            kept.append(draws)
            expected += count
        work += len(tasks) * forward.lanes * forward.work
    return np.concatenate(kept)[:n]
