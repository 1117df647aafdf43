"""The three passes through kept cliques, by their family's offers.

A root takes one call. A clique with a link sends it a message, which is the clique's cost with the link
pinned at each state in turn. On the way back the link's costs are set so that it has its known marginal.
"""

import numpy as np

from msrf_graph.backends.junction_tree.stages import Call
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.model.family import Costs, Posterior
from msrf_graph.model.field import Field

PINNINGS_BY_MESSAGES = 2
"""`Family.messages` and one pinning, for its constant, take about as long as so many pinnings."""


class Root:
    """The cliques of a `Call` that have no link. `costs` is the flat array that `stages` describes."""

    def __init__(self, field: Field, call: Call, costs: np.ndarray, minimise: bool) -> None:
        self.field = field
        self.call = call
        self.minimise = minimise
        family = field.structured[call.family]
        self.family = family if call.rows is None else family[call.rows]
        singles = field.gather(costs, self.family.variables)
        self.costs = Costs(singles, {pair: self._pair(costs, at, singles) for pair, at in call.pairs.items()})

    def collect(self, costs: np.ndarray, needs_cost: bool) -> float:
        """Eliminate the cliques. Returns their -ln Z, or else their least cost if that is needed."""
        if self.minimise:
            self.states = self.family.least(self.costs)
            return float(self._cost_at(self.states, self.costs).sum()) if needs_cost else 0.0
        self.posterior = self.family.posterior(self.costs)
        return -float(self.posterior.log_z.sum())

    def distribute(self, probabilities: np.ndarray) -> None:
        self._write(self.posterior, probabilities)

    def backtrack(self, draws: np.ndarray, rng: np.random.Generator | None) -> None:
        """Set the cliques' variables in `draws` (n, V)."""
        states = self.states if rng is None else self.family.draw(self.costs, len(draws), rng)
        draws[:, self.family.variables] = states

    def _pair(self, flat: np.ndarray, start: int, singles: np.ndarray) -> np.ndarray:
        """A view (n, K, K) of one pair's entries in a flat array."""
        count, _, states = singles.shape
        return flat[start : start + count * states * states].reshape(count, states, states)

    def _cost_at(self, states: np.ndarray, costs: Costs) -> np.ndarray:
        """Each clique's cost (n,) plus `costs`, at these states."""
        states = states.astype(np.int64)
        own = np.take_along_axis(costs.singles, states[..., None], axis=2)
        total = self.family.cost(states) + own.sum(axis=(1, 2))
        for (a, b), table in costs.pairs.items():
            total += table[np.arange(len(states)), states[:, a], states[:, b]]
        return total

    def _write(self, posterior: Posterior, probabilities: np.ndarray) -> None:
        _scatter(self.field, posterior.singles, self.family.variables, probabilities)
        for pair, start in self.call.pairs.items():
            self._pair(probabilities, start, posterior.singles)[:] = posterior.pairs[pair]


class Linked(Root):
    """The cliques of a `Call` that hang from a link each. A link's own costs are left to its bucket."""

    def __init__(self, field: Field, call: Call, costs: np.ndarray, minimise: bool) -> None:
        super().__init__(field, call, costs, minimise)
        self.at_links = np.arange(len(self.family)), np.asarray(call.links)
        self.links = self.family.variables[self.at_links]
        self.allowed = self.costs.singles[self.at_links] < np.inf  # (n, K)
        self.costs = self.costs._replace(singles=self.costs.singles.copy())

    def collect(self, costs: np.ndarray, needs_cost: bool) -> float:
        """Add the messages to the links' `costs`, less their least entries, whose sum is returned."""
        if not self.allowed.any(axis=1).all():
            raise ImpossibleEvidence
        states = np.flatnonzero(self.allowed.any(axis=0))
        if len(states) > PINNINGS_BY_MESSAGES and self.family.offers("messages") and not self.costs.pairs:
            message = self._message_by_offer()
        else:
            message = np.full(self.allowed.shape, np.inf)
            for state in states:
                message[:, state] = self._pinned_cost(np.full(len(message), state))
        message = np.where(self.allowed, message, np.inf)
        floors = message.min(axis=1)
        if floors.max() == np.inf:
            raise ImpossibleEvidence
        self.message = message - floors[:, None]
        rows, states = np.nonzero(np.arange(message.shape[1]) < self.field.cardinalities[self.links, None])
        np.add.at(costs, self.field.offsets[self.links[rows]] + states, self.message[rows, states])
        return float(floors.sum())

    def distribute(self, probabilities: np.ndarray) -> None:
        """Give each link the costs under which it has its known marginal, and ask the family for the rest."""
        known = self.field.gather(probabilities, self.links)
        costs = np.full(self.message.shape, np.inf)
        rows, states = np.nonzero((known > 0) & (known < np.inf))
        costs[rows, states] = -np.log(known[rows, states]) - self.message[rows, states]
        self._write(self.family.posterior(self._with_links(costs)), probabilities)

    def backtrack(self, draws: np.ndarray, rng: np.random.Generator | None) -> None:
        chosen = draws[:, self.links]  # (draws, n)
        if rng is None:
            draws[:, self.family.variables] = self.family.least(self._pinned(chosen[0]))
            return
        for state in np.unique(chosen):  # one call serves all the draws that have a link at this state
            wanted = chosen == state
            pins = np.where(wanted.any(axis=0), state, chosen[0])  # the unwanted rows need a possible state
            found = self.family.draw(self._pinned(pins), int(wanted.sum(axis=0).max()), rng)
            numbers, rows = np.nonzero(wanted)
            turns = (wanted.cumsum(axis=0) - 1)[numbers, rows]
            draws[numbers[:, None], self.family.variables[rows]] = found[turns, rows]

    def _with_links(self, costs: np.ndarray) -> Costs:
        """The cliques' costs, with these (n, K) as those of the links."""
        self.costs.singles[self.at_links] = costs
        return self.costs

    def _pinned(self, states: np.ndarray) -> Costs:
        """The costs with each link at one of its states (n,), or at its last if it has too few."""
        states = np.minimum(states, self.field.cardinalities[self.links] - 1)
        return self._with_links(np.where(np.arange(self.allowed.shape[1]) == states[:, None], 0.0, np.inf))

    def _pinned_cost(self, states: np.ndarray) -> np.ndarray:
        costs = self._pinned(states)
        if self.minimise:
            return self._cost_at(self.family.least(costs), costs)
        return -self.family.posterior(costs).log_z

    def _message_by_offer(self) -> np.ndarray:
        """`Family.messages` gives the message (n, K) up to a constant, which one pinning finds."""
        incoming = self._with_links(np.where(self.allowed, 0.0, np.inf)).singles
        message = np.where(self.allowed, self.family.messages(incoming, self.minimise)[self.at_links], np.inf)
        lowest = message.min(axis=1)
        if not lowest.max() < np.inf:
            raise ImpossibleEvidence
        return message - lowest[:, None] + self._pinned_cost(message.argmin(axis=1))[:, None]


def _scatter(field: Field, values: np.ndarray, variables: np.ndarray, flat: np.ndarray) -> None:
    """The reverse of `Field.gather`."""
    view = field.gather(flat, variables)
    if np.may_share_memory(view, flat):
        view[:] = values
        return
    states = np.arange(values.shape[-1])
    present = states < field.cardinalities[variables][..., None]
    flat[(field.offsets[variables][..., None] + states)[present]] = values[present]
