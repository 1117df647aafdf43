"""One `Linear`, with the features X of all examples: its costs are X W, and its gradient is X' G.

G has a row for each row of X: how much more often each state is seen there than the model expects.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import linalg

from msrf_graph.errors import ModelError
from msrf_graph.factors import Linear
from msrf_graph.kernels import in_parallel
from msrf_graph.templates.features import Rows, as_sparse, is_sparse, times, times_in_parts

_ENTRIES_A_PART = 1 << 17  # of X, each of which takes a row of G
_MOST_WHITENED = 1024  # features. Their covariance is then small beside the features themselves
_ROWS_SAMPLED = 20_000  # are enough for a covariance that only has to be roughly right
_RIDGE = 1e-6  # of each feature's own curvature, which keeps collinear features apart


class Design:
    """X is the *design matrix*. `indices` are those of the Linear's parameters, as `Tying` gives them."""

    def __init__(self, linear: Linear, indices: np.ndarray, rows: Rows) -> None:
        self.weights = linear.weights.copy()
        """As they were last `set`."""
        width = len(self.weights)
        self._flat = self.weights.reshape(width, -1)
        self._rows = as_sparse(rows, width) if rows.ndim == 1 else rows
        if len(indices) != len(linear.parameters()):
            raise ModelError("Linear factors that share their weights need the same `learn`")
        free = indices >= 0
        self._indices = slice(int(indices[free][0]), int(indices[free][-1]) + 1) if free.any() else slice(0)
        self._entries: Any = slice(None)  # the places in the flat weights of those that are learned
        if linear.learn is not None:
            self._entries = np.flatnonzero(linear.learn)[free]
        elif not free.all():
            self._entries = np.flatnonzero(free)
        self._blocks = self._in_blocks() if is_sparse(self._rows) else []
        self._inverse: np.ndarray | None = None

    def set(self, parameters: np.ndarray) -> None:
        self.weights.ravel()[self._entries] = parameters[self._indices]

    def costs(self) -> np.ndarray:
        return times_in_parts(self._rows, self.weights)

    def add_gradient(self, surplus: np.ndarray, gradient: np.ndarray) -> None:
        """Add X' G to the gradient, where G is the `surplus` (n, *states)."""
        surplus = surplus.reshape(len(surplus), self._flat.shape[1])
        own = gradient[self._indices]
        if not len(own):
            return
        if not is_sparse(self._rows):
            size = _ENTRIES_A_PART // len(self._flat) + 1
            parts = [slice(first, first + size) for first in range(0, len(surplus), size)]
            products = in_parallel(lambda part: self._rows[part].T @ surplus[part], parts)
            own += sum(products, np.zeros_like(self._flat)).ravel()[self._entries]
            return

        def add(block: tuple[Any, slice, Any]) -> None:
            columns, places, entries = block
            own[places] += times(columns, surplus).ravel()[entries]

        in_parallel(add, self._blocks)

    def _in_blocks(self) -> list[tuple[Any, slice, Any]]:
        """Cut X' into runs of features, for threads.

        Each run has its rows of X', the place of its parameters, and which of its weights those are.
        """
        columns = self._rows.T.tocsr()
        states = self._flat.shape[1]
        load = columns.indptr + np.arange(len(columns.indptr))  # a feature takes a row of work by itself
        cuts = [0, *(np.flatnonzero(np.diff(load[:-1] // _ENTRIES_A_PART)) + 1), len(self._flat)]
        blocks = []
        for first, last in pairwise(cuts):
            places = slice(first * states, last * states)
            entries: Any = slice(None)
            if not isinstance(self._entries, slice):
                places = slice(*np.searchsorted(self._entries, [places.start, places.stop]))
                entries = self._entries[places] - first * states
            blocks.append((columns[first:last], places, entries))
        return blocks

    def guess_curvature(self, variance: float, l2: float, curvature: np.ndarray) -> None:
        """If each state's indicator had this variance, the curvature would be variance * X'X + l2.

        Its diagonal is written to `curvature`. With few features, `whiten` then knows the whole of it.
        """
        rows = self._rows
        if is_sparse(rows):
            squares = np.bincount(rows.indices, rows.data**2, len(self._flat))
        else:
            squares = np.einsum("nf,nf->f", rows, rows, dtype=float)
        if_unseen = np.where(squares == 0, 1.0, 0.0)  # such a feature has no slope, so any curvature will do
        diagonal = variance * squares + l2 + if_unseen
        each = np.broadcast_to(diagonal[:, None], self._flat.shape)
        curvature[self._indices] = each.ravel()[self._entries]
        if len(self._flat) <= _MOST_WHITENED and isinstance(self._entries, slice) and rows.shape[0]:
            sample = rows[:: rows.shape[0] // _ROWS_SAMPLED + 1].astype(float)
            products = sample.T @ sample
            products = products.toarray() if is_sparse(products) else products
            sizes = np.sqrt(np.maximum(np.diag(products), np.finfo(float).tiny))
            correlations = products / sizes / sizes[:, None]
            np.fill_diagonal(correlations, 1 + _RIDGE)
            whole = variance * correlations * np.sqrt(np.outer(squares, squares))
            whole += np.diag(l2 + if_unseen)
            scale = np.sqrt(np.diag(whole))
            self._inverse = linalg.pinvh(whole / scale / scale[:, None]) / scale / scale[:, None]

    def whiten(self, gradient: np.ndarray, product: np.ndarray) -> None:
        """Where the whole curvature is known, put its inverse times the gradient in `product`."""
        if self._inverse is not None:
            product[self._indices] = (
                self._inverse @ gradient[self._indices].reshape(self._flat.shape)
            ).ravel()
