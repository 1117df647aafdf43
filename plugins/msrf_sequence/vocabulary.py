"""Steps that are dicts of named features, as a sparse matrix with a row a step.

    {"word": "the"}         a string is a category: the feature ("word", "the") is 1
    {"length": 3}           a number or a boolean is the value of the feature "length"
    {"tags": ["a", "b"]}    each string is a category
    {"next": {"word": "x"}} the names are joined, as "next:word"
    ["bias", "word=the"]    a list of strings in place of the dict: each of those features is 1

A corpus has millions of entries, so every loop over them is one of Python's built-in iterators.
"""

import numbers
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, compress, repeat
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import msrf_graph as mg
from msrf_graph.kernels import in_parallel
from msrf_sequence.lexicon import UNSEEN, Lexicon, Strings

_STEPS_AT_ONCE = 1024  # whose dicts then stay in the cache, for the several passes over them


class _Entries(NamedTuple):
    """The entries of some steps' dicts, end to end."""

    names: Strings
    is_category: np.ndarray
    categories: Strings  # one for each entry that `is_category`
    values: np.ndarray
    counts: list[int]  # the number of entries in each step


def matrix_of(steps: Sequence[Any], lexicon: Lexicon, grow: bool) -> Any:
    """A feature that the lexicon lacks gets a new column if it may `grow`, and is otherwise left out."""

    def encoded(first: int) -> tuple[np.ndarray, np.ndarray, list[int]]:
        names, is_category, categories, values, counts = _entries(steps[first : first + _STEPS_AT_ONCE])
        if not np.isfinite(values).all():
            raise mg.ModelError("a feature's value is NaN or inf; leave a missing feature out of its dict")
        columns = lexicon.numbers(names, is_category, categories, grow)
        values[columns == UNSEEN] = 0
        return np.maximum(columns, 0), values, counts

    firsts = range(0, len(steps), _STEPS_AT_ONCE)
    pieces = [(np.zeros(0, np.int32), np.zeros(0), [0])]  # its count of 0 is where the first row starts
    if grow:  # new features are numbered as they come, so the steps must come in order
        pieces += map(encoded, firsts)
    else:
        pieces += in_parallel(encoded, firsts)
    columns, values, counts = (np.concatenate(own) for own in zip(*pieces))
    starts = counts.cumsum(dtype=np.int32 if len(columns) < 2**31 else np.int64)  # scipy would widen both
    matrix = sparse.csr_array((values, columns, starts), shape=(len(steps), max(len(lexicon), 1)))
    matrix.eliminate_zeros()
    return matrix


def _entries(steps: Sequence[Any]) -> _Entries:
    with suppress(TypeError):  # the quick ways take only strings as names, and strings or numbers as values
        names = list(chain.from_iterable(steps))
        if set(map(type, steps)) <= {list, tuple}:
            return _parsed(names, [1.0] * len(names), list(map(len, steps)))
        return _parsed(names, list(chain.from_iterable(map(dict.values, steps))), list(map(len, steps)))
    each = [
        list(_flattened(step) if isinstance(step, Mapping) else zip(_strings(step, "a step"), repeat(1.0)))
        for step in steps
    ]
    pairs = list(chain.from_iterable(each))
    return _parsed([str(name) for name, _ in pairs], [value for _, value in pairs], list(map(len, each)))


def _parsed(names: list[str], values: list[Any], counts: list[int]) -> _Entries:
    """The values may be all numbers, all strings, or mixed. They are tried in that order, for speed."""
    with suppress(TypeError):
        amounts = np.asarray(array("d", values))
        return _Entries(Strings.of(names), np.zeros(len(names), bool), Strings.of([]), amounts, counts)
    with suppress(TypeError):
        categories = Strings.of(values)
        return _Entries(Strings.of(names), np.ones(len(names), bool), categories, np.ones(len(names)), counts)
    flags = bytearray(map(isinstance, values, repeat(str)))
    is_category = np.frombuffer(flags, bool)
    amounts = np.ones(len(names))
    others = np.flatnonzero(~is_category)
    amounts[others] = array("d", map(values.__getitem__, others.tolist()))
    return _Entries(
        Strings.of(names), is_category, Strings.of(list(compress(values, flags))), amounts, counts
    )


def _flattened(step: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
    for name, value in step.items():
        if isinstance(value, str | numbers.Real | np.bool_):
            yield name, value
        elif isinstance(value, Mapping):
            yield from ((f"{name}:{inner}", own) for inner, own in _flattened(value))
        elif value is not None:
            yield from ((name, category) for category in _strings(value, f"the feature {name!r}"))


def _strings(value: Any, what: str) -> Iterable[str]:
    is_collection = isinstance(value, list | tuple | set | frozenset)
    if not is_collection or not all(isinstance(member, str) for member in value):
        raise mg.ModelError(
            f"{what} is {value!r:.60}; a step is a dict whose values are numbers, strings or lists of strings"
        )
    return sorted(value)
