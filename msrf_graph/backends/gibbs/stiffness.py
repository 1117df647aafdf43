"""Stiff terms: soft constraints whose costs dwarf the others, such as 20 for each variable too many.

Annealing freezes them while the small costs are still lost in the heat. After that they block every single
change, just as hard constraints do. So they are *made* hard, at the costs that they froze at, and a second
annealing at the scale of the small costs crosses them by ejection chains.

Those find their way poorly through derived variables, and not at all through a family that tells nothing but
its cost. So chains that still disagree descend by changing two variables at once.
"""

from collections.abc import Callable
from functools import partial
from itertools import cycle, islice

import attrs
import numpy as np

from msrf_graph.backends.gibbs.temperature import HEAT, family_ranges
from msrf_graph.backends.shared.conditionals import Conditionals
from msrf_graph.backends.shared.descent import descend
from msrf_graph.backends.shared.feasibility import plain_sums
from msrf_graph.backends.shared.scale import typical_cost, unary_ranges
from msrf_graph.kernels import checkpoint, in_parallel
from msrf_graph.model.family import Family, Sums
from msrf_graph.model.field import Field
from msrf_graph.model.memory import Memory

# A term is stiff from so many typical costs. For tables it is more, since a strong coupling is no constraint.
_STIFF = 3.0
_STIFF_TABLE = 10.0

_LEAST_GAIN = 1e-9  # in typical costs; a smaller one may be rounding
_AGREEMENT = 0.002  # typical costs for each variable, by which the chains' ends may differ beyond one
_STUCK = "stiff costs froze the chains at different energies, so there may be much lower ones; use 'search'"

Anneal = Callable[[Field, list[np.ndarray], float], list[np.ndarray]]
"""(field, each chain's start, top temperature) -> each chain's end."""


def cross(field: Field, ends: list[np.ndarray], anneal: Anneal, sweeps: int) -> tuple[list[np.ndarray], str]:
    """The chains' `ends`, improved across any stiff terms; and advice, if those may still hold them.

    Each chain's descent by pairs may take as long as so many `sweeps`.
    """
    low, high, _ = field.ranges()
    if not (high > low).any() and not unary_ranges(field).any():  # nothing is small beside the families
        return ends, ""
    typical = typical_cost(field)
    hard = _hardened(field, np.array(ends), typical)
    if hard is not None:
        pairs = zip(ends, anneal(hard, ends, HEAT * typical))
        ends = [min(old, descend(field, new), key=field.energy) for old, new in pairs]

    # A term on many variables can freeze a chain anywhere. Then only agreement shows that none has.
    if not field.structured and not field.derivations:
        return ends, ""
    if hard is None and not _has_stiff_family_without_totals(field, typical):
        return ends, ""
    if not _agree(field, ends, typical):
        ends = in_parallel(partial(_descend_by_pairs, field, _LEAST_GAIN * typical, sweeps), ends)
    advice = "" if _agree(field, ends, typical) else _STUCK
    return ends, advice


def _agree(field: Field, ends: list[np.ndarray], typical: float) -> bool:
    energies = list(map(field.energy, ends))
    return len(ends) > 1 and max(energies) - min(energies) <= typical * (1 + _AGREEMENT * field.declared)


def _descend_by_pairs(field: Field, least_gain: float, trials: int, states: np.ndarray) -> np.ndarray:
    """Give each variable in turn its best other state, if some change of a second one repays that."""
    conditionals = Conditionals(field, states.copy())
    states = conditionals.states
    variables = np.arange(field.declared)
    failures = 0  # in a row
    for variable in islice(cycle(range(field.declared)), trials):
        if failures == field.declared:
            break
        checkpoint()
        failures += 1
        old = states[variable]
        rises = conditionals.of(np.array([variable]))[0]
        rises -= rises[old]
        rises[old] = np.inf
        if rises.min() == np.inf:
            continue
        conditionals.change(variable, rises.argmin())
        costs = conditionals.of(variables)
        gains = costs[variables, states[variables]] - costs.min(axis=1)
        gains[variable] = 0
        partner = gains.argmax()
        if gains[partner] - rises.min() > least_gain:
            conditionals.change(partner, costs[partner].argmin())
            failures = 0
        else:
            conditionals.change(variable, old)
    return descend(field, states)


