"""Finds the pair tables, such as Potts's and the truncated ones, whose messages are linear in the labels."""

import numpy as np


def radius(table: np.ndarray) -> int:
    """The least r for which a square table has its largest, finite cost wherever |a - b| >= r. Else 0."""
    if (
        table.ndim != 2
        or len(table) != table.shape[1]
        or (top := table[0, -1]) == np.inf
        or top < table.max()
    ):
        return 0
    rows, columns = np.nonzero(table != top)
    reach = int(np.abs(rows - columns).max(initial=0)) + 1
    return reach if reach < len(table) else 0
