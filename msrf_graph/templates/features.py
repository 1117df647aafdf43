"""Features as *rows*, one for each variable or clique, in one of three forms.

dense        an array (n, F)
sparse       a scipy CSR array (n, F)
categories   whole numbers (n,): the one feature that is 1 in each row
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from msrf_graph import simd
from msrf_graph.errors import ModelError
from msrf_graph.kernels import in_parallel, loop
from msrf_graph.model.configurations import Shape

Rows: TypeAlias = Any  # scipy is imported only if the user has done so

WIDTH = simd.BYTES // 8  # float64 numbers in one of the processor's vectors
_COSTS_A_PART = 1 << 17  # a megabyte, which stays in one core's cache


def is_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr")


def read_rows(value: Any, width: int, dimensions: int, what: str) -> tuple[Rows, Shape | None]:
    """Check the features of an array node, `width` for each variable. Returns their rows, and its shape.

    A sparse matrix has a row a position, and so does not tell the shape of an image.
    """
    if is_sparse(value):
        rows = _sparse_rows(value, width, what)
        shape = rows.shape[:1] if dimensions == 1 else None
        return rows, shape
    array = _numbers(value, what)
    if array.ndim == dimensions and (array.dtype.kind in "iu" or not array.size):
        if array.size and not (array.min() >= 0 and array.max() < width):
            raise ModelError(f"{what} are categories, which must be from 0 to {width - 1}")
        return array.astype(np.intp, copy=False).ravel(), array.shape
    if array.ndim != dimensions + 1 or array.shape[-1] != width:
        needed = f"({'n, ' * dimensions}{width})" if dimensions else f"({width},)"
        raise ModelError(f"{what} have shape {array.shape}, and the weights need {needed}")
    _check_finite(array, what)
    return array.reshape(-1, width), array.shape[:-1]


def times(rows: Rows, weights: np.ndarray) -> np.ndarray:
    """The costs (n, *states), for weights (F, *states)."""
    if rows.ndim == 1:
        return weights.take(rows, axis=0, mode="clip")  # they are checked, and this mode is the quickest
    flat = weights.reshape(len(weights), -1)
    if not is_sparse(rows) or flat.shape[1] < WIDTH:
        return (rows @ flat).reshape(-1, *weights.shape[1:])
    costs = np.empty((rows.shape[0], *weights.shape[1:]))
    readable = np.ascontiguousarray(flat).view()
    readable.setflags(write=False)  # as a factor's weights are, so that the kernel is compiled once
    _sparse_times(rows.indptr, rows.indices, rows.data, readable, costs.reshape(-1, flat.shape[1]))
    return costs


@loop
def _sparse_times(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, weights: np.ndarray, costs: np.ndarray
) -> None:
    """As scipy's product, but with the sums in four vectors, of which the last ones may overlap."""
    states = weights.shape[1]
    for row in range(len(costs)):
        for first in range(0, states, 4 * WIDTH):
            at_a = min(first, states - WIDTH)
            at_b = min(first + WIDTH, states - WIDTH)
            at_c = min(first + 2 * WIDTH, states - WIDTH)
            at_d = min(first + 3 * WIDTH, states - WIDTH)
            a = b = c = d = simd.splat(costs, 0.0)
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                value = simd.splat(costs, values[entry])
                own = columns[entry] * states
                a = a + value * simd.load(weights, own + at_a)
                b = b + value * simd.load(weights, own + at_b)
                c = c + value * simd.load(weights, own + at_c)
                d = d + value * simd.load(weights, own + at_d)
            simd.store(costs, row * states + at_a, a)
            simd.store(costs, row * states + at_b, b)
            simd.store(costs, row * states + at_c, c)
            simd.store(costs, row * states + at_d, d)


def times_in_parts(rows: Rows, weights: np.ndarray) -> np.ndarray:
    """`times`, on all the cores if there are many rows."""
    size = _COSTS_A_PART // weights[0].size + 1
    if rows.shape[0] <= 2 * size or rows.ndim == 1:
        return times(rows, weights)
    costs = np.empty((rows.shape[0], *weights.shape[1:]))

    def fill(first: int) -> None:
        costs[first : first + size] = times(rows[first : first + size], weights)

    in_parallel(fill, range(0, len(costs), size))
    return costs


def transposed_times(rows: Rows, uses: np.ndarray, width: int) -> np.ndarray:
    """Each feature's sum (F, K) in each state, where `uses` (n, K) says how much each row is in it."""
    if rows.ndim > 1:
        return rows.T @ uses
    sums = np.zeros((width, uses.shape[1]))
    _add_by_category(rows, uses, sums)
    return sums


@loop
def _add_by_category(categories: np.ndarray, uses: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(categories)):
        for state in range(uses.shape[1]):
            sums[np.uint64(categories[row]), state] += uses[row, state]


def stacked(pieces: Sequence[Rows], width: int) -> Rows:
    """The rows of all the pieces, which may differ in form."""
    pieces = [piece for piece in pieces if piece.shape[0]] or [np.zeros(0, np.intp)]
    if len(pieces) == 1:
        return pieces[0]
    if len({piece.ndim for piece in pieces}) == 1 and not any(map(is_sparse, pieces)):
        return np.concatenate(pieces)
    from scipy import sparse

    return sparse.vstack([as_sparse(piece, width) for piece in pieces], format="csr")


def as_sparse(rows: Rows, width: int) -> Rows:
    from scipy import sparse

    if is_sparse(rows):
        return rows
    if rows.ndim == 2:
        return sparse.csr_array(rows, dtype=float)
    return sparse.csr_array((np.ones(len(rows)), rows, np.arange(len(rows) + 1)), shape=(len(rows), width))


def _sparse_rows(matrix: Any, width: int, what: str) -> Rows:
    from scipy import sparse

    if matrix.shape[-1] != width:
        raise ModelError(f"{what} have {matrix.shape[-1]:,} columns, and the weights need {width:,}")
    if matrix.ndim != 2:
        matrix = matrix.reshape(math.prod(matrix.shape[:-1]), width)
    rows = sparse.csr_array(matrix, dtype=float)
    if rows.nnz and not 0 <= rows.indices.min() <= rows.indices.max() < width:  # scipy does not look
        raise ModelError(f"{what} have a column index that is out of range")
    _check_finite(rows.data, what)
    return rows


def _numbers(value: Any, what: str) -> np.ndarray:
    if np.ma.is_masked(value):
        raise ModelError(f"{what} are masked in places; fill those in")
    try:
        array = np.asarray(value)
        return array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{what} must be numbers, in rows of equal length: {error}") from None


def _check_finite(array: np.ndarray, what: str) -> None:
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ModelError(f"{what} hold NaN or inf")
