"""The arguments and results of an interpreted kernel: numbers, arrays, and tuples of these."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


def arrays_in(value: Any) -> list[np.ndarray]:
    """Each once, even if it is passed twice."""
    return list({id(leaf): leaf for leaf in _leaves(value) if isinstance(leaf, np.ndarray)}.values())


def overlap(arrays: list[np.ndarray]) -> bool:
    """Whether a write to one may change another."""
    pairs = itertools.combinations(arrays, 2)
    return any((a.flags.writeable or b.flags.writeable) and np.may_share_memory(a, b) for a, b in pairs)


def call_on_copies(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """`function(*arguments)`, which writes nothing if it raises. The arrays must not `overlap`.

    Only the elements that it changed are written back, as other threads may be writing the rest.
    """
    originals = [array for array in arrays_in(arguments) if array.flags.writeable]
    before = {id(array): array.copy() for array in originals}
    after = {key: array.copy() for key, array in before.items()}
    result = function(*_mapped(lambda leaf: after.get(id(leaf), leaf), arguments))
    for array in originals:
        bits = f"u{array.itemsize}"  # which tell -0.0 from 0.0, and a NaN not from itself
        is_changed = after[id(array)].view(bits) != before[id(array)].view(bits)
        np.copyto(array, after[id(array)], where=is_changed)
    return result


def with_python_numbers(result: Any) -> Any:
    """As compiled code returns it."""
    return _mapped(lambda leaf: leaf.item() if isinstance(leaf, np.generic) else leaf, result)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if not isinstance(value, tuple):
        return function(value)
    make = getattr(value, "_make", tuple)  # a NamedTuple has one
    return make(_mapped(function, item) for item in value)
