"""The E-step of a Bayesian network: parameters -> the log-likelihood, and the expected counts.

The examples are read once. What they show is counted (`cutting`), and what they hide falls into small
independent `components`. Those are solved anew in each step, many at a time (`pieces`).
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from msrf_graph.errors import TooLarge
from msrf_graph.factors.noisy_or import NoisyOr
from msrf_graph.kernels import in_parallel
from msrf_graph.learning.components import Components, components_of, joined, joined_slices
from msrf_graph.learning.cutting import NO_LINKS, Families, Slices, cut
from msrf_graph.learning.examples import Group
from msrf_graph.learning.layout import TableUse
from msrf_graph.learning.pieces import ImpossibleExample, Piece
from msrf_graph.learning.tables import Tables
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.evidence import observe
from msrf_graph.model.network import network_of

_CELLS_AT_ONCE = 1 << 18  # that one thread cuts
_CHUNKS_AT_ONCE = 32  # of so many cells, whose counts are held until they are added, in order
_COUNTS_AT_ONCE = 1 << 25  # and fewer chunks, where the tables are so large
_SLICES_A_PIECE = 4096  # at least, which repays the Python around it
_MOST_PIECES = 256

# Inference is exact while one step takes so much work in all, or no more than belief propagation would.
_MOST_WORK = 5e8
_WORK_A_SLICE = 3000
_MOST_MEMORY = 2e9  # for one piece


class Expectation:
    """Call it with parameters to take an E-step.

    A component that is too wide for the junction tree is approximated or, with `must_be_exact`, raises
    `TooLarge`.
    """

    exact: bool
    values_seen: float  # the number of observed values, weighted

    def __init__(
        self,
        groups: list[Group],
        uses: list[list[TableUse]],
        weights: np.ndarray,
        tables: Tables,
        must_be_exact: bool,
        watch: Callable[[float], None],
    ) -> None:
        self._tables = tables
        self._weights = weights
        self._soft = np.zeros(0)  # the costs of all soft evidence, which follow the parameters
        self._counts = np.zeros(len(tables.given))  # of what is observed
        self.values_seen = 0.0
        found: list[Components] = []
        # Equal components are merged whenever the list has doubled, which keeps both time and memory small.
        distinct = 0  # components after the last merge
        new = 0  # components that have come since
        read = 0
        for group, own in zip(groups, uses):
            for rows, components in self._read(group, _families(group, own, tables)):
                found += components
                new += sum(len(some.lengths) for some in components)
                if new > distinct:
                    found = [joined(found).distinct()]
                    distinct = len(found[0].lengths)
                    new = 0
                read += rows
                watch(read / len(weights))
        self._seen = np.flatnonzero(self._counts)
        self.exact = True
        self._pieces = self._planned(joined(found).distinct(), must_be_exact) if found else []
        self._places = np.concatenate([np.zeros(0, int), *(piece.places for piece in self._pieces)])

    @property
    def is_complete(self) -> bool:
        """Whether the counts are the same for all parameters."""
        return not self._pieces

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_likelihood = -float(self._counts[self._seen] @ parameters[self._seen])
        if self.is_complete:
            return log_likelihood, self._counts
        costs = np.concatenate([parameters, self._soft])
        log_zs, counts = zip(*in_parallel(lambda piece: piece.expect(costs), self._pieces))
        expected = np.bincount(self._places, np.concatenate(counts), len(costs))
        return log_likelihood + sum(log_zs), self._counts + expected[: len(parameters)]

    def _read(self, group: Group, families: Families) -> Iterator[tuple[int, list[Components]]]:
        """Counts what is observed. Yields the components of some rows at a time, and the number of those."""
        soft = self._soft_evidence(group)
        size = max(_CELLS_AT_ONCE // len(families.cardinalities), 1)
        count = len(group.numbers)
        at_once = size * min(_CHUNKS_AT_ONCE, _COUNTS_AT_ONCE // len(self._counts) + 1)
        for first in range(0, count, at_once):
            last = min(first + at_once, count)
            chunks = [slice(at, at + size) for at in range(first, last, size)]
            counts, values_seen, components = zip(
                *in_parallel(partial(self._cut, group, families, soft), chunks)
            )
            self._counts += sum(counts)
            self.values_seen += sum(values_seen)
            yield last - first, [own for own in components if own]

    def _cut(
        self, group: Group, families: Families, soft: np.ndarray, rows: slice
    ) -> tuple[np.ndarray, float, Components | None]:
        """For some rows: the counts of what they show, its weighted number of values, and what they hide."""
        numbers = group.numbers[rows]
        weights = self._weights[numbers]
        cardinalities = group.field.cardinalities
        row, variable, entry = soft[:, slice(*np.searchsorted(soft[0], [rows.start, rows.stop]))]
        row = row - rows.start
        states = group.states(rows).astype(np.int32, order="C")
        is_soft = np.zeros(states.shape, bool)
        is_soft[row, variable] = True
        values_seen = float(weights @ np.count_nonzero((states >= 0) | is_soft, axis=1))
        states[:, cardinalities == 1] = 0  # a variable with one state is never in doubt
        slices, counts, impossible = cut(families, states, is_soft, weights, self._tables.given)
        if impossible is not None:
            raise ImpossibleExample(int(numbers[impossible]))
        width = len(families.cardinalities)
        if len(row):
            ones = np.ones(len(row), int)
            of_soft = Slices(
                entries=entry,
                arities=ones,
                cells=row * width + variable,
                strides=ones,
                sizes=cardinalities[variable],
            )
            slices = joined_slices([slices, of_soft])
        if not len(slices.entries):
            return counts, values_seen, None
        return counts, values_seen, components_of(slices, width, weights, numbers)

    def _soft_evidence(self, group: Group) -> np.ndarray:
        """Each is one more table, on one cell. Returns (3, n): their rows, variables and first entries."""
        found = [np.zeros((3, 0), int)]
        costs = [self._soft]
        entry = len(self._tables.given) + len(self._soft)
        for row, likelihoods in group.soft.items():
            if not self._weights[group.numbers[row]]:
                continue
            unary = np.zeros(len(group.field.unary))
            observe(group.field, unary, likelihoods, None)
            for node in map(group.field.node, likelihoods):
                places = np.arange(node.size)
                rows = np.full(node.size, row)
                found.append(np.stack([rows, node.first + places, entry + node.states * places]))
                costs.append(node.per_state(unary).flatten())
                entry += len(costs[-1])
        self._soft = np.concatenate(costs)
        return np.concatenate(found, axis=1)

    def _planned(self, components: Components, must_be_exact: bool) -> list[Piece]:
        count = len(components.slices.entries)
        size = max(_SLICES_A_PIECE, count // _MOST_PIECES)
        work_a_slice = np.inf if must_be_exact else max(_WORK_A_SLICE, _MOST_WORK / count)
        planned = in_parallel(partial(_exact_pieces, work_a_slice=work_a_slice), components.split(size))
        pieces = [piece for exact, _ in planned for piece in exact]
        if too_wide := [own for _, wide in planned for own in wide]:
            if must_be_exact:
                raise TooLarge("what the examples hide is too wide for exact inference; use method='auto'")
            self.exact = False
            for piece in in_parallel(Piece, joined(too_wide).split(size)):
                piece.approximate()
                pieces.append(piece)
        return pieces


def _exact_pieces(components: Components, work_a_slice: float) -> tuple[list[Piece], list[Components]]:
    """Halves the list until the junction tree can do it. Also returns the single ones that it cannot."""
    piece = Piece(components)
    if piece.plan(work_a_slice * len(components.slices.entries), _MOST_MEMORY):
        return [piece], []
    if len(components.lengths) == 1:
        return [], [components]
    pieces = []
    too_wide = []
    for half in np.array_split(np.arange(len(components.lengths)), 2):
        exact, wide = _exact_pieces(components.take(half), work_a_slice)
        pieces += exact
        too_wide += wide
    return pieces, too_wide


def _families(group: Group, uses: list[TableUse], tables: Tables) -> Families:
    """One model's conditionals, as the flat arrays that `cut` reads."""
    cardinalities = group.field.cardinalities
    variables = len(cardinalities)  # so far: the links of noisy-ORs bring more
    starts = []
    links = []
    for table, scopes, own_rows in uses:
        each = np.arange(len(scopes))
        row_size = tables.tied[table].costs.shape[-1]
        starts.append(tables.starts[table] + (each * row_size if own_rows else np.zeros_like(each)))
        if isinstance(tables.tied[table].owner, NoisyOr):
            links.append(variables + each * (scopes.shape[1] - 1))
            variables += scopes[:, 1:].size
        else:
            links.append(np.full(len(scopes), NO_LINKS))
    family_of = np.argsort(np.concatenate([use.scopes[:, -1] for use in uses]))
    return Families(
        order=family_of[network_of(group.field).order[::-1]],
        starts=starts_of(*(np.full(len(use.scopes), use.scopes.shape[1]) for use in uses)),
        variables=np.concatenate([use.scopes.ravel() for use in uses], dtype=np.int32),
        tables=np.concatenate(starts),
        links=np.concatenate(links),
        cardinalities=np.append(cardinalities, np.full(variables - len(cardinalities), 2, np.int32)),
    )
