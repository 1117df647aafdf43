"""Depth-first search for allowed configurations.

It gives a variable a state and propagates. On a conflict it takes the latest choice back and rules that state
out. The next variable is the one with the fewest states left for its weight, which grows with each conflict
of its constraints (Boussemart and others, 2004). If the choices run out, it has seen every configuration.
"""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.feasibility.domains import Domains, full_domains, remove, undo
from msrf_graph.backends.shared.feasibility.network import Network, constraint_network, record
from msrf_graph.backends.shared.feasibility.propagation import CONFLICT, CONSISTENT, PAUSED, propagate
from msrf_graph.backends.shared.tournament import Tournament, set_score, tournament_of
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.kernels import checkpoint, inline, loop
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.field import Field

# Why a search has stopped, if it is not PAUSED: it has all that were wanted, all that there are, or no room.
ENOUGH, EXHAUSTED, TOO_DEEP = range(PAUSED + 1, PAUSED + 4)

SLICE = 10_000_000  # effort in one call of a kernel, which Ctrl-C has to wait for
_CHOICE = record("state", "removed", "narrowed")  # and the lengths of the trails before it
_PROGRESS = record("depth", "found", "ranked")  # `ranked` is how much of the trail the ranking knows


class Ranking(NamedTuple):
    """Which variable to choose next."""

    weights: np.ndarray  # (V,) 0 for a variable that is never chosen
    tournament: Tournament  # a score is the states left / the weight, or inf if there is nothing to choose


class DepthFirst:
    """A search among the states that the unary costs allow. It starts by propagating those."""

    def __init__(self, field: Field) -> None:
        self._cliques = field.cliques
        self._network = constraint_network(field)
        self._domains = full_domains(field.cliques, self._network)
        self._arguments = self._cliques, self._network, self._domains
        _forbid(*self._arguments, field.unary)
        outcome = PAUSED
        while outcome == PAUSED:
            checkpoint()
            outcome = propagate(*self._arguments, self.effort + SLICE)
        if outcome == CONFLICT:
            raise ImpossibleEvidence

    @property
    def alive(self) -> np.ndarray:
        """For each state, whether it is left. `run` changes it."""
        return self._domains.alive

    def undecided(self) -> np.ndarray:
        """For each variable, whether it has several states left."""
        return self._domains.sizes > 1

    @property
    def effort(self) -> int:
        """The steps taken so far."""
        return int(self._domains.now["effort"][0])

    def run(
        self, weights: np.ndarray, preferences: np.ndarray, wanted: int, effort: float, deepest: int
    ) -> tuple[int, np.ndarray]:
        """Look, once, for `wanted` configurations of the variables that have `weights`, which it raises.

        Returns why it stopped, and those found (n, V). It is PAUSED if the `effort` ran out, and TOO_DEEP if
        it needed more than `deepest` choices at a time. Raises `ImpossibleEvidence` if there is none.
        """
        ranking = _ranking(self._domains.sizes, weights)
        choices = np.empty(deepest, _CHOICE)
        found = np.empty((wanted, len(weights)), np.int32)
        progress = np.zeros(1, _PROGRESS)
        progress["ranked"] = self._domains.now["removed"]
        end = self.effort + effort
        outcome = PAUSED
        while outcome == PAUSED and self.effort < end:
            checkpoint()
            pause = math.ceil(min(self.effort + SLICE, end))
            outcome = _search(*self._arguments, ranking, preferences, choices, found, progress, pause)
        found = found[: progress["found"][0]]
        if outcome == EXHAUSTED and not len(found):
            raise ImpossibleEvidence
        return outcome, found


