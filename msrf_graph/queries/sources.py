"""Where the joint marginals of groups of variables come from, for `joint` and `factor_marginals`.

    Tree         one pass of the junction tree
    Listing      all allowed configurations, where hard constraints leave few
    ChainRule    p(a, b) = p(a) p(b | a), from a backend's marginals under more evidence
    Frequencies  how often each entry occurs in a backend's draws
    Beliefs      the tables that best fit a backend's approximate marginals, as loopy BP's do

Groups come in stacks (n, arity), as `junction_tree.scopes` says, and give tables (n, *numbers of states).
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import attrs
import numpy as np

from msrf_graph.backends.auto import Auto
from msrf_graph.backends.auto.budget import REFUSALS
from msrf_graph.backends.auto.constraint_search import ConstraintSearch
from msrf_graph.backends.junction_tree import JunctionTree
from msrf_graph.backends.junction_tree.scopes import Stacks, marginals_of_stacks, shape_of
from msrf_graph.backends.junction_tree.tree import within_reach
from msrf_graph.backends.shared.backend import Solution
from msrf_graph.backends.shared.feasibility import has_constraints
from msrf_graph.errors import ImpossibleEvidence, TooLarge
from msrf_graph.model.configurations import MAX_TABLE_ENTRIES, Shape
from msrf_graph.model.field import Field
from msrf_graph.queries.accuracy import EXACT, MEASURING_SEED, Accuracy
from msrf_graph.queries.beliefs import beliefs_of
from msrf_graph.queries.provenance import Provenance
from msrf_graph.queries.solving import Solver, warn_unless_converged

MAX_QUERIES = 1 << 16
"""The most that the chain rule may ask of a backend."""
MAX_AXES = 63
"""Of one table. With the axis of a stack's rows, they are all that numpy allows."""

_QUERY_WORK = 1e6  # the Python around a query with new evidence
_MOST_DRAWS = 20_000  # they put a probability within about 0.003
_FEW_DRAWS = 512  # which put it within 0.02. With fewer, beliefs are likely to be better
_DRAWN_STATES = 1 << 26  # draws times variables: 256 MB, and some seconds
_STATES_A_SECOND = 5e6  # that a sampler is sure to draw
_CHUNK = 1 << 20  # states that are counted at once
_WITNESS = Auto(max_work=4e9, solvers=False)  # exact only where that takes no longer than drawing
_SEEN_ONCE = 1.5  # an entry's count is below this if it was drawn at most once, however its share was rounded

Tables = list[np.ndarray]
AnyAnswer = TypeVar("AnyAnswer", bound=Provenance)


def check_stack(shape: Shape, count: int, owner: str) -> None:
    """Raise `TooLarge` if so many tables of this shape cannot be returned."""
    if len(shape) > MAX_AXES or count * math.prod(shape) > MAX_TABLE_ENTRIES:
        raise TooLarge(
            f"{owner} is too large for a table, which may have {MAX_TABLE_ENTRIES:,} entries and {MAX_AXES} "
            "axes; draws from mg.sample show how its variables go together"
        )


class Source:
    """Gives the tables of any stacks. `solution` says how, as of the last that it gave."""

    field: Field
    solution: Solution

    def tables(self, stacks: Stacks) -> Tables:
        raise NotImplementedError

    def accuracy(self, stacks: Stacks, tables: Tables) -> Accuracy:
        """Their error is the total variation distance of a table from the truth, on average."""
        if self.solution.exact:
            return EXACT
        return _Measured(lambda: _error_beside_witness(self.field, stacks, tables))

    def recorded(self, answer: AnyAnswer, stacks: Stacks, tables: Tables) -> AnyAnswer:
        """The answer that holds these tables, with how they were reached."""
        answer._record(self.field, self.solution, "marginals")
        answer._accuracy = self.accuracy(stacks, tables)
        warn_unless_converged(answer, self.solution)
        return answer


class Blank(Source):
    """For an impossible row among many."""

    def __init__(self, field: Field, solution: Solution) -> None:
        self.field = field
        self.solution = solution

    def tables(self, stacks: Stacks) -> Tables:
        return [np.broadcast_to(np.nan, (len(stack), *shape_of(self.field, stack))) for stack in stacks]

    def accuracy(self, stacks: Stacks, tables: Tables) -> Accuracy:
        return EXACT if self.solution.exact else Accuracy(None, self.solution, "marginals")