def _hardened(field: Field, ends: np.ndarray, typical: float) -> Field | None:
    """The field, with no term allowed far above what it costs at the chains' `ends` (chains, V).

    It is None if nothing is stiff. Where it allows a configuration, the energy is `field`'s.
    """
    unary = _hardened_unary(field, ends, _STIFF * typical)
    costs = _hardened_tables(field, ends, _STIFF_TABLE * typical)
    families = tuple(_hardened_family(family, ends, _STIFF * typical) for family in field.structured)
    if unary is field.unary and costs is field.cliques.costs and families == field.structured:
        return None
    cliques = field.cliques._replace(costs=costs)
    return attrs.evolve(field, unary=unary, cliques=cliques, structured=families, memory=Memory.empty())


def _has_stiff_family_without_totals(field: Field, typical: float) -> bool:
    """Such a family cannot be hardened."""
    if all(plain_sums(family) is not None for family in field.structured):
        return False
    return bool(np.median(family_ranges(field)) > _STIFF_TABLE * typical)


def _walled(costs: np.ndarray, ceilings: np.ndarray) -> np.ndarray:
    """The costs with `inf` above their ceilings; or the same array, if that changes nothing."""
    too_high = (costs > ceilings) & (costs < np.inf)
    return np.where(too_high, np.inf, costs) if too_high.any() else costs


def _hardened_unary(field: Field, ends: np.ndarray, gap: float) -> np.ndarray:
    """A cost on a derived variable is a term on all of its inputs."""
    if not field.derivations:
        return field.unary
    ceilings = field.unary[field.offsets[:-1] + ends].max(axis=0) + gap
    ceilings[: field.declared] = np.inf
    return _walled(field.unary, ceilings.repeat(field.cardinalities))


def _hardened_tables(field: Field, ends: np.ndarray, gap: float) -> np.ndarray:
    """Cliques of one kind share a table, which must allow what each of them needs."""
    cliques = field.cliques
    low, high, _ = field.ranges()
    if not (high - low > gap).any():
        return cliques.costs
    at_ends = [cliques.costs[Conditionals(field, states).now.codes] for states in ends]  # (chains, C)
    headroom = np.where(cliques.weights > 0, gap / cliques.weights, np.inf)
    needed = headroom + np.max(at_ends, axis=0)
    ceilings = np.full(len(cliques.tables), -np.inf)
    np.maximum.at(ceilings, cliques.kinds, needed)
    return _walled(cliques.costs, ceilings.repeat(np.diff(cliques.tables, append=len(cliques.costs))))


def _hardened_family(family: Family, ends: np.ndarray, gap: float) -> Family:
    """A total is stiff if one variable can raise its cost by more than `gap`."""
    sums = plain_sums(family)
    if sums is None:
        return family
    plain = _Totals(family.variables, sums.slots, sums.terms, sums.costs)
    totals = np.array([plain.totals(states[family.variables]) for states in ends])  # (chains, n, m)
    ceilings = plain.costs_at(totals).max(axis=0) + gap
    largest_term = int(sums.terms.max(initial=0))
    nearby = plain.costs_at(np.concatenate([totals - largest_term, totals + largest_term]))
    is_stiff = ((nearby > ceilings) & (nearby < np.inf)).any(axis=0)
    if not is_stiff.any():
        return family
    return attrs.evolve(plain, costs=_walled(sums.costs, np.where(is_stiff, ceilings, np.inf)[..., None]))


@attrs.frozen(eq=False)
class _Totals(Family):
    """A family that is nothing but its `Sums`: n cliques with m totals each."""

    slots: np.ndarray
    terms: np.ndarray
    costs: np.ndarray

    def sums(self) -> Sums:
        return Sums(self.slots, self.terms, self.costs)

    def cost(self, states: np.ndarray) -> np.ndarray:
        return self.costs_at(self.totals(states)).sum(axis=-1)

    def totals(self, states: np.ndarray) -> np.ndarray:
        """States (..., n, arity) -> totals (..., n, m)."""
        count, arity = self.variables.shape
        chosen = np.arange(count)[:, None], np.arange(arity), states
        adds_to = self.slots[chosen][..., None] == np.arange(self.costs.shape[1])
        return np.where(adds_to, self.terms[chosen][..., None], 0).sum(axis=-2).astype(np.int64)

    def costs_at(self, totals: np.ndarray) -> np.ndarray:
        """Totals (..., n, m) -> their costs (..., n, m)."""
        count, slots, length = self.costs.shape
        return self.costs[np.arange(count)[:, None], np.arange(slots), totals.clip(0, length - 1)]
