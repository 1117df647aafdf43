"""A compiled model: frozen flat arrays, which is all that a backend sees.

    E(x) = constant + sum over variables of unary[offsets[v] + x_v] + sum over cliques of their costs

and p(x) is proportional to exp(-E(x)). Evidence is nothing but more unary cost.

Cliques with a table are in `cliques`, and the others are in the `structured` families. A backend asks for the
model `expanded` until only those families are left whose offers it can use.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.kernels import loop
from msrf_graph.kernels.arithmetic import multiply_add
from msrf_graph.kernels.interpreting import interpretable
from msrf_graph.model.assembly import Assembly, Derivation, Parts
from msrf_graph.model.cliques import Cliques, Kind, Ranges, entry_of, ranges_of
from msrf_graph.model.factor import Factor
from msrf_graph.model.family import Family
from msrf_graph.model.generic import Definition, GenericFamily, Row
from msrf_graph.model.graph import Scope
from msrf_graph.model.grouping import grouped
from msrf_graph.model.memory import Memory, remembered, remembered_by_scopes
from msrf_graph.model.nodes import Node
from msrf_graph.model.probes import Probe


def _keep_none(family: Family) -> bool:
    return False


@attrs.frozen(eq=False, repr=False)
class Field:
    """A compiled model. Make one with `mg.compile`, and pass it to any query in place of the graph.

    The nodes' variables come first, in the graph's order. Then come any latent ones, and last the derived.
    """

    nodes: Mapping[Hashable, Node]
    unary: np.ndarray
    """The cost of each state of each variable, end to end. See `offsets`."""
    constant: float
    cliques: Cliques
    """Those that have a table."""
    kinds: tuple[Kind, ...]
    """For each table, the factor that it came from."""
    structured: tuple[Family, ...] = ()
    """The cliques that have no table."""
    derivations: tuple[Derivation, ...] = ()
    """How the derived variables follow from the others, each after those that it needs."""
    probes: tuple[Probe, ...] = ()
    declarations: tuple[tuple[Scope, Factor | None], ...] = ()
    """The scopes in the order of `factors_of`. On an array node also the factor, which knows its cliques."""
    memory: Memory = attrs.field(factory=Memory.empty)

    def __attrs_post_init__(self) -> None:
        for array in (self.unary, *self.cliques):
            array.setflags(write=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Field, attrs.astuple(self, recurse=False)[:-1]  # all but `memory`: a copy remembers nothing

    def __repr__(self) -> str:
        cliques = len(self.cliques.kinds) + sum(map(len, self.structured))
        return f"<Field: {len(self.nodes)} nodes, {len(self.cardinalities)} variables, {cliques} cliques>"

    # Variables

    @property
    def cardinalities(self) -> np.ndarray:
        """The number of states of each variable."""
        return self.cliques.cardinalities

    @property
    def offsets(self) -> np.ndarray:
        """Variable v has the entries offsets[v]:offsets[v + 1] of `unary` and of flat marginals."""
        return self.cliques.offsets

    @property
    def declared(self) -> int:
        """The number of variables that are not derived."""
        return int(self.derivations[0].outputs[0]) if self.derivations else len(self.cardinalities)

    @property
    def shown(self) -> int:
        """The number of variables that belong to nodes, and so appear in answers."""
        last = next(reversed(self.nodes.values()), None)  # type: ignore[call-overload]
        return last.first + last.size if last else 0

    def node(self, name: Hashable) -> Node:
        try:
            return self.nodes[name]
        except (KeyError, TypeError):
            raise ModelError(f"the model has no node {name!r}") from None

    def allowed(self) -> np.ndarray:
        """For each variable, the number of states that its unary costs allow."""
        return np.add.reduceat(self.unary < np.inf, self.offsets[:-1], dtype=np.int32)

    def gather(self, flat: np.ndarray, variables: np.ndarray) -> np.ndarray:
        """Some variables' costs (*variables.shape, K), out of `flat`, which is laid out like `unary`.

        K is the most states that any of them has. Those with fewer are padded with `inf`.
        """
        counts = self.cardinalities[variables]
        starts = self.offsets[variables]
        most = counts.max()
        if counts.min() == most and (np.diff(variables.ravel()) == 1).all():  # they lie side by side already
            first = starts.flat[0]
            return flat[first : first + most * counts.size].reshape(*counts.shape, most)
        states = np.arange(most)
        costs = flat[starts[..., None] + np.minimum(states, counts[..., None] - 1)]
        return np.where(states < counts[..., None], costs, np.inf)

    def normalised(self, weights: np.ndarray) -> np.ndarray:
        """Flat weights (..., states), scaled in place to sum to 1 for each variable."""
        _normalise(self.offsets, weights.reshape(-1, max(len(self.unary), 1)))
        return weights

    def derive(self, states: np.ndarray) -> np.ndarray:
        """Fill in the derived variables of states (..., V), in place."""
        for derivation in self.derivations:
            states[..., derivation.outputs] = derivation.function(states[..., derivation.inputs])
        return states

    def completed(self, states: np.ndarray) -> np.ndarray:
        """States (V,) int32 for this field: the `declared` ones are copied, and the others derived.

        So `states` may come from another expansion of the model, which has other derived variables.
        """
        own = np.zeros(len(self.cardinalities), np.int32)
        own[: self.declared] = states[: self.declared]
        return self.derive(own)

    # Cliques with tables

    def scope(self, clique: int) -> np.ndarray:
        return self.cliques.variables[self.cliques.starts[clique] : self.cliques.starts[clique + 1]]

    def scopes(self, cliques: np.ndarray) -> np.ndarray:
        """The variables (n, arity) of cliques that have one arity."""
        arity = len(self.scope(cliques[0]))
        return self.cliques.variables[self.cliques.starts[cliques, None] + np.arange(arity)]

    def table(self, clique: int) -> np.ndarray:
        """The flat costs of a clique, weight included."""
        kind = self.cliques.kinds[clique]
        start = self.cliques.tables[kind]
        return self.cliques.costs[start : start + self.kinds[kind].size] * self.cliques.weights[clique]

    @remembered
    def ranges(self) -> Ranges:
        """The range of each clique's table."""
        return ranges_of(self.cliques)

    @remembered_by_scopes
    def defines(self) -> np.ndarray:
        """For each clique, the derived variable that it defines, or -1."""
        defined = np.full(len(self.cliques.kinds), -1, np.int32)
        if self.derivations:
            is_definition = np.array([isinstance(kind.factor, Definition) for kind in self.kinds], bool)
            defining = is_definition[self.cliques.kinds]
            ends = self.cliques.starts[1:][defining]
            defined[defining] = self.cliques.variables[ends - 1]  # the last of each scope
        return defined

    # The whole model

    def families(self) -> Iterator[GenericFamily]:
        """Every clique, grouped by factor object: the easy way for a backend to read the model."""
        for kind, cliques in zip(self.kinds, grouped(self.cliques.kinds, len(self.kinds))):
            yield GenericFamily(self.scopes(cliques), self.cliques.weights[cliques], kind)
        for family in self.structured:
            if isinstance(family, GenericFamily):
                yield family
                continue
            shape = tuple(self.cardinalities[family.variables[0]].tolist())
            for row in range(len(family)):
                clique = family[row : row + 1]
                yield GenericFamily(clique.variables, np.ones(1), Kind(Row(clique, shape), shape, ()))

    def energy(self, states: np.ndarray) -> float:
        """E(x) for the state indices (V,) of all variables."""
        energy = self.constant + _energy(self.cliques, self.unary, np.array(states, np.int32))
        for family in self.structured:
            energy += family.cost(states[family.variables].astype(np.int64)).sum()
        return float(energy)

    def expanded(self, keep: Callable[[Family], bool] = _keep_none, minimise: bool = False) -> "Field":
        """The same model, with families replaced by smaller cliques until only those to `keep` are left.

        It may have more variables. Unless `minimise`, some may be latent: summing over those gives this
        model, but minimising does not.

        The result is cached under `keep`, so pass the same function each time.
        """
        if all(map(keep, self.structured)):
            return self
        expanded = self._expanded(keep, minimise)
        unary = np.zeros(len(expanded.unary))
        if expanded.declared == self.declared:
            unary[: len(self.unary)] = self.unary
        else:  # the derived variables have been renumbered
            end = self.offsets[self.declared]
            start = expanded.offsets[expanded.declared]
            unary[:end] = self.unary[:end]
            unary[start : start + len(self.unary) - end] = self.unary[end:]
        return expanded.with_unary(unary)

    @remembered
    def _expanded(self, keep: Callable[[Family], bool], minimise: bool) -> "Field":
        """With no unary costs, so that it serves any evidence."""
        tables_only = Parts(self.cliques, self.kinds, (), self.derivations)
        assembly = Assembly(self.cardinalities, tables_only, expanding=True)
        kept = []
        families = list(self.structured)
        while families:  # a family may expand into other families
            for family in families:
                if keep(family):
                    kept.append(family)
                else:
                    assembly.scope = family.kind.scope if isinstance(family, GenericFamily) else ()
                    family.expand(assembly, minimise)
            families = assembly.take_families()
        parts = assembly.finish(kept)
        unary = np.zeros(parts.cliques.offsets[-1])
        return Field(self.nodes, unary, self.constant, *parts, declarations=self.declarations)

    def tabulated(self) -> "Field":
        """The same model with nothing but tables. Raises `TooLarge` if they are."""
        return self.expanded()

    def with_unary(self, unary: np.ndarray) -> "Field":
        """The same model with other unary costs."""
        return attrs.evolve(self, unary=unary)

    def with_tables(self, costs: np.ndarray) -> "Field":
        """The same model with other `cliques.costs`, which forbid the same entries. It shares the plans."""
        memory = Memory({}, self.memory.of_scopes)
        return attrs.evolve(self, cliques=self.cliques._replace(costs=costs), memory=memory)

    def check_unchanged(self) -> None:
        """Raise if a function that backends still call gives other values than when it was compiled."""
        for probe in self.probes:
            probe.check()


@interpretable
@loop
def _normalise(offsets: np.ndarray, rows: np.ndarray) -> None:
    for row in rows:
        for variable in range(len(offsets) - 1):
            own = row[offsets[variable] : offsets[variable + 1]]
            weight = 0.0
            for x in range(len(own)):
                weight += own[x]
            for x in range(len(own)):
                own[x] /= weight


@interpretable
@loop
def _energy(cliques: Cliques, unary: np.ndarray, states: np.ndarray) -> float:
    energy = 0.0
    for variable in range(len(cliques.cardinalities)):
        energy += unary[cliques.offsets[variable] + states[variable]]
    for clique in range(len(cliques.kinds)):
        cost = cliques.costs[entry_of(cliques, clique, states)]
        energy = multiply_add(cliques.weights[clique], cost, energy)
    return energy
