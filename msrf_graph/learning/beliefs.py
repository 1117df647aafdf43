"""The E-step where the junction tree is out of reach: loopy belief propagation, for the cliques' beliefs.

A clique's belief b_f is its table times the messages from its variables, and stands for its expected counts.
With b_v those of the variables, ln Z is taken to be Bethe's sum, over cliques and variables, of

    - b_f . (cost_f + ln b_f)    and    - b_v . (unary_v - (degree_v - 1) ln b_v)

The backend "loopy-bp" keeps no beliefs of cliques, and no messages from one step of EM to the next.
"""

import itertools
from collections import defaultdict

import numpy as np

from msrf_graph.model.cliques import Cliques
from msrf_graph.model.field import Field

_MOST_SWEEPS = 20  # in one step of EM. The next goes on from the same messages
_SETTLED = 1e-4  # the largest change of a message, as a probability
_DAMPING = 0.3  # the share of a message that is kept
_FORBIDDEN = 100.0  # stands for an infinite cost, so that messages can be taken off beliefs
_TINY = 1e-300  # added to a probability, so that its logarithm is finite


class _Alike:
    """The n cliques of one shape. They lie along the last axis of every array."""

    def __init__(
        self, cliques: Cliques, chosen: np.ndarray, shape: tuple[int, ...], weights: np.ndarray
    ) -> None:
        scopes = cliques.variables[cliques.starts[chosen] + np.arange(len(shape))[:, None]]
        entries = np.arange(np.prod(shape)).reshape(*shape, 1)
        self.entries = entries + cliques.tables[cliques.kinds[chosen]]  # (*shape, n), in `cliques.costs`
        self.states = [cliques.offsets[own] + np.arange(size)[:, None] for own, size in zip(scopes, shape)]
        self.sent = [np.zeros(own.shape) for own in self.states]  # (K, n) costs, for each axis
        self.weights = weights[scopes[0]]

    def beliefs(self, tables: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Probabilities (*shape, n), from the costs of the tables and of the variables' beliefs."""
        costs = tables.copy()
        for axis, (states, sent) in enumerate(zip(self.states, self.sent)):
            costs += np.expand_dims(totals[states] - sent, self._others(axis))
        return _probabilities(costs.reshape(-1, costs.shape[-1])).reshape(costs.shape)

    def renew(self, tables: np.ndarray, totals: np.ndarray) -> float:
        """Send new messages, and add their changes to the `totals`. Returns the largest change."""
        beliefs = self.beliefs(tables, totals)
        largest = 0.0
        steps = []
        for axis, states in enumerate(self.states):
            ours = beliefs.sum(axis=self._others(axis))
            largest = max(largest, np.abs(ours - _probabilities(totals[states])).max())
            step = -np.log(ours + _TINY) - totals[states]  # what would make the variable agree
            sent = self.sent[axis] + (1 - _DAMPING) * step
            sent = np.minimum(sent - sent.min(axis=0), _FORBIDDEN)
            steps.append(sent - self.sent[axis])
            self.sent[axis] = sent
        for states, step in zip(self.states, steps):
            np.add.at(totals, states.ravel(), step.ravel())
        return largest

    def _others(self, axis: int) -> tuple[int, ...]:
        return tuple(other for other in range(len(self.states)) if other != axis)


class Beliefs:
    """The messages of one field, which are kept from each step of EM to the next.

    `weights` (V,) say how many examples each variable stands for. They are equal within a clique.
    """

    def __init__(self, cliques: Cliques, weights: np.ndarray) -> None:
        by_shape = defaultdict(list)
        sizes = cliques.cardinalities[cliques.variables].tolist()
        starts = cliques.starts.tolist()
        for clique, (first, last) in enumerate(itertools.pairwise(starts)):
            by_shape[tuple(sizes[first:last])].append(clique)
        self._groups = [_Alike(cliques, np.array(own), shape, weights) for shape, own in by_shape.items()]
        self._weights = weights.repeat(cliques.cardinalities)  # these two for each state
        self._degrees = np.bincount(cliques.variables, minlength=len(weights)).repeat(cliques.cardinalities)

    def expectations(self, field: Field) -> tuple[float, np.ndarray, np.ndarray]:
        """ln Z, the marginals and the counts of `cliques.costs`, all weighted."""
        costs = np.where(field.cliques.costs < np.inf, field.cliques.costs, _FORBIDDEN)
        tables = [costs[group.entries] for group in self._groups]
        highest = np.max(field.unary, where=field.unary < np.inf, initial=0)
        unary = np.nan_to_num(field.unary, posinf=highest + _FORBIDDEN)
        totals = unary.copy()  # each variable's belief, as costs: its own, and all that it has been sent
        for group in self._groups:
            for states, sent in zip(group.states, group.sent):
                np.add.at(totals, states.ravel(), sent.ravel())
        for _ in range(_MOST_SWEEPS):
            changes = [group.renew(own, totals) for group, own in zip(self._groups, tables)]
            if max(changes, default=0) < _SETTLED:
                break

        least = np.minimum.reduceat(totals, field.offsets[:-1]).repeat(field.cardinalities)
        marginals = field.normalised(np.exp(least - totals))
        log_z = -(self._weights * marginals) @ (unary - (self._degrees - 1) * np.log(marginals + _TINY))
        counts = np.zeros(len(costs))
        for group, own in zip(self._groups, tables):
            beliefs = group.beliefs(own, totals)
            log_z -= np.sum(group.weights * beliefs * (own + np.log(beliefs + _TINY)))
            counts += np.bincount(group.entries.ravel(), (group.weights * beliefs).ravel(), len(counts))
        return float(log_z), self._weights * marginals, counts


def _probabilities(costs: np.ndarray) -> np.ndarray:
    """Along the first axis."""
    weights = np.exp(costs.min(axis=0) - costs)
    return weights / weights.sum(axis=0)
