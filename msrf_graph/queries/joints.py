"""`joint`: the distribution of several nodes together."""

import math
from collections.abc import Hashable, Iterable

import numpy as np

from msrf_graph.backends.auto import Auto
from msrf_graph.backends.junction_tree import JunctionTree
from msrf_graph.backends.junction_tree.holding import joint_by_holding
from msrf_graph.backends.shared.backend import Backend
from msrf_graph.errors import ModelError
from msrf_graph.model.compiler import Model, compile
from msrf_graph.model.field import Field
from msrf_graph.model.nodes import Node
from msrf_graph.queries import signatures
from msrf_graph.queries.answers import Joint
from msrf_graph.queries.examples import taking_examples
from msrf_graph.queries.pruning import needed_for
from msrf_graph.queries.row_by_row import each_row
from msrf_graph.queries.signatures import Rng, Rows
from msrf_graph.queries.solving import Solver
from msrf_graph.queries.sources import Blank, Tree, check_stack, first_source


@signatures.query
@taking_examples
def joint(
    model: Model,
    nodes: Iterable[Hashable],
    backend: str | Backend = "auto",
    *,
    evidence: Rows = None,
    costs: Rows = None,
    rng: Rng = None,
) -> Joint | list[Joint]:
    """The distribution of several nodes together, with an axis for each, in the order given.

    The junction tree finds it in one pass. Past that, and for a backend that samples, it is the frequencies
    in up to 20,000 draws. Any other backend gives the marginals of the node with the most states, once for
    each configuration of the other nodes.

    Examples
    --------
    >>> import math, networkx as nx, msrf_graph as mg
    >>> g = nx.path_graph("abc")
    >>> nx.set_node_attributes(g, 2, "states")
    >>> nx.set_edge_attributes(g, mg.Potts(math.log(3)), "factor")
    >>> joint(g, ["a", "c"]).round(4).tolist()
    [[0.3125, 0.1875], [0.1875, 0.3125]]
    """
    field = compile(model)
    chosen = [field.node(name) for name in nodes]
    if not chosen or len({node.first for node in chosen}) < len(chosen) or any(node.shape for node in chosen):
        raise ModelError("joint needs one or more different nodes, and no array node")
    shape = tuple(node.states for node in chosen)
    check_stack(shape, 1, "the joint of these nodes")
    solver = Solver(backend, "marginals", rng)

    def blank(given: Field, proved: bool) -> Joint:
        table = np.broadcast_to(np.nan, shape).view(Joint)
        return Blank(given, solver.impossible(proved)).recorded(table, [], [])

    return each_row(lambda given: _joint(given, chosen, solver), blank, field, evidence, costs)


def _joint(field: Field, chosen: list[Node], solver: Solver) -> Joint:
    table = _if_small(field, chosen, solver.backend)
    if table is not None:
        return table.view(Joint)._record(field, Tree.solution, "marginals")
    if getattr(solver.backend, "init", None) is None:  # a starting point may name any node
        field, _ = needed_for(field, [node.name for node in chosen])
    stacks = [np.array([[field.nodes[node.name].first for node in chosen]], np.int32)]
    source, tables = first_source(field, stacks, solver, of_factors=False)
    return source.recorded(tables[0][0].view(Joint), stacks, tables)


def _if_small(field: Field, chosen: list[Node], backend: Backend) -> np.ndarray | None:
    """The exact table by a quicker route, if the query is small and the backend uses the junction tree."""
    if not isinstance(backend, Auto | JunctionTree):
        return None
    max_work = backend.limits("marginals").work if isinstance(backend, Auto) else math.inf
    return joint_by_holding(field, chosen, backend.max_memory, max_work)
