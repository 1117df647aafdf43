"""A Bayesian network that knows its structure and its states, and is yet to be fitted."""

import os
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import networkx as nx
import numpy as np

from msrf_graph.errors import ModelError, TooLarge
from msrf_graph.factors.cpt import CPT
from msrf_graph.model.configurations import MAX_TABLE_ENTRIES, table_size
from msrf_graph.model.frames import Frame, is_frame
from msrf_graph.model.graph import FACTOR, add_factor
from msrf_graph.model.network import MAX_PARENTS
from msrf_graph.model.nodes import is_missing, read_node

_MOST_FRACTIONS = 20  # different values in a column of fractions. More are measurements, and not states


def network(
    structure: nx.DiGraph | Iterable[tuple[Hashable, Hashable]],
    frame: Frame | None = None,
    states: Mapping[Any, Any] | None = None,
) -> nx.Graph:
    """A Bayesian network with these arcs, in which every node has a uniform `CPT`, ready for `mg.fit`.

    A node's states are the first of: its entry in `states`, its attribute "states", and the values in its
    column. A categorical column keeps its categories and their order, and other values are sorted.
    A column that is no node of the structure is left out.

    Parameters
    ----------
    structure : a `DiGraph`, as pgmpy's `DAG` is, or a list of arcs (parent, child). A table's axes follow the
        order in which the node's arcs were added
    frame : a data frame with a column a node
    states : for some nodes, a list of labels or a count. A hidden node needs them

    Examples
    --------
    >>> import msrf_graph as mg
    >>> blank = network([("rain", "wet")], states={"rain": ["no", "yes"], "wet": 2})
    >>> mg.factors_of(blank)[1]
    (CPT([[0.5, 0.5], [0.5, 0.5]]), ('rain', 'wet'))
    """
    arcs = _directed(structure)
    if frame is not None and not is_frame(frame):
        raise ModelError(f"the frame must be a data frame, not {type(frame).__name__}; states go in states=")
    given = {} if states is None else states
    if not isinstance(given, Mapping):
        raise ModelError("`states` maps nodes to their labels, or to a count")
    for name in given:
        if name not in arcs:
            raise ModelError(f"`states` names {name!r}, which is not a node of the structure")

    graph = nx.Graph()
    counts = {}
    for name, attributes in arcs.nodes(data=True):
        own = given.get(name, attributes.get("states"))
        if own is None:
            own = _states_in(frame, name)
        graph.add_node(name, states=own)
        counts[name] = read_node(name, {"states": own}, 0, 0).states
    scopes = [[*arcs.predecessors(name), name] for name in arcs]
    shapes = [tuple(counts[name] for name in scope) for scope in scopes]
    _check_size(scopes, shapes)
    for scope, shape in zip(scopes, shapes):
        add_factor(graph, CPT(np.full(shape, 1 / shape[-1])), scope)
    return graph


def _directed(structure: Any) -> nx.DiGraph:
    if isinstance(structure, nx.Graph):
        if not structure.is_directed() or any(FACTOR in data for _, data in structure.nodes(data=True)):
            raise ModelError("the structure must be a DiGraph from parents to children, with no factor nodes")
        arcs = structure
    elif is_frame(structure) or isinstance(structure, str | os.PathLike):
        raise ModelError(
            "the structure is a DiGraph or a list of arcs (parent, child), and not a file or a frame; make "
            "one with nx.read_edgelist or nx.from_pandas_edgelist, and create_using=nx.DiGraph"
        )
    else:
        pairs = list(structure) if isinstance(structure, Iterable) else [structure]
        for pair in pairs:
            is_pair = isinstance(pair, tuple | list) and len(pair) == 2
            if not is_pair or not all(isinstance(end, Hashable) and end is not None for end in pair):
                raise ModelError(
                    f"the structure is a DiGraph or a list of arcs (parent, child), and has {pair!r}"
                )
        arcs = nx.DiGraph()
        arcs.add_edges_from(pairs)
    if not len(arcs):
        raise ModelError("the structure has no node")
    if not nx.is_directed_acyclic_graph(arcs):
        cycle = [arc[0] for arc in nx.find_cycle(arcs)]
        raise ModelError(f"the structure has a cycle: {' -> '.join(map(repr, [*cycle, cycle[0]]))}")
    return arcs


def _states_in(frame: Any, name: Hashable) -> list[Hashable]:
    places = [] if frame is None else [at for at, column in enumerate(frame.columns) if column == name]
    if not places:
        raise ModelError(
            f"node {name!r} has no column; if it is hidden, give its states, as in states={{{name!r}: 2}}"
        )
    if len(places) > 1:
        raise ModelError(f"two columns are named {name!r}; keep one")
    column = frame.iloc[:, places[0]]
    is_categorical = column.dtype == "category"
    try:
        values = (column.array.categories if is_categorical else column.unique()).tolist()
    except TypeError:
        raise ModelError(f"column {name!r} holds lists or arrays, which are not states") from None
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    values = [value for value in values if not is_missing(value) and value != ""]
    if not values:
        raise ModelError(
            f"column {name!r} has no value; give the node's states, as in states={{{name!r}: 2}}"
        )
    fractions = [value for value in values if isinstance(value, float) and not value.is_integer()]
    if not fractions:
        values = [int(value) if isinstance(value, float) else value for value in values]
    if is_categorical:
        return values
    if len(fractions) > _MOST_FRACTIONS:
        raise ModelError(
            f"column {name!r} has {len(values):,} different numbers, such as {fractions[0]}, and a node has "
            "a few states; cut it into bins, as pd.qcut does, or make it categorical"
        )
    if all(isinstance(value, bool) for value in values):
        return [False, True]
    with suppress(TypeError):  # values of several types stay as they come
        return sorted(values)
    return values


def _check_size(scopes: list[list[Hashable]], shapes: list[tuple[int, ...]]) -> None:
    sizes = list(map(table_size, shapes))
    if sum(sizes) > MAX_TABLE_ENTRIES:
        largest = sizes.index(max(sizes))
        raise TooLarge(
            f"the tables would have more than {MAX_TABLE_ENTRIES:,} entries; the largest is that of node "
            f"{scopes[largest][-1]!r}, with the shape {shapes[largest]}"
        )
    for scope in scopes:
        if len(scope) > MAX_PARENTS + 1:
            raise TooLarge(
                f"node {scope[-1]!r} has {len(scope) - 1} parents, and a table takes {MAX_PARENTS}"
            )
