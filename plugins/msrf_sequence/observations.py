"""A hidden Markov model's sequences, end to end: as symbols, or as vectors."""

from array import array
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, compress, repeat
from typing import Any

import numpy as np

import msrf_graph as mg
from msrf_sequence.estimator import in_order, read_sequences

_MOST_IN_A_TABLE = 1 << 22  # whole numbers from 0 up to this are looked up in an array, and not in a dict


def read(X: Any) -> tuple[Any, np.ndarray]:
    """The steps of all sequences, and their lengths."""
    if isinstance(X, np.ndarray) and X.ndim == 2 and (X.dtype.kind == "f" or X.shape[1] == 1):
        raise mg.ModelError(
            "X is a list of sequences. If this array is one sequence, pass [X]; if each row is one, list(X)"
        )
    sequences, lengths = read_sequences(X, "X")
    return _joined(sequences, lengths), lengths


def _joined(sequences: list[Any], lengths: np.ndarray) -> Sequence[Any] | np.ndarray:
    """An array if they are all arrays of numbers, and else a list. A column of symbols is made flat."""
    sequences = list(compress(sequences, lengths))
    if any(hasattr(kind, "to_numpy") for kind in set(map(type, sequences))):
        sequences = [own.to_numpy() if hasattr(own, "to_numpy") else own for own in sequences]
    if set(map(type, sequences)) != {np.ndarray}:
        return list(chain.from_iterable(sequences))
    try:
        steps = sequences[0] if len(sequences) == 1 else np.concatenate(sequences)
    except ValueError as error:
        raise mg.ModelError(f"every step needs the same shape: {error}") from None
    if steps.shape[1:] == (1,) and steps.dtype.kind != "f":
        steps = steps[:, 0]
    return steps if steps.dtype.kind in "iuf" else steps.tolist()


def are_vectors(steps: Any) -> bool:
    """Whether some step is a real number, or a row of several numbers."""
    if isinstance(steps, np.ndarray):
        return steps.ndim > 1 or steps.dtype.kind == "f"
    kinds = set(map(type, steps))
    if any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
        row = np.asarray(next(step for step in steps if isinstance(step, list | tuple | np.ndarray)))
        return row.dtype.kind == "f" or (row.dtype.kind in "iu" and row.size > 1)
    if not any(issubclass(kind, float | np.floating) for kind in kinds):
        return False
    return any(isinstance(step, float | np.floating) and not mg.is_missing(step) for step in steps)


def as_vectors(steps: Any, size: int | None = None) -> np.ndarray:
    """The steps as an array (N, D), where D must be `size` if that is given. A missing step is all NaN."""
    try:
        vectors = _as_floats(steps)
    except (TypeError, ValueError) as error:
        raise mg.ModelError(
            f"each step must be a number, or a row of numbers as long as the others: {error}"
        ) from None
    if not len(vectors):
        return np.zeros((0, size or 1))
    if vectors.ndim == 1:
        vectors = vectors[:, None]
    if vectors.ndim != 2 or not vectors.shape[1] or (size and vectors.shape[1] != size):
        raise mg.ModelError(f"each step has shape {vectors.shape[1:]}, and needs ({size or 'D'},)")
    if not np.isfinite(vectors).all():
        missing = np.isnan(vectors)
        if np.isinf(vectors).any() or (missing.any(axis=1) != missing.all(axis=1)).any():
            raise mg.ModelError("a step is finite numbers or, if it was not observed, nothing but NaN")
    return vectors


def _as_floats(steps: Any) -> np.ndarray:
    """Lists of plain numbers are read several times faster by `array` than by numpy."""
    if isinstance(steps, list) and steps:
        with suppress(TypeError):
            if type(steps[0]) is not list:
                return np.asarray(array("d", steps))
            if len(set(map(len, steps))) == 1:
                return np.asarray(array("d", list(chain.from_iterable(steps)))).reshape(len(steps), -1)
    return np.asarray(steps, float)


def symbols_in(steps: Any) -> list[Any]:
    steps = _hashable(steps)
    if _is_small_numbers(steps):
        return np.flatnonzero(np.bincount(steps)).tolist()
    return in_order(symbol for symbol in dict.fromkeys(steps) if not mg.is_missing(symbol))


def as_categories(steps: Any, symbols: list[Any]) -> np.ndarray:
    """Each step's place among the symbols, or one past the last if it is missing or unknown."""
    steps = _hashable(steps)
    if _is_small_numbers(steps) and set(map(type, symbols)) == {int}:
        largest = int(steps.max())
        if largest < len(symbols) and symbols[: largest + 1] == list(range(largest + 1)):
            return steps
        table = np.full(largest + 1, len(symbols))
        known = [(symbol, place) for place, symbol in enumerate(symbols) if 0 <= symbol <= largest]
        table[[symbol for symbol, _ in known]] = [place for _, place in known]
        return table[steps]
    place_of = {symbol: place for place, symbol in enumerate(symbols)}
    return np.fromiter(map(place_of.get, steps, repeat(len(symbols))), np.intp, len(steps))


def _hashable(steps: Any) -> Any:
    """The steps with no rows among them, and as an array if they are whole numbers from 0."""
    if isinstance(steps, np.ndarray) and steps.ndim == 1:
        return steps
    if isinstance(steps, np.ndarray):
        return _without_rows(steps.tolist())
    if steps and type(steps[0]) is int:
        with suppress(TypeError, OverflowError):
            return np.asarray(array("I", steps))
    return _without_rows(steps)


def _without_rows(steps: list[Any]) -> list[Any]:
    """A row of one symbol, as hmmlearn has them, is that symbol."""
    if not {list, np.ndarray} & set(map(type, steps)):
        return steps
    if any(np.size(step) != 1 for step in steps):
        raise mg.ModelError("a step is one symbol, and some of these are rows of several")
    return [np.ravel(step).tolist()[0] for step in steps]


def _is_small_numbers(steps: Any) -> bool:
    if not isinstance(steps, np.ndarray) or steps.dtype.kind not in "iu" or not len(steps):
        return False
    return bool(steps.min() >= 0 and steps.max() < _MOST_IN_A_TABLE)
