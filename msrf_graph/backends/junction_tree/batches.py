"""Many rows of evidence in one pass.

The row becomes one more variable, which is last in every separator and is never eliminated. So the kernels'
vectors run along the rows, and each variable's costs are a table on (variable, row).
"""

from contextlib import suppress
from typing import NamedTuple

import attrs
import numpy as np

from msrf_graph.backends.junction_tree.draft import Estimate, Schedule, plain_tree, scheduled
from msrf_graph.backends.junction_tree.expansion import KEEP, first_fates, own_part
from msrf_graph.backends.junction_tree.messages import Messages
from msrf_graph.backends.junction_tree.order import Order, OrderSearch
from msrf_graph.backends.junction_tree.stages import Stage
from msrf_graph.backends.junction_tree.tree import estimate
from msrf_graph.backends.junction_tree.waves import one_wave
from msrf_graph.errors import ImpossibleEvidence, TooLarge
from msrf_graph.kernels import in_parallel
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered_by_scopes

_FEWEST_ROWS = 8  # in a batch: one vector
_MOST_ROWS = 128  # in a batch
_BATCH_WORK = 1 << 24  # the most table entries in a batch, over all its rows
_BATCH_MEMORY = 32 * _BATCH_WORK  # bytes, for a few batches at once
_BUCKET_WORK = 500  # what a bucket's overhead and its share of the Python are worth, when rows go one by one
_ROW_WORK = 50_000  # and what planning for one row and checking its evidence are
_BATCHES_AT_ONCE = 128  # whose counts are held until they are added, in order
_ALONE_SLOWER = 2  # times the work of a row by itself, which a row of a batch may take and still be quicker
_SEARCH_GAIN = 100  # the most that a longer search is expected to take off the first order's work


class Solved(NamedTuple):
    """The answers for R rows."""

    log_z: np.ndarray  # (R,), or minus the least energy for "most_probable". -inf marks an impossible row
    values: np.ndarray  # marginals (R, states), states (R, V) or nothing (R, 0). NaN or -1 if impossible
    entries: np.ndarray  # for "counts": the expected use of each of `cliques.costs`, summed over the rows

    @classmethod
    def blank(cls, field: Field, count: int, query: str) -> "Solved":
        """The answers for `count` rows that are all impossible."""
        if query == "most_probable":
            values = np.full((count, len(field.cardinalities)), -1, np.int32)
        else:
            values = np.full((count, 0 if query == "log_partition" else len(field.unary)), np.nan)
        entries = np.zeros(len(field.cliques.costs) if query == "counts" else 0)
        return cls(np.full(count, -np.inf), values, entries)


@attrs.frozen(eq=False)
class Batches:
    """Solves rows of unary costs, `size` at a time."""

    field: Field
    tabulated: Field  # the same model, with its families expanded
    size: int
    query: str

    def solve(self, unaries: np.ndarray, weights: np.ndarray | None = None) -> Solved:
        """`weights` (R,) are positive, and scale each row's part of the `entries`."""
        solved = Solved.blank(self.field, len(unaries), self.query)

        def solve_batch(first: int) -> np.ndarray:
            rows = slice(first, first + self.size)
            own = Solved(solved.log_z[rows], solved.values[rows], np.zeros_like(solved.entries))
            with suppress(ImpossibleEvidence):  # then all the batch's rows are impossible
                self._fill(own, unaries[rows], 1.0 if weights is None else weights[rows])
            return own.entries

        firsts = range(0, len(unaries), self.size)
        for at in range(0, len(firsts), _BATCHES_AT_ONCE):
            solved.entries[:] += sum(in_parallel(solve_batch, firsts[at : at + _BATCHES_AT_ONCE]))
        return solved

    def _fill(self, solved: Solved, unaries: np.ndarray, weights: np.ndarray | float) -> None:
        """Write the answers for one batch, which may be short."""
        count = len(unaries)
        messages = self._messages(unaries)
        (stage,) = messages.schedule.stages
        for wave in stage.waves:
            messages.collect_buckets(wave)
        tree = messages.schedule.tree
        roots = np.flatnonzero(np.diff(tree.starts) == 1)  # their separators hold only the row
        ends = tree.messages[roots, None] + np.arange(self.size)  # where the roots' messages are
        costs = messages.state.messages[ends] - messages.state.floors[roots, None]
        solved.log_z[:] = -messages.cost - costs.sum(axis=0)[:count]
        possible = solved.log_z > -np.inf

        if self.query == "most_probable":
            states = np.zeros((self.size, len(self.tabulated.cardinalities) + 1), np.int32)
            states[:, -1] = range(self.size)
            messages.backtrack_buckets(stage, states, None)
            solved.values[possible] = states[:count, : solved.values.shape[1]][possible]
        elif self.query != "log_partition":
            # A root's message is m(s) + ln p(s). Distributing carries each row's p(s) to all that it finds.
            log_weights = np.full(self.size, -np.inf)
            log_weights[:count] = np.where(possible, np.log(weights), -np.inf)
            with np.errstate(invalid="ignore"):
                messages.state.messages[ends] += log_weights
            messages.start_distributing()
            for wave in reversed(stage.waves):
                messages.distribute_buckets(wave)
            entries = messages.state.entries[: len(messages.field.cliques.costs)]
            by_row = entries[len(self.tabulated.cliques.costs) :].reshape(-1, self.size).T[:count]
            marginals = self.tabulated.normalised(np.ascontiguousarray(by_row[possible]))
            solved.values[possible] = own_part(self.field, self.tabulated, marginals)
            solved.entries[:] = entries[: len(solved.entries)]

    def _messages(self, unaries: np.ndarray) -> Messages:
        """The query for one batch. A short one is filled up with its last row."""
        cliques, schedule = _widened(self.tabulated, self.size)
        own = np.zeros((len(self.tabulated.unary), self.size))
        places = own_part(self.field, self.tabulated, np.arange(len(own)))
        own[places] = unaries.take(np.arange(self.size), axis=0, mode="clip").T
        cliques = cliques._replace(costs=np.append(self.tabulated.cliques.costs, own))
        field = Field({}, np.zeros(cliques.offsets[-1]), self.tabulated.constant, cliques, ())
        minimise = self.query == "most_probable"
        return Messages(field, schedule, minimise, entries=not minimise)


