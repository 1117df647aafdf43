"""Items grouped by a label, in linear time: a counting sort."""

from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import kernel
from msrf_graph.kernels.interpreting import interpretable


class Groups(NamedTuple):
    """The items with label g are members[starts[g]:starts[g + 1]], ascending."""

    starts: np.ndarray
    members: np.ndarray


@interpretable
@kernel
def group(labels: np.ndarray, count: int) -> Groups:
    """Positions in `labels`, by their label, which is below `count`. Kernels may call it too."""
    starts = np.zeros(count + 1, np.int64)
    for label in labels:
        starts[label + 1] += 1
    for label in range(count):
        starts[label + 1] += starts[label]
    free = starts.copy()
    members = np.empty(len(labels), np.int64)
    for item in range(len(labels)):
        members[free[labels[item]]] = item
        free[labels[item]] += 1
    return Groups(starts, members)


def grouped(labels: np.ndarray, count: int) -> list[np.ndarray]:
    """The same, as a list with an array for each label."""
    starts, members = group(labels, count)
    return np.split(members, starts[1:-1]) if count else []
