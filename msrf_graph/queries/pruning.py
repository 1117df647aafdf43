"""`marginals(nodes=)`: the marginals of a few nodes, from the part of the model that they depend on.

Barren variables go first (`model.pruning`), and Z is kept. If what is left is still costly, the parts that
the evidence cuts off from those nodes go too. They only scale Z, which is then not known.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from msrf_graph.backends.junction_tree.graph import components
from msrf_graph.backends.junction_tree.tree import estimate
from msrf_graph.backends.shared.backend import Backend, Solution
from msrf_graph.backends.shared.feasibility import allowed_states
from msrf_graph.errors import ModelError, NoSolutionFound
from msrf_graph.model.compiler import Model, compile
from msrf_graph.model.conditionals import scopes_of
from msrf_graph.model.field import Field
from msrf_graph.model.frames import is_frame, is_series, match_columns
from msrf_graph.model.nodes import Node
from msrf_graph.model.pruning import Pruned, part_of, pruned
from msrf_graph.queries.answers import Marginals
from msrf_graph.queries.signatures import Rng, Rows
from msrf_graph.queries.solving import Solver, ask, mapping_of

_QUICK_WORK = 1e7  # table entries, which take less time than it is worth giving up ln Z for
_SEARCH_EFFORT = 1e7  # steps, to show that what is cut off does not make the evidence impossible


def marginals_of(
    names: Iterable[Hashable], model: Model, backend: str | Backend, evidence: Rows, costs: Rows, rng: Rng
) -> Marginals | list[Marginals]:
    field = compile(model)
    names = list_of_nodes(field, names)
    if getattr(backend, "init", None) is not None:  # a starting point may name any node
        solver = Solver(backend, "marginals", rng)
    else:
        solver = PruningSolver(backend, rng, names)
        evidence, observed = _named_in(field, evidence)
        costs, costed = _named_in(field, costs)
        field = pruned(field, variables_of(field, names), variables_of(field, observed | costed)).field

    def answer(given: Field, solution: Solution) -> Marginals:
        marginals = Marginals(solution.field if isinstance(solution, PrunedSolution) else given, solution)
        marginals._nodes = {name: marginals._nodes[name] for name in names}
        return marginals

    return ask(solver, answer, field, evidence, costs)


def list_of_nodes(field: Field, names: Iterable[Hashable]) -> list[Hashable]:
    """The names, each once. Raises for one that is no node."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise ModelError(f"nodes must be a list, such as [{names!r}]")
    return list(dict.fromkeys(field.node(name).name for name in names))


def variables_of(field: Field, names: Iterable[Hashable]) -> np.ndarray:
    """All the variables of these nodes: those of plain nodes first, and then those of array nodes."""
    nodes: list[Node] = [field.nodes[name] for name in names]
    plain = np.array([node.first for node in nodes if not node.shape], np.int32)
    return np.concatenate([plain, *(node.variables.ravel() for node in nodes if node.shape)])


def _named_in(field: Field, rows: Any) -> tuple[Any, set[Hashable]]:
    """The rows, in a form that can be read again, and the nodes that they name. `ask` checks them later."""
    if is_frame(rows):
        columns = match_columns(field.nodes, rows.columns)
        return rows.iloc[:, list(columns)], {node.name for node in columns.values()}
    if is_series(rows):
        rows = mapping_of(field, rows)
    if isinstance(rows, Mapping):  # as draws are
        return rows, field.nodes.keys() & rows.keys()
    if not isinstance(rows, Iterable):
        return rows, set()
    rows = list(rows)
    return rows, field.nodes.keys() & set().union(*(row for row in rows if isinstance(row, Mapping)))


@attrs.frozen(eq=False)
class PrunedSolution(Solution):
    """A solution that is laid out for a part of the field that was asked about."""

    field: Field = attrs.field(kw_only=True)


class PruningSolver(Solver):
    """Where rows are solved one by one, each needs only the part that matters under its own evidence."""

    def __init__(self, backend: str | Backend, rng: Rng, names: list[Hashable]) -> None:
        super().__init__(backend, "marginals", rng)
        self._names = names

    def solve(self, field: Field) -> Solution:
        part, has_log_z = needed_for(field, self._names)
        solution = super().solve(part)
        if not has_log_z:
            solution = attrs.evolve(
                solution, log_z=None, log_z_error=None, lower_bound=None, upper_bound=None
            )
        return PrunedSolution(**attrs.asdict(solution, recurse=False), field=part)


def needed_for(field: Field, names: list[Hashable]) -> tuple[Field, bool]:
    """The part of a field with evidence that gives these nodes' joint, and whether it has the same Z."""
    field = pruned(field, variables_of(field, names)).field
    near_variables, far_cliques = _cut_by_evidence(field, variables_of(field, names))
    if not far_cliques.any() or estimate(field, give_up=_QUICK_WORK).complete:
        return field, True
    rest = _with_cliques(field, far_cliques, ~near_variables).field
    try:  # what is cut off must allow something, or the evidence would be impossible
        allowed_states(rest, rest.unary, _SEARCH_EFFORT)
    except NoSolutionFound:
        return field, True
    return _with_cliques(field, ~far_cliques, near_variables).field, False


def _cut_by_evidence(field: Field, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two masks: the variables (V,) that are near the `wanted`, and the cliques that hold none of those.

    A variable is near if a path of cliques and unobserved variables leads to it from a wanted one.
    """
    scopes = scopes_of(field)
    count = len(field.cardinalities)
    cliques = len(scopes.starts) - 1
    is_free = field.allowed() > 1
    is_free[field.declared :] = True  # a derived variable stays with its definition
    # The components of the factor graph, whose vertices are the variables and then the cliques.
    joins = is_free[scopes.variables]
    clique_at = np.arange(count, count + cliques).repeat(np.diff(scopes.starts))
    component = components(count + cliques, scopes.variables[joins].astype(np.int64), clique_at[joins])
    is_near = np.isin(component, component[wanted])
    return is_near[:count], ~is_near[count:]


def _with_cliques(field: Field, cliques: np.ndarray, variables: np.ndarray) -> Pruned:
    """The part with these cliques and variables, and the observed ones on its border."""
    scopes = scopes_of(field)
    kept = variables.copy()
    kept[scopes.variables[cliques.repeat(np.diff(scopes.starts))]] = True
    return part_of(field, kept, cliques)
