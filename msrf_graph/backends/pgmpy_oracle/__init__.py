"""A second oracle: pgmpy's variable elimination, which shares no arithmetic with our backends.

pgmpy works in weights and does not rescale. So it gets one scaled table for each set of variables,
with the evidence already applied, and an answer that underflow may have spoiled is refused.
"""

import itertools
import math
import operator
import warnings
from collections.abc import Iterator
from functools import reduce
from typing import Any, ClassVar

import attrs
import networkx as nx
import numpy as np

from msrf_graph.backends.junction_tree.tree import build_tree, estimate
from msrf_graph.backends.shared.arrays import cheapest
from msrf_graph.backends.shared.backend import Backend, Solution
from msrf_graph.errors import ImpossibleEvidence, TooLarge, Unsupported
from msrf_graph.model.field import Field

MAX_VARIABLES = 150
MAX_ENTRIES = 1 << 24
_SAFE_COST = 650  # exp(-650) is still a normal float64
_MOST_EXPONENT = 700  # and exp(700) is still finite


@attrs.frozen
class Pgmpy(Backend):
    """Exact answers for small models: up to 150 unobserved variables and 2^24 table entries."""

    name: ClassVar[str] = "pgmpy"

    def log_partition(self, field: Field, rng: np.random.Generator) -> Solution:
        network = _Network(field.tabulated())
        log_z = sum(math.log(network.weights(part, part[:1]).sum()) for part in network.components())
        return Solution(exact=True, log_z=log_z - network.shift)

    def marginals(self, field: Field, rng: np.random.Generator) -> Solution:
        field = field.tabulated()
        network = _Network(field)
        log_z = -network.shift
        marginals = np.zeros(len(field.unary))
        marginals[field.offsets[:-1] + network.states] = 1
        for part in network.components():
            for variable in part:
                weights = network.weights(part, [variable])
                marginals[field.offsets[variable] : field.offsets[variable + 1]] = weights / weights.sum()
            log_z += math.log(weights.sum())
        return Solution(marginals, exact=True, log_z=log_z)

    def most_probable(self, field: Field, rng: np.random.Generator) -> Solution:
        network = _Network(field.expanded(minimise=True))
        network.stretch()
        for part in network.components():
            network.maximise(part)
        return Solution(network.states, exact=True)

    def most_probable_over(self, field: Field, query: np.ndarray) -> Solution:
        """The marginal MAP of the `query` (V,) variables, from their whole joint, as in `map_query`."""
        network = _Network(field.tabulated())
        log_z = -network.shift
        for part in network.components():
            asked = [variable for variable in part if variable < field.shown and query[variable]]
            if math.prod(field.cardinalities[asked].tolist()) > MAX_ENTRIES:
                raise TooLarge(
                    f"pgmpy makes the joint of the nodes, which would pass {MAX_ENTRIES:,} entries"
                )
            weights = network.weights(part, asked) if asked else network.weights(part, part[:1]).sum()
            network.states[asked] = np.unravel_index(weights.argmax(), weights.shape)
            log_z += math.log(weights.max())
        return Solution(network.states, exact=True, log_z=log_z)


