"""Two ways in which a factor on a networkx edge would silently give the wrong model, and their checks.

Each edge comes as a `Kind`: its factor, the numbers of states of its two ends, and their names.
"""

from collections import defaultdict

import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.model.cliques import Kind
from msrf_graph.model.configurations import Shape
from msrf_graph.model.factor import Factor
from msrf_graph.model.graph import Scope

_ROUNDING = 1e-12  # by which cost(a, b) and cost(b, a) may differ, since a formula may round them differently


def check_symmetric(edges: list[Kind]) -> None:
    """networkx may report an undirected edge either way round, so its factor must not care."""
    by_shape: dict[Shape, dict[int, Kind]] = defaultdict(dict)  # the first edge of each factor object
    for edge in edges:
        by_shape[edge.shape].setdefault(id(edge.factor), edge)
    for (rows, columns), distinct in by_shape.items():
        kinds = list(distinct.values())
        tables = np.reshape([kind.tabulate() for kind in kinds], (-1, rows, columns))
        turned = tables  # with the two ends swapped: (kinds, columns, rows)
        if rows != columns:
            flat = [_table_or_nan(kind.factor, (columns, rows)) for kind in kinds]
            turned = np.reshape(flat, (-1, columns, rows))
        same = np.isclose(tables, turned.swapaxes(1, 2), rtol=_ROUNDING, atol=_ROUNDING).all(axis=(1, 2))
        if not same.all():
            raise ModelError(
                f"{kinds[same.argmin()]} is not symmetric, and an undirected edge has no first end; "
                "use mg.add_factor(graph, factor, [first, second]), or a DiGraph"
            )


def check_arcs(arcs: list[Kind]) -> None:
    """`to_directed` leaves a copy of each factor on both arcs, which would count it twice."""
    by_scope: dict[Scope, list[Kind]] = defaultdict(list)
    for arc in arcs:
        for other in by_scope.get(arc.scope[::-1], ()):
            if type(other.factor) is not type(arc.factor):
                continue
            if np.array_equal(arc.tabulate(), _table_or_nan(other.factor, arc.shape)):
                raise ModelError(
                    f"{other} is also on the opposite arc, as to_directed leaves it, and would count twice; "
                    "keep one arc, or use mg.add_factor for both"
                )
        by_scope[arc.scope].append(arc)


def _table_or_nan(factor: Factor, shape: Shape) -> np.ndarray:
    """The flat table. If the factor does not fit this shape it is all NaN, which equals no other table."""
    try:
        factor.check(shape)
        return factor.tabulate(shape)
    except (ModelError, IndexError):
        return np.full(shape[0] * shape[1], np.nan)