def first_source(field: Field, stacks: Stacks, solver: Solver, of_factors: bool) -> tuple[Source, Tables]:
    """The best source that does not refuse these stacks, and their tables.

    `of_factors` says that the stacks are the scopes of factors. Only those have beliefs.
    """
    field.check_unchanged()
    refusal = None
    for make in _candidates(field, solver, of_factors):
        try:
            source = make()
            return source, source.tables(stacks)
        except REFUSALS as error:
            refusal = error
    assert refusal is not None
    raise refusal


def _candidates(field: Field, solver: Solver, of_factors: bool) -> Iterator[Callable[[], Source]]:
    """The sources that suit the backend, best first. Each is made only if the one before it refuses."""
    backend = solver.backend
    if isinstance(backend, JunctionTree):
        yield lambda: Tree(field, backend, math.inf)
        yield lambda: ChainRule(field, solver, solver.solve(field))
    elif isinstance(backend, Auto):
        limits = backend.limits("marginals")
        tree = JunctionTree(limits.memory)
        yield lambda: Tree(field, tree, limits.work)
        # Joining each group into one clique may be all that made the tree too wide.
        yield lambda: ChainRule.within(field, tree, limits.work)
        if has_constraints(field):
            yield lambda: Listing(field, limits.work)
        count = _draw_count(field, backend.seconds)
        if count >= _FEW_DRAWS or not of_factors:
            yield lambda: Frequencies(field, Solver(backend, "sample", solver.rng, count))
        if of_factors:
            yield lambda: Beliefs(field, solver.solve(field))
    else:
        first = solver.solve(field)
        if not first.exact and backend.answers("sample"):
            yield lambda: Frequencies(field, Solver(backend, "sample", solver.rng, _draw_count(field, None)))
        if not first.exact and of_factors:
            yield lambda: Beliefs(field, first)
        else:
            yield lambda: ChainRule(field, solver, first)


class Tree(Source):
    solution = Solution(exact=True, backend=JunctionTree.name)

    def __init__(self, field: Field, tree: JunctionTree, max_work: float) -> None:
        self.field = field
        self._tree = tree
        self._max_work = max_work

    def tables(self, stacks: Stacks) -> Tables:
        return marginals_of_stacks(self._tree, self.field, stacks, self._max_work)


class Listing(Source):
    solution = Solution(exact=True, backend=ConstraintSearch.name)

    def __init__(self, field: Field, effort: float) -> None:
        self.field = field
        self._configurations, energies = ConstraintSearch(effort).listed(field)
        self._weights = np.exp(energies.min() - energies)

    def tables(self, stacks: Stacks) -> Tables:
        return [_frequencies(self.field, stack, self._configurations, self._weights) for stack in stacks]


