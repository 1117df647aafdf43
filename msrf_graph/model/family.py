"""A family: all cliques of one factor type, with their parameters as arrays, a row a clique.

A family must say what its cliques cost. Its other methods are *offers*: faster ways to do a backend's work,
each for all n cliques in one call. A backend that finds its offer missing asks `expand` for smaller cliques,
and by default those are the tables.

Costs of single variables come and go as arrays (n, arity, K). K is the most states that any has, and a state
that a variable lacks costs `inf`.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import attrs
import numpy as np

from msrf_graph.model.builder import Builder
from msrf_graph.model.configurations import Shape, check_table_size, tabulated

Pair = tuple[int, int]

# A guess at what eliminating a family takes, for each variable of each clique, unless it says so itself.
_DEFAULT_WORK = 10.0  # table entries
_DEFAULT_BYTES = 100.0


class Costs(NamedTuple):
    """What the rest of a model says of each clique's variables."""

    singles: np.ndarray
    """(n, arity, K)."""
    pairs: Mapping[Pair, np.ndarray] = {}
    """For some of `Family.pairs`, (n, K, K)."""


class Posterior(NamedTuple):
    """For each clique with its `Costs`: ln Z (n,), and probabilities that are laid out as those costs are."""

    log_z: np.ndarray
    singles: np.ndarray
    pairs: Mapping[Pair, np.ndarray] = {}


class Effort(NamedTuple):
    """What eliminating a whole family takes, for the junction tree to set against its expansion."""

    work: float
    """In table entries, each about a nanosecond."""
    memory: float
    """In bytes."""


class Sums(NamedTuple):
    """Each clique's cost as a function of m running totals, to which each variable adds by its state.

    The cost is the sum of `costs[clique, slot, total of that slot]` over the slots. Terms are then whole
    numbers from 0, and a total past the end of the table costs its last entry. Or it is `link(totals,
    costs[clique])`, for a `msrf_graph.kernels.callback`, with any terms whose sums are exact in float64.
    """

    slots: np.ndarray
    """(n, arity, K): the total that a state adds to."""
    terms: np.ndarray
    """(n, arity, K): what it adds."""
    costs: np.ndarray
    """(n, m, any length)."""
    link: Callable[..., Any] | None = None


@attrs.frozen(eq=False)
class Family:
    """n cliques, on variables with the same numbers of states. Subclass it with attrs, and write `cost`.

    Every field that is an array has a row for each clique, so that families can be cut and joined. What all
    rows share goes in a field that is no array, and is hashable. Offers must not change their arguments.
    """

    ergodic: ClassVar[bool] = False
    """True promises that `move` can reach every configuration, so that Gibbs need not redraw single ones."""

    conditional: ClassVar[bool] = False
    """True promises that exp(-cost) sums to 1 over the last variable, as in a Bayesian network."""

    variables: np.ndarray
    """(n, arity)."""

    def cost(self, states: np.ndarray) -> np.ndarray:
        """State indices (..., n, arity) -> costs (..., n)."""
        raise NotImplementedError

    def expand(self, builder: Builder, minimise: bool) -> None:
        """Add smaller cliques that amount to these. Latent variables may be used unless `minimise`."""
        shape = tuple(builder.states(self.variables[0]).tolist())
        check_table_size(shape, len(self), self)
        tables = np.empty((len(self), math.prod(shape)))
        for row in range(len(self)):
            tables[row] = table_of(self[row : row + 1], shape)
        builder.add_tables(tables, self.variables)

    def weighted(self, weights: np.ndarray) -> "Family | None":
        """The family with each clique's costs multiplied by its weight (n,), or None if it has no such."""
        return None

    def messages(self, incoming: np.ndarray, minimise: bool) -> np.ndarray:
        """For BP: each clique's message to each of its variables, given theirs. Both are (n, arity, K).

        A message is -ln(sum(exp(-cost))), or if `minimise` the least cost, over the other variables, where
        the cost includes their `incoming`. A constant may be added to it, and a state whose own `incoming` is
        `inf` need not be right. Where the family also offers `posterior`, the junction tree relies on them.
        """
        raise NotImplementedError

    def sums(self) -> Sums:
        """For Gibbs, relaxation and the search among constraints: a form that gives quick conditionals."""
        raise NotImplementedError

    def move(
        self, states: np.ndarray, costs: np.ndarray, temperature: float, rng: np.random.Generator
    ) -> np.ndarray:
        """For Gibbs: new `states` (n, arity), in which many variables may have changed at once.

        Each row must keep exp(-(its cost + its variables' `costs`) / temperature) invariant. The rows share
        no variable, and `costs` (n, arity, K) holds all that the rest of the model says.
        """
        raise NotImplementedError

    def least(self, costs: Costs) -> np.ndarray:
        """For the junction tree: states (n, arity) at which each clique's cost plus `costs` is least."""
        raise NotImplementedError

    def posterior(self, costs: Costs) -> Posterior:
        """For the junction tree: the exact ln Z and marginals. ln Z is -inf where nothing is allowed."""
        raise NotImplementedError

    def draw(self, costs: Costs, count: int, rng: np.random.Generator) -> np.ndarray:
        """For the junction tree: exact draws (count, n, arity) from each clique's `posterior`."""
        raise NotImplementedError

    def pairs(self) -> list[Pair]:
        """The pairs of axes, each ascending, on which `least`, `posterior` and `draw` can take costs."""
        return []

    def effort(self, minimise: bool) -> Effort:
        """What `least`, or `posterior` and `draw`, take. By default, about as much as their arguments."""
        return Effort(_DEFAULT_WORK * self.variables.size, _DEFAULT_BYTES * self.variables.size)

    def offers(self, method: str) -> bool:
        """Whether the family has this method of its own. It may say no for one that would not repay."""
        return overrides(type(self), Family, method)

    def __len__(self) -> int:
        return len(self.variables)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        """Some of the cliques."""
        return attrs.evolve(self, **{name: array[rows] for name, array in _fields(self, arrays=True).items()})

    def __str__(self) -> str:
        return f"{type(self).__name__.lstrip('_')} of {self.variables.shape[1]:,} variables"


def overrides(subclass: type, base: type, method: str) -> bool:
    return getattr(subclass, method) is not getattr(base, method)


def table_of(clique: Family, shape: Shape) -> np.ndarray:
    """The flat table of a family of one clique, whose variables have these numbers of states."""
    return tabulated(lambda states: clique.cost(states[:, None])[:, 0], shape)


def likeness(family: Family) -> tuple[Any, ...]:
    """Families that agree in this, and in their variables' numbers of states, can be `joined`."""
    shapes = tuple(array.shape[1:] for array in _fields(family, arrays=True).values())
    return type(family), shapes, *_fields(family, arrays=False).values()


def joined(families: list[Family]) -> Family:
    """One family with the rows of all."""
    if len(families) == 1:
        return families[0]
    arrays = [_fields(family, arrays=True) for family in families]
    stacked = {name: np.concatenate([own[name] for own in arrays]) for name in arrays[0]}
    return attrs.evolve(families[0], **stacked)


def _fields(family: Family, arrays: bool) -> dict[str, Any]:
    """The arguments that would make this family: either those that are `arrays`, or all the others."""
    values = {field.alias: getattr(family, field.name) for field in attrs.fields(type(family)) if field.init}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray) == arrays}
