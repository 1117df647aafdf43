"""How messages move towards their new values, and how much that counts as a change."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import overload

from msrf_graph.kernels import inline, loop
from msrf_graph.kernels.compiling import INLINED

# The columns of a run's `limits` (R, 3), which has a row for each row of evidence.
UNIT, CEILING, NEGLIGIBLE = range(3)


class Step(NamedTuple):
    """In the messages' precision. The last three are costs, as the messages store them."""

    damping: float
    unit: float  # changes are measured in it
    ceiling: float  # no finite message passes it
    negligible: float  # a state whose belief is this far above the best has no say


@inline
def step_of(limits: np.ndarray, damping: float) -> Step:
    return Step(limits.dtype.type(damping), limits[UNIT], limits[CEILING], limits[NEGLIGIBLE])


@loop
def damp(size: int, step: Step, new: np.ndarray, excesses: np.ndarray, old: np.ndarray) -> int:
    """Move `old` towards `new`, and return the largest relative difference between them, `as_bits`.

    `excesses` say how far each state's belief is above its variable's best. A state that is negligible both
    before and after alters no probability, and so is no change.

    The loop has `&` for `and`, and no `min` of floats, so that it has no branch and vectorises.
    """
    zero = old.dtype.type(0)
    largest = as_bits(zero)
    for i in range(size):
        before = old[i]
        target = step.ceiling if (step.ceiling < new[i]) & (new[i] < np.inf) else new[i]
        change = abs(target - before) / (step.unit + (target if target < before else before))
        gain = before - target if target < before else zero
        is_negligible = excesses[i] - gain > step.negligible
        counts = (change > 0) & (not is_negligible)  # the change from inf to inf is NaN, which fails this
        largest = max(largest, as_bits(change if counts else zero))
        old[i] = target + step.damping * (before - target) if target + before < np.inf else target
    return largest


def as_bits(number: Any) -> Any:
    """The bits of a float that is not negative, as an integer.

    Their order is the same. A loop that seeks the largest integer vectorises, and one for floats does not.
    """
    return number.view(f"i{number.itemsize}")


@overload(as_bits, jit_options=INLINED)
def _as_bits(number: Any) -> Callable[[Any], Any]:
    real, whole = (np.float32, np.int32) if number == numba.float32 else (np.float64, np.int64)

    def compiled(number: Any) -> Any:
        return real(number).view(whole)

    return compiled