@loop
def _search(
    cliques: Cliques,
    network: Network,
    domains: Domains,
    ranking: Ranking,
    preferences: np.ndarray,
    choices: np.ndarray,
    found: np.ndarray,
    progress: np.ndarray,
    pause: int,
) -> int:
    now = domains.now[0]
    so_far = progress[0]
    while True:
        outcome = propagate(cliques, network, domains, pause)
        if outcome == PAUSED:
            return PAUSED
        if outcome == CONSISTENT:
            _rank_owners(network, domains, ranking, so_far.ranked, now.removed)
            so_far.ranked = now.removed
            variable = ranking.tournament.winners[1]
            if ranking.tournament.scores[variable] < np.inf:
                if so_far.depth == len(choices):
                    return TOO_DEEP
                _choose(cliques, network, domains, preferences, variable, choices[so_far.depth])
                so_far.depth += 1
                continue
            _write_down(cliques, domains, found[so_far.found])  # every variable has its state
            so_far.found += 1
            if so_far.found == len(found):
                return ENOUGH
        else:
            _blame(cliques, domains, ranking, now.revised)

        # Take the latest choice back, and rule its state out.
        if so_far.depth == 0:
            return EXHAUSTED
        so_far.depth -= 1
        choice = choices[so_far.depth]
        removed = now.removed
        undo(network, domains, choice.removed, choice.narrowed)
        _rank_owners(network, domains, ranking, choice.removed, removed)
        so_far.ranked = choice.removed
        remove(cliques, network, domains, choice.state)


@inline
def _choose(
    cliques: Cliques,
    network: Network,
    domains: Domains,
    preferences: np.ndarray,
    variable: int,
    choice: np.record,
) -> None:
    """Leave the variable only its preferred state, and note that in `choice`."""
    states = range(cliques.offsets[variable], cliques.offsets[variable + 1])
    best = -1
    for state in states:
        if domains.alive[state] and (best < 0 or preferences[state] < preferences[best]):
            best = state
    choice.state = best
    choice.removed = domains.now[0].removed
    choice.narrowed = domains.now[0].narrowed
    for state in states:
        if domains.alive[state] and state != best:
            remove(cliques, network, domains, state)


@inline
def _write_down(cliques: Cliques, domains: Domains, states: np.ndarray) -> None:
    for variable in range(len(states)):
        states[variable] = domains.states[cliques.offsets[variable]] - cliques.offsets[variable]
    domains.now[0].effort += len(states)


@inline
def _blame(cliques: Cliques, domains: Domains, ranking: Ranking, constraint: int) -> None:
    """Raise the weights of a constraint's variables."""
    if constraint < len(cliques.kinds):
        for variable in cliques.variables[cliques.starts[constraint] : cliques.starts[constraint + 1]]:
            ranking.weights[variable] += 1
            _rank(domains.sizes, ranking, variable)
    else:
        total = domains.totals[constraint - len(cliques.kinds)]
        for summand in range(total.start, total.stop):
            variable = np.int32(domains.summands[summand].variable)
            ranking.weights[variable] += 1
            _rank(domains.sizes, ranking, variable)
        domains.now[0].effort += total.stop - total.start


@inline
def _rank_owners(network: Network, domains: Domains, ranking: Ranking, start: int, stop: int) -> None:
    """Rank the variables of the states in this part of the trail again."""
    for state in domains.trail[start:stop]:
        _rank(domains.sizes, ranking, network.owners[state])
    domains.now[0].effort += stop - start


@inline
def _rank(sizes: np.ndarray, ranking: Ranking, variable: int) -> None:
    """Bring a variable's score up to date."""
    score = sizes[variable] / ranking.weights[variable] if sizes[variable] > 1 else np.inf
    if score != ranking.tournament.scores[variable]:
        set_score(ranking.tournament, variable, score)


def _ranking(sizes: np.ndarray, weights: np.ndarray) -> Ranking:
    scores = np.full(len(sizes), np.inf)
    np.divide(sizes, weights, out=scores, where=(sizes > 1) & (weights > 0))
    return Ranking(weights, tournament_of(scores))


@loop
def _forbid(cliques: Cliques, network: Network, domains: Domains, unary: np.ndarray) -> None:
    for state in range(len(unary)):
        if unary[state] == np.inf:
            remove(cliques, network, domains, state)
