"""The loop of ancestral sampling. A *block* is the states (V, lanes) of some draws, side by side."""

import itertools
from contextlib import suppress

import numpy as np

from msrf_graph.backends.ancestral.tables import Tables, draw_in_turn, find_ceilings, tables_of
from msrf_graph.backends.shared.arrays import stream
from msrf_graph.errors import TooLarge
from msrf_graph.kernels import checkpoint, in_parallel
from msrf_graph.kernels.threads import deadline
from msrf_graph.model.conditionals import NONE, with_costs
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field
from msrf_graph.model.generic import GenericFamily
from msrf_graph.model.network import Network, is_network, network_of
from msrf_graph.model.pruning import Pruned, cost_of_summing, has_level_rows

_BLOCK = 1 << 18  # states, which stay in a core's cache
_FEWEST_LANES = 16  # which fill a line of the cache
_MOST_LANES = 2048  # more gain nothing
_NANOSECONDS = 4  # for a variable of one draw


class Forward:
    """Draws a network's variables, but for those of a `core` whose states are known."""

    def __init__(self, field: Field, core: Pruned | None = None) -> None:
        self.field = field
        self._network = network = _with_tables(field)
        count = len(network.order)
        self.lanes = int(np.clip(_BLOCK // max(count, 1), _FEWEST_LANES, _MOST_LANES))
        self.work = _NANOSECONDS * count
        """The nanoseconds of one draw."""
        self._known = np.flatnonzero(core.kept)[: core.field.declared] if core else np.empty(0, np.int64)
        self._is_weighted = _is_weighted(network)
        self._tables: Tables = tables_of(network, self._is_weighted)

        is_drawn = np.ones(count, bool)
        is_drawn[self._known] = False
        self._order = network.order[is_drawn[network.order]]
        has_no_table = network.conditionals.clique[self._order] >= len(network.field.cliques.kinds)
        self._stops = np.flatnonzero(has_no_table).tolist()  # places in the order at which Python takes over

    def draws(self, known: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Whole draws (n, V), from the core's (n, its variables)."""
        declared = self.field.declared
        draws = np.empty((len(self.field.cardinalities), len(known)), np.int32)  # a node's are read together

        def fill(task: tuple[slice, int]) -> None:
            lanes, position = task
            states, _ = self.block(known[lanes], position)
            draws[:declared, lanes] = states[:declared]

        with deadline(None):  # no other method would be sooner
            in_parallel(fill, self.tasks(len(known), rng))
        return self.field.derive(draws.T)

    def tasks(self, n: int, rng: np.random.Generator) -> list[tuple[slice, int]]:
        """For each block of so many draws: which they are, and where its random numbers start."""
        start = stream(rng)
        count = len(self._network.order)
        return [
            (slice(first, first + self.lanes), start + first * count) for first in range(0, n, self.lanes)
        ]

    def block(self, known: np.ndarray, position: int) -> tuple[np.ndarray, np.ndarray]:
        """States (V, lanes) and the logs of their weights (lanes,), from the core's states (lanes, ...)."""
        states = np.empty((len(self._network.order), len(known)), np.int32)
        states[self._known] = known[:, : len(self._known)].T
        log_weights = np.zeros(len(known))
        for before, stop in itertools.pairwise([-1, *self._stops, len(self._order)]):
            draw_in_turn(self._tables, self._order[before + 1 : stop], states, log_weights, position)
            if stop < len(self._order):
                self._draw_by_cost(self._order[stop], states, log_weights, position)
        return states, log_weights

    def _draw_by_cost(self, variable: int, states: np.ndarray, log_weights: np.ndarray, seed: int) -> None:
        """Draw a variable whose conditional has no table: the argmax of its logs plus Gumbel noise."""
        checkpoint()
        field = self._network.field
        family = self._network.family(variable)
        assert family is not None
        scopes = states[family.variables[0]].T[:, None].astype(np.int64)
        logs = np.empty((field.cardinalities[variable], len(log_weights)))
        for state in range(len(logs)):
            scopes[..., -1] = state
            logs[state] = -family.cost(scopes)[:, 0] - field.unary[field.offsets[variable] + state]
        # Not [seed, 0]: numpy takes that for the plain seed, whose numbers decide which draws are rejected.
        noise = np.random.default_rng([seed, 1 + variable]).gumbel(size=logs.shape)
        states[variable] = (logs + noise).argmax(axis=0)
        if self._is_weighted[variable]:
            log_weights += np.logaddexp.reduce(logs)

    def log_scale(self) -> float:
        """ln Z, less the log of the mean weight."""
        field = self._network.field
        return -field.constant - cost_of_summing(field, ~self._is_weighted)

    def log_ceilings(self) -> np.ndarray:
        """(V,): the most that each variable adds to a draw's log weight."""
        field = self._network.field
        conditionals = self._network.conditionals
        weighted = self._order[self._is_weighted[self._order]]
        ceilings = np.zeros(len(self._is_weighted))
        least_costs = np.minimum.reduceat(field.unary, field.offsets[:-1])
        ceilings[weighted] = np.log(conditionals.most[weighted]) - least_costs[weighted]
        has_table = conditionals.clique[weighted] < len(field.cliques.kinds)
        find_ceilings(self._tables, weighted[has_table], ceilings)
        return ceilings

    def log_ceiling_of_evidence(self) -> float:
        """The most that the evidence adds to a draw's log weight."""
        return float(self.log_ceilings()[with_costs(self._network.field)].sum())


def _cannot_expand(family: Family) -> bool:
    return isinstance(family, GenericFamily) or not family.offers("expand")


def _with_tables(field: Field) -> Network:
    """Families become small tables where the result is still a network, as a noisy-OR's chain is."""
    with suppress(TooLarge):
        expanded = field.expanded(_cannot_expand)
        if is_network(expanded, evidence=True):
            return network_of(expanded, evidence=True)
    return network_of(field, evidence=True)


def _is_weighted(network: Network) -> np.ndarray:
    """Which variables (V,) are not simply drawn from a row of their table."""
    field = network.field
    clique = network.conditionals.clique
    is_weighted = (clique != NONE) & (with_costs(field) | ~has_level_rows(field))
    scaled = np.flatnonzero(field.cliques.weights != 1)
    children = field.cliques.variables[field.cliques.starts[scaled + 1] - 1]  # each is its clique's last
    is_weighted[children] = True
    return is_weighted
