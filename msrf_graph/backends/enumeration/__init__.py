"""The naive oracle: a table with the energy of every configuration.

The table starts at 0, and each variable's and each clique's costs are added to it by broadcasting. Then the
most probable configuration is its argmin, Z is the sum of exp(-table), and a marginal is a partial sum.
"""

from contextlib import suppress
from typing import ClassVar

import attrs
import numpy as np

from msrf_graph.backends.shared.backend import Backend, Solution
from msrf_graph.errors import ImpossibleEvidence, TooLarge
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field
from msrf_graph.model.generic import GenericFamily

MAX_CONFIGURATIONS = 1 << 26
_ROUNDING = 1e-9  # bits
_CHUNK = 1 << 22  # states in one call of a family's `cost`


@attrs.frozen
class Enumerate(Backend):
    """All four queries, exactly, for up to 2^26 configurations that agree with the evidence."""

    name: ClassVar[str] = "enumerate"
    takes_families: ClassVar[bool] = True

    def log_partition(self, field: Field, rng: np.random.Generator) -> Solution:
        return Solution(exact=True, log_z=_Joint(field).normalise())

    def marginals(self, field: Field, rng: np.random.Generator) -> Solution:
        joint = _Joint(field)
        log_z = joint.normalise()
        marginals: list[np.ndarray] = [np.empty(0)]
        for states, count in zip(joint.states, field.cardinalities):
            others = tuple(axis for axis, size in enumerate(states.shape) if size == 1)
            marginals.append(np.bincount(states.ravel(), joint.table.sum(axis=others).ravel(), count))
        return Solution(np.concatenate(marginals), exact=True, log_z=log_z)

    def most_probable(self, field: Field, rng: np.random.Generator) -> Solution:
        joint = _Joint(field)
        return Solution(joint.at(np.array([joint.table.argmin()]))[0], exact=True)

    def ranked(self, field: Field, k: int) -> np.ndarray:
        """The states (n, V) of the k best configurations, or of all that are allowed."""
        joint = _Joint(field)
        energies = joint.table.ravel()
        last = min(k, int(np.count_nonzero(energies < np.inf))) - 1
        entries = np.flatnonzero(energies <= np.partition(energies, last)[last])
        return joint.at(entries[np.argsort(energies[entries], kind="stable")[:k]])

    def most_probable_over(self, field: Field, query: np.ndarray) -> Solution:
        """The marginal MAP of the `query` (V,) variables. Its `log_z` is that of the sum over the others."""
        joint = _Joint(field)
        log_z = joint.normalise()
        summed = set(range(joint.table.ndim))
        for variable in np.flatnonzero(query):
            summed -= {axis for axis, size in enumerate(joint.states[variable].shape) if size > 1}
        marginal = joint.table.sum(axis=tuple(sorted(summed)), keepdims=True)
        best = np.unravel_index([marginal.argmax()], marginal.shape)
        entry = np.ravel_multi_index(best, joint.table.shape)
        return Solution(joint.at(entry)[0], exact=True, log_z=log_z + float(np.log(marginal.max())))

    def sample(self, field: Field, n: int, rng: np.random.Generator) -> Solution:
        joint = _Joint(field)
        joint.normalise()
        return Solution(joint.at(rng.choice(joint.table.size, n, p=joint.table.ravel())), exact=True)


def _is_one_sum(family: Family) -> bool:
    """Such a clique is quick to cost whole. Any other is quicker in pieces, of few configurations each."""
    return family.offers("sums") or not family.offers("expand") or isinstance(family, GenericFamily)


class _Joint:
    """A table of energies with an axis for each variable that has a choice, and one spare in front.

    `states[v]` broadcasts against it, and gives the state of variable v in each entry.
    """

    def __init__(self, field: Field) -> None:
        bits = np.log2(field.allowed()[: field.declared]).sum()
        if bits > np.log2(MAX_CONFIGURATIONS) + _ROUNDING:
            raise TooLarge(f"enumeration would visit 2^{bits:.1f} configurations, and its limit is 2^26")
        self.variables = len(field.cardinalities)
        with suppress(TooLarge):
            field = field.expanded(_is_one_sum, minimise=True)
        costs = np.split(field.unary, field.offsets[1:])[:-1]
        allowed = [np.flatnonzero(cost < np.inf) for cost in costs[: field.declared]]
        choices = [variable for variable, states in enumerate(allowed) if len(states) > 1]

        # Each variable's allowed states lie along its own axis. A derived variable's follow from its inputs'.
        self.states = []
        for variable, states in enumerate(allowed):
            shape = [-1 if other == variable else 1 for other in choices]
            self.states.append(states.reshape(1, *shape))
        for derivation in field.derivations:
            self.states += [derivation.function(self._stack(row)).astype(int) for row in derivation.inputs]

        self.table = np.zeros((1, *(len(allowed[variable]) for variable in choices)))
        self.constant = field.constant  # kept apart, since a huge one would swallow the other costs
        terms = [cost[states] for cost, states in zip(costs, self.states)]
        self.table += sum(sorted(terms, key=np.size))  # small ones first, while the sum is small too
        for clique in range(len(field.cliques.kinds)):
            self.table += self._table(field, clique)
        for family in field.structured:
            for row in range(len(family)):
                self.table += self._cost(family[row : row + 1])
        if self.table.min() == np.inf:
            raise ImpossibleEvidence

    def _stack(self, scope: np.ndarray) -> np.ndarray:
        """The states (..., arity) of some variables, in each entry."""
        return np.stack(np.broadcast_arrays(*(self.states[variable] for variable in scope)), axis=-1)

    def _table(self, field: Field, clique: int) -> np.ndarray:
        """The cost of a clique that has a table, in each entry."""
        entries = np.zeros((), int)
        for variable in field.scope(clique):
            entries = entries * field.cardinalities[variable] + self.states[variable]
        return field.table(clique)[entries]

    def _cost(self, clique: Family) -> np.ndarray:
        """The cost of one clique of a family, in each entry."""
        states = [self.states[variable] for variable in clique.variables[0]]
        shape = np.broadcast_shapes(*{array.shape for array in states})
        costs = np.empty(shape)
        step = max(_CHUNK // len(states), 1)
        for start in range(0, costs.size, step):
            rows = [np.broadcast_to(array, shape).flat[start : start + step] for array in states]
            costs.ravel()[start : start + step] = clique.cost(np.stack(rows, axis=-1)[:, None])[:, 0]
        return costs

    def normalise(self) -> float:
        """Turn the energies into probabilities, and return ln Z."""
        low = self.table.min()
        np.exp(np.subtract(low, self.table, out=self.table), out=self.table)
        weight = self.table.sum()
        self.table /= weight
        return float(np.log(weight) - low - self.constant)

    def at(self, entries: np.ndarray) -> np.ndarray:
        """The states (n, V) at these flat entries."""
        index = np.unravel_index(entries, self.table.shape)
        columns = [
            np.broadcast_to(states, self.table.shape)[index] for states in self.states[: self.variables]
        ]
        return np.array(columns, np.int32).reshape(len(columns), len(entries)).T