class _Network:
    """A field's tables on its free variables, one for each scope. A `part` is a connected component.

    `states` (V,) starts with the evidence. `shift` is the sum of the tables' least costs, which scaling takes
    off them.
    """

    def __init__(self, field: Field) -> None:
        free = field.allowed() > 1
        if free.sum() > MAX_VARIABLES or estimate(field).work > MAX_ENTRIES:
            raise TooLarge(
                f"pgmpy is an oracle for up to {MAX_VARIABLES} unobserved variables and {MAX_ENTRIES:,} "
                f"table entries, and this model has {free.sum():,} and {estimate(field).work:.3g}"
            )
        self.states = cheapest(field.offsets, field.unary)
        self.tables: dict[tuple[int, ...], np.ndarray] = {(): np.array(field.constant)}
        own_costs = np.split(field.unary, field.offsets[1:])[:-1]
        terms = [(np.array([variable]), costs) for variable, costs in enumerate(own_costs)]
        terms += [(field.scope(clique), field.table(clique)) for clique in range(len(field.cliques.kinds))]
        for scope, costs in terms:
            scope = scope[field.cardinalities[scope] > 1]  # numpy allows only so many axes
            given = tuple(slice(None) if free[v] else self.states[v] for v in scope)
            costs = costs.reshape(field.cardinalities[scope])[(*given, ...)]
            scope = scope[free[scope]]
            key = tuple(sorted(scope.tolist()))
            self.tables[key] = self.tables.get(key, 0) + costs.transpose(np.argsort(scope))
        self.shift = float(sum(costs.min() for costs in self.tables.values()))
        if self.shift == np.inf:
            raise ImpossibleEvidence
        self._engines: dict[int, Any] = {}
        self._order = build_tree(field, math.inf)[1].variables.tolist()

    def stretch(self) -> None:
        """Scale the costs to just fill the range of weights. The most probable states stay the same."""
        shifted = {scope: costs - costs.min() for scope, costs in self.tables.items()}
        span = sum(costs[costs < np.inf].max() for costs in shifted.values()) or 1.0
        self.tables = {scope: costs / span * (_SAFE_COST - 1) for scope, costs in shifted.items()}

    def components(self) -> Iterator[list[int]]:
        graph = nx.Graph((scope[0], variable) for scope in self.tables for variable in scope)
        return (sorted(part) for part in nx.connected_components(graph))

    def _scaled(self, part: list[int]) -> dict[tuple[int, ...], np.ndarray]:
        """A component's tables, each less its least cost."""
        return {
            scope: costs - costs.min() for scope, costs in self.tables.items() if scope and scope[0] in part
        }

    def _factors(self, part: list[int]) -> list[Any]:
        from pgmpy.factors.discrete import DiscreteFactor

        return [
            DiscreteFactor(scope, costs.shape, np.exp(-costs)) for scope, costs in self._scaled(part).items()
        ]

    def _check(self, part: list[int], weight: float) -> None:
        """Underflow takes under exp(-_SAFE_COST) from each configuration, or nothing if costs are small."""
        worst = sum(costs[costs < np.inf].max() for costs in self._scaled(part).values())
        lost = sum(math.log(len(self.tables[variable,])) for variable in part) - _SAFE_COST
        if not math.isfinite(weight) or (worst > _SAFE_COST and weight < math.exp(min(lost, _MOST_EXPONENT))):
            raise Unsupported("these costs are too far apart for pgmpy's weights")
        if not weight:
            raise ImpossibleEvidence

    def weights(self, part: list[int], variables: list[int]) -> np.ndarray:
        """The scaled weights of some variables of a component, with an axis for each."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # pgmpy warns of its own imports
            from pgmpy.inference import VariableElimination
        from pgmpy.models import DiscreteMarkovNetwork

        if part[0] not in self._engines:
            edges = [edge for scope in self._scaled(part) for edge in itertools.combinations(scope, 2)]
            model = DiscreteMarkovNetwork(edges)
            model.add_nodes_from(part)
            model.add_factors(*self._factors(part))
            self._engines[part[0]] = VariableElimination(model)
        with np.errstate(over="ignore", invalid="ignore"):
            joint = self._engines[part[0]].query(variables, show_progress=False)
        weights = joint.values.transpose([joint.variables.index(variable) for variable in variables])
        self._check(part, weights.sum())
        return weights

    def maximise(self, part: list[int]) -> None:
        """Set a component's `states` by pgmpy's factor algebra: its `map_query` builds the whole joint."""
        factors = self._factors(part)
        products = []
        order = [variable for variable in self._order if variable in part]
        for variable in order:  # eliminate
            product = reduce(operator.mul, [factor for factor in factors if variable in factor.variables])
            factors = [factor for factor in factors if variable not in factor.variables]
            factors.append(product.maximize([variable], inplace=False))
            products.append((variable, product))
        self._check(part, float(product.values.max()))
        for variable, product in reversed(products):  # backtrack
            given = tuple(
                slice(None) if other == variable else self.states[other] for other in product.variables
            )
            self.states[variable] = product.values[given].argmax()