class ChainRule(Source):
    """A group takes a query for each configuration of all its variables but the one with the most states.

    `first` is the backend's solution with no more evidence.
    """

    def __init__(
        self, field: Field, solver: Solver, first: Solution, most_queries: float = MAX_QUERIES
    ) -> None:
        self.field = field
        self.solution = first
        self._solver = solver
        self._marginals = first.values
        self._most_queries = most_queries

    @classmethod
    def within(cls, field: Field, tree: JunctionTree, max_work: float) -> "ChainRule":
        """By the junction tree, with so much work for all queries together."""
        _, schedule = within_reach(field, tree.max_memory, max_work, "marginals")
        solver = Solver(tree, "marginals", None)
        most_queries = min(max_work // (schedule.estimate.work + _QUERY_WORK), MAX_QUERIES)
        return cls(field, solver, solver.solve(field), most_queries)

    def tables(self, stacks: Stacks) -> Tables:
        queries = 0
        for stack in stacks:
            all_but_largest = sorted(shape_of(self.field, stack))[:-1]
            queries += len(stack) * math.prod(all_but_largest)
        if queries > self._most_queries:
            raise TooLarge(f"this would take {queries:,} queries, and the limit is {self._most_queries:,.0f}")
        return [np.array([self._table(variables) for variables in stack]) for stack in stacks]

    def _table(self, variables: np.ndarray) -> np.ndarray:
        axes = np.argsort(self.field.cardinalities[variables], kind="stable")
        table = self._given(self.field, self._marginals, variables[axes].tolist())
        return (table / table.sum()).transpose(np.argsort(axes))

    def _given(self, field: Field, marginals: np.ndarray, variables: list[int]) -> np.ndarray:
        """The table of these variables in a field that has these flat marginals."""
        variable, *rest = variables
        own = slice(field.offsets[variable], field.offsets[variable + 1])
        if not rest:
            return marginals[own]
        table = np.zeros(field.cardinalities[variables])
        for state in np.flatnonzero(marginals[own]):
            unary = field.unary.copy()
            unary[own][np.arange(len(table)) != state] = np.inf
            given = field.with_unary(unary)
            with suppress(ImpossibleEvidence):  # an approximation gave weight to a state that has none
                solution = self._solver.solve(given)
                # The answer is as good as the worst of its queries.
                self.solution = min(self.solution, solution, key=lambda own: (own.converged, own.exact))
                table[state] = marginals[own][state] * self._given(given, solution.values, rest)
        return table


class Frequencies(Source):
    def __init__(self, field: Field, solver: Solver) -> None:
        self.field = field
        self._drawn = solver.solve(field)
        self.solution = attrs.evolve(self._drawn, exact=False)  # frequencies never are

    def tables(self, stacks: Stacks) -> Tables:
        draws = self._drawn.values
        return [_frequencies(self.field, stack, draws, np.ones(len(draws))) for stack in stacks]

    def accuracy(self, stacks: Stacks, tables: Tables) -> Accuracy:
        """The error of the sampler, plus what even so many exact draws would be off by."""
        count = len(self._drawn.values)
        # A normal error's mean size is sqrt(2 / pi) deviations, and total variation is half of their sum.
        scatter = [np.sqrt(2 / math.pi * table * (1 - table) / count) / 2 for table in tables]
        # The entries that were never drawn weigh about as much as those drawn once (Good and Turing).
        unseen = [np.where(table * count < _SEEN_ONCE, table, 0) for table in tables]
        noise = _mean_sum(scatter) + _mean_sum(unseen)
        own = EXACT if self._drawn.exact else Accuracy(self.field, self._drawn, "sample")
        accuracy = _Measured(lambda: min(own.error + noise, 1.0))
        if own.known_error is not None:
            accuracy.measure()
        return accuracy


class Beliefs(Source):
    def __init__(self, field: Field, solution: Solution) -> None:
        self.field = field
        self.solution = attrs.evolve(solution, exact=False)

    def tables(self, stacks: Stacks) -> Tables:
        return [beliefs_of(self.field, stack, self.solution.values) for stack in stacks]


def _draw_count(field: Field, seconds: float | None) -> int:
    """As many draws as memory and time allow, from 2 to `_MOST_DRAWS`."""
    states = _DRAWN_STATES if seconds is None else min(_DRAWN_STATES, seconds * _STATES_A_SECOND)
    return max(min(int(states / max(len(field.cardinalities), 1)), _MOST_DRAWS), 2)


def _frequencies(
    field: Field, stack: np.ndarray, configurations: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Each entry's share of the `weights` (m,) of `configurations` (m, V)."""
    shape = shape_of(field, stack)
    tables = np.empty((len(stack), *shape))
    step = max(_CHUNK // len(weights), 1)
    for first in range(0, len(stack), step):
        own = tables[first : first + step]
        # Axis by axis, this becomes (m, rows): the flat index in `own` of each configuration, in each table.
        entries = np.arange(len(own))
        for variables, states in zip(stack[first : first + step].T, shape):
            entries = entries * states + configurations[:, variables]
        own[:] = np.bincount(entries.ravel(), weights.repeat(len(own)), own.size).reshape(own.shape)
    tables /= weights.sum()
    return tables


def _mean_sum(tables: Tables) -> float:
    """The sum of a table's entries, on average over all rows of all stacks."""
    return sum(float(own.sum()) for own in tables) / max(sum(map(len, tables)), 1)


def _error_beside_witness(field: Field, stacks: Stacks, tables: Tables) -> float:
    """The distance from the tables that another method gives, or that method's own error if it is larger."""
    try:
        solver = Solver(_WITNESS, "marginals", MEASURING_SEED)
        witness, theirs = first_source(field, stacks, solver, of_factors=False)
    except REFUSALS:
        return 1.0
    distance = _mean_sum([np.abs(own - other) / 2 for own, other in zip(tables, theirs)])
    return max(distance, witness.accuracy(stacks, theirs).error)


class _Measured(Accuracy):
    """An error that a function gives, when it is first read. A pickled copy can measure no more."""

    def __init__(self, function: Callable[[], float]) -> None:
        super().__init__(None, Solution(), "marginals")
        self._function: Callable[[], float] | None = function

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_function": None}

    def measure(self) -> None:
        """Call the function now and drop it, which frees the draws that it holds."""
        self.known_error = self.error
        self._function = None

    def _measured(self) -> float:
        return self._worst if self._function is None else self._function()
