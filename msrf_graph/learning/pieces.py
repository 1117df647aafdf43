"""Many components side by side as one field, a *piece*, on which the junction tree finds the expected counts.

Its variables are the hidden cells. Slices that are the same entries of one table share a table, and those on
one cell are unary costs. All is planned once, and a step of EM only gathers new costs.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree import chains, collect, distribute
from msrf_graph.backends.junction_tree.draft import Draft, Schedule
from msrf_graph.backends.junction_tree.messages import Messages
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.kernels import loop
from msrf_graph.learning.beliefs import Beliefs
from msrf_graph.learning.components import Components
from msrf_graph.learning.cutting import Slices
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.field import Field


class ImpossibleExample(ImpossibleEvidence):
    """It carries the example's number up to where the example's name is known."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


class _Steps(NamedTuple):
    """A field that is chains with one table, as that of a hidden Markov model is."""

    starts: np.ndarray
    table: slice  # of its costs


class Piece:
    """Before it is used, either `plan` must succeed, or `approximate` must be called."""

    places: np.ndarray
    """Where the entries of its tables are among the parameters."""

    def __init__(self, components: Components) -> None:
        slices = components.slices
        firsts = starts_of(slices.arities)[:-1]
        of_slices = np.arange(len(components.lengths)).repeat(components.lengths)
        component_of = of_slices.repeat(slices.arities)  # for each axis
        # `a << 32 | b` packs a pair into one integer, for `unique`. Each (component, cell) is a variable.
        _, axis_of, variables = np.unique(
            component_of << 32 | slices.cells, return_index=True, return_inverse=True
        )
        cardinalities = slices.sizes[axis_of]
        offsets = starts_of(cardinalities)
        self._weights = components.weights[component_of[axis_of]]  # these two for each variable
        self._examples = components.examples[component_of[axis_of]]

        # Each stride is more than the sum of the smaller ones, so their sum tells which axes are hidden.
        patterns = slices.entries.astype(np.int64) << 32 | np.add.reduceat(slices.strides, firsts)
        _, slice_of, kinds = np.unique(patterns, return_index=True, return_inverse=True)
        self.places, tables = _entries_of(slices, firsts, slice_of)

        single = slices.arities == 1
        alone = variables[firsts[single]]
        self._in_tables = tables[kinds[single]].astype(np.int32)  # these three for each slice on one cell
        self._in_unary = offsets[alone].astype(np.int32)
        self._states = cardinalities[alone]
        cliques = Cliques(
            cardinalities,
            offsets,
            starts_of(slices.arities[~single]),
            variables[~single.repeat(slices.arities)].astype(np.int32),
            kinds[~single].astype(np.int32),
            np.ones(np.count_nonzero(~single)),
            tables,
            np.zeros(len(self.places)),
        )
        self._field = Field({}, np.zeros(offsets[-1]), 0.0, cliques, ())
        self._method: Schedule | Beliefs | _Steps

    def plan(self, most_work: float, max_memory: float) -> bool:
        """Whether the junction tree can do it within these limits."""
        if steps := _as_chains(self._field.cliques):
            self._method = steps
            return True
        draft = Draft(self._field, np.ones(len(self._weights), bool), None, minimise=False)
        if draft.work > most_work:
            return False
        self._method = schedule = draft.finished(np.inf, 0)
        return bool(schedule.stages) and schedule.estimate.memory <= max_memory

    def approximate(self) -> None:
        self._method = Beliefs(self._field.cliques, self._weights)

    def expect(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """ln Z and the expected counts of the entries at `places`, as weighted sums over the components."""
        costs = parameters[self.places]
        unary = np.zeros(len(self._field.unary))
        _add_runs(costs, self._in_tables, unary, self._in_unary, self._states)
        field = Field({}, unary, 0.0, self._field.cliques._replace(costs=costs), ())
        if isinstance(self._method, Beliefs):
            log_z, marginals, counts = self._method.expectations(field)
        elif isinstance(self._method, _Steps):
            log_z, marginals, counts = self._along_chains(field, self._method)
        else:
            log_z, marginals, counts = self._by_junction_tree(field, self._method)
        _add_runs(marginals, self._in_unary, counts, self._in_tables, self._states)
        return log_z, counts

    def _along_chains(self, field: Field, steps: _Steps) -> tuple[float, np.ndarray, np.ndarray]:
        states = field.cardinalities[0]
        pair = field.cliques.costs[steps.table].reshape(1, states, states).mT
        firsts = steps.starts[:-1]
        weights = self._weights[firsts]
        unary = field.unary.reshape(-1, states)
        found = chains.smoothed(
            chains.Chains(unary.copy(), pair.copy(), steps.starts), pairs=True, weights=weights
        )
        if found.log_z.min() == -np.inf:
            raise ImpossibleExample(int(self._examples[firsts[found.log_z.argmin()]]))
        counts = np.zeros(len(self.places))
        counts[steps.table] = found.pairs.mT.ravel()  # type: ignore[union-attr]
        return float(weights @ found.log_z), found.marginals.ravel(), counts

    def _by_junction_tree(self, field: Field, schedule: Schedule) -> tuple[float, np.ndarray, np.ndarray]:
        tree = schedule.tree
        messages = Messages(field, schedule, minimise=False, entries=True)
        floors = messages.state.floors  # those of a component's buckets add up to its -ln Z
        try:
            collect(messages)
        except ImpossibleEvidence:
            raise ImpossibleExample(int(self._examples[tree.variables[floors.argmax()]])) from None
        weights = self._weights[tree.variables]
        roots = np.flatnonzero(np.diff(tree.starts) == 0)
        # A root's message scales all the counts of its component.
        messages.state.messages[tree.messages[roots]] += np.log(weights[roots])
        return -float(weights @ floors), distribute(messages), messages.state.entries[: len(self.places)]


def _as_chains(cliques: Cliques) -> _Steps | None:
    """None unless all cliques have one table, and each joins a different variable to the one before."""
    if not len(cliques.kinds) or (np.diff(cliques.starts) != 2).any():
        return None
    later, earlier = cliques.variables.reshape(-1, 2).T  # a slice has its child first
    if np.ptp(cliques.kinds) or np.ptp(cliques.cardinalities) or (later != earlier + 1).any():
        return None
    links = np.bincount(later, minlength=len(cliques.cardinalities) + 1)
    if links.max() > 1:
        return None
    first = cliques.tables[cliques.kinds[0]]
    return _Steps(np.flatnonzero(links == 0), slice(first, first + cliques.cardinalities[0] ** 2))


def _entries_of(slices: Slices, firsts: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of all entries of the chosen slices, end to end, and where each slice starts among them."""
    places = slices.entries[chosen].astype(np.int64)
    owners = np.arange(len(chosen))
    for axis in range(slices.arities[chosen].max()):
        at = firsts[chosen] + np.minimum(axis, slices.arities[chosen] - 1)
        sizes = np.where(axis < slices.arities[chosen], slices.sizes[at], 1)[owners]
        states = np.arange(sizes.sum()) - starts_of(sizes)[:-1].repeat(sizes)
        owners = owners.repeat(sizes)
        places = places.repeat(sizes) + states * slices.strides[at][owners]
    return places, starts_of(np.bincount(owners))[:-1]


@loop
def _add_runs(
    source: np.ndarray, froms: np.ndarray, target: np.ndarray, tos: np.ndarray, sizes: np.ndarray
) -> None:
    for run in range(len(sizes)):
        for at in range(sizes[run]):
            target[np.uint64(tos[run] + at)] += source[np.uint64(froms[run] + at)]