def batches_of(field: Field, unaries: np.ndarray, query: str, max_memory: float) -> Batches | None:
    """None if the rows are better done one by one: evidence makes the model much easier, or offers do."""
    if len(unaries) < _FEWEST_ROWS or max_memory < _BATCH_MEMORY:
        return None
    planned = "marginals" if query == "counts" else query
    alone = _work_alone(field, unaries, planned, max_memory)
    if alone * _FEWEST_ROWS > _BATCH_WORK:
        return None
    if field.structured and KEEP in first_fates(field, np.ones(len(field.cardinalities), bool), planned):
        return None
    try:
        tabulated = field.expanded(minimise=query == "most_probable")
    except TooLarge:
        return None
    order = _order_of_all(tabulated)
    size = int(min(_MOST_ROWS, _BATCH_WORK / order.work, len(unaries)))
    one_by_one = _ALONE_SLOWER * alone + _BUCKET_WORK * len(order.variables) + _ROW_WORK
    if size < _FEWEST_ROWS or order.work > one_by_one:
        return None
    _widened(tabulated, size)  # once, and not by each thread
    return Batches(field, tabulated, size, query)


def _work_alone(field: Field, unaries: np.ndarray, query: str, max_memory: float) -> float:
    """The work of solving one row by itself: the first that is not plainly impossible."""
    for unary in unaries[:_FEWEST_ROWS]:
        given = field.with_unary(unary)
        if given.allowed().all():
            with suppress(ImpossibleEvidence):
                return estimate(given, max_memory, query).work
    return 0.0


@remembered_by_scopes
def _order_of_all(field: Field) -> Order:
    """An order of all variables, since each row may observe other ones."""
    every = np.ones(len(field.cardinalities), bool)
    search = OrderSearch(field.cliques, every, ~every, field.shown)
    return search.best if search.best.work > _SEARCH_GAIN * _BATCH_WORK else search.finished()


@remembered_by_scopes
def _widened(field: Field, size: int) -> tuple[Cliques, Schedule]:
    """The cliques with the row's variable and tables, but without those tables' costs; and their schedule."""
    old = field.cliques
    row = len(field.cardinalities)  # the new variable
    each = np.arange(row, dtype=np.int32)
    cliques = Cliques(
        cardinalities=np.append(old.cardinalities, np.int32(size)),
        offsets=np.append(old.offsets, old.offsets[-1] + size),
        starts=np.append(old.starts, old.starts[-1] + 2 * each + 2),
        variables=np.append(old.variables, np.column_stack([each, np.full_like(each, row)])),
        kinds=np.append(old.kinds, len(old.tables) + each),
        weights=np.append(old.weights, np.ones(row)),
        tables=np.append(old.tables, len(old.costs) + size * old.offsets[:-1]),
        costs=np.empty(0),
    )
    for array in cliques:
        array.setflags(write=False)  # as a field's are, so that kernels compile once
    order = _order_of_all(field)
    separators = np.insert(order.separators, order.starts[1:], row)
    order = order._replace(starts=order.starts + np.arange(row + 1), separators=separators)
    tree = plain_tree(order, cliques, held=(row,))
    width = int(np.diff(order.starts).max())
    memory = 2 * 8.0 * tree.messages[-1]  # the messages, and their p(s)
    cost = Estimate(width, size * order.work, memory, complete=True)
    return cliques, scheduled(cost, cliques, tree, (Stage(0, row, one_wave(tree, 0, row)),))
