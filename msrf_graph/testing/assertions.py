"""How the checks compare numbers, call a plugin's code, and fail."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

ROUNDING = 1e-9
"""By which two right answers may differ, either in all or as a share of their size."""

# How far the mean of some draws may be from its expectation.
DEVIATIONS = 5  # a right sampler strays further in about one comparison in two million
STRAYS = 3  # draws that may fall where hardly any are expected


def require(condition: Any, message: str) -> None:
    """`assert`, which `python -O` cannot switch off."""
    if not condition:
        raise AssertionError(message)


def same(found: Any, expected: Any, tolerance: float = ROUNDING) -> bool:
    """Whether two arrays have one shape, and nearly the same entries. `inf` equals `inf`."""
    if np.shape(found) != np.shape(expected):
        return False
    return np.allclose(found, expected, rtol=ROUNDING, atol=tolerance)


def called(name: str, offer: Callable[..., Any], *arguments: Any) -> Any:
    """The offer's result. It must leave its arguments as they were."""
    given = [each if isinstance(each, np.random.Generator) else copy.deepcopy(each) for each in arguments]
    result = offer(*given)
    require(all(map(_unchanged, given, arguments)), f"{name} changes its argument")
    return result


def _unchanged(after: Any, before: Any) -> bool:
    if isinstance(before, tuple):
        return all(map(_unchanged, after, before))
    if isinstance(before, Mapping):
        return after.keys() == before.keys() and _unchanged(tuple(after.values()), tuple(before.values()))
    return after is before or np.array_equal(after, before)
