"""The offers of noisy-OR cliques.

A cause that is on *fires* with its strength, the leak fires with its own, and the effect is on if any does. A
strength s is also a *hazard* -ln(1 - s), and with the effect off, a clique costs the sum of its hazards.
"""

import math
from typing import ClassVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

from msrf_graph.errors import TooLarge
from msrf_graph.factors.noisy_or import minimising
from msrf_graph.factors.noisy_or.knapsack import Knapsacks
from msrf_graph.factors.shared import firing
from msrf_graph.factors.shared.costs import either, posterior_from, softmin, sum_of_others
from msrf_graph.factors.shared.rows import add_shared, add_small, chain_order
from msrf_graph.factors.table import Table
from msrf_graph.kernels import callback
from msrf_graph.model.builder import Builder
from msrf_graph.model.factor import Factor
from msrf_graph.model.family import Costs, Effort, Family, Posterior, Sums

MOST_IN_A_TABLE = 4
"""Causes up to which a table is smaller than an expansion, and faster than any offer but `sums`."""

_PATIENCE = 1 << 23  # choices of causes that `least` tries for a clique, which takes under a second
_MOST_TABULATED = 27  # causes, whose table takes 2 GiB
_NANOSECONDS = 200  # roughly, for each variable
_BYTES = 300

# The totals of `sums`: the hazards of the strong and of the weak causes that are on, the number of sure
# causes that are on, and the effect.
# Weak hazards have a total of their own, since rounding them as the strong ones are would lose their digits.
_STRONG, _WEAK, _SURE, _EFFECT = range(4)
_WEAKEST_STRONG = 2.0**-20  # as a share of the sum of the hazards
_EXACT_BITS = 52  # of a float64's 53, which leaves one for the rounding up

_IMPLIES = Table([[0.0, 0.0], [np.inf, 0.0]])  # if the first variable is on, so is the second


def _hazards(strengths: ArrayLike) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return -np.log1p(np.negative(strengths))


def cost_of(states: np.ndarray, strengths: np.ndarray, leak: ArrayLike) -> np.ndarray:
    """-ln p(effect | causes), for states (..., causes + 1) whose last is the effect's."""
    total = _hazards(leak) + np.where(states[..., :-1], _hazards(strengths), 0).sum(axis=-1)
    return np.where(states[..., -1], firing.cost_of_firing(total), total)


@callback
def _link(totals: np.ndarray, leak: np.ndarray) -> float:
    total = np.inf if totals[_SURE] else totals[_STRONG] + totals[_WEAK] + leak[0]
    return -math.log(-math.expm1(-total)) if totals[_EFFECT] else total


def _summable(hazards: np.ndarray) -> np.ndarray:
    """Rounded up to so few digits that no sum within a row is rounded, nor any difference of such sums."""
    _, exponents = np.frexp(hazards.sum(axis=1, keepdims=True))
    return np.ldexp(np.ceil(np.ldexp(hazards, _EXACT_BITS - exponents)), exponents - _EXACT_BITS)


@attrs.frozen(eq=False)
class NoisyOrs(Family):
    conditional: ClassVar[bool] = True

    strengths: np.ndarray  # (n, causes)
    leaks: np.ndarray  # (n,)

    def cost(self, states: np.ndarray) -> np.ndarray:
        return cost_of(states, self.strengths, self.leaks)

    def expand(self, builder: Builder, minimise: bool) -> None:
        add_small(builder, self)

    def sums(self) -> Sums:
        sure = self.strengths == 1
        hazards = np.where(sure, 0, _hazards(self.strengths))
        weak = hazards < _WEAKEST_STRONG * hazards.sum(axis=1, keepdims=True)
        slots = np.full((*self.variables.shape, 2), _EFFECT)
        slots[:, :-1] = np.select([sure, weak], [_SURE, _WEAK], _STRONG)[..., None]
        terms = np.zeros(slots.shape)
        terms[:, :-1, 1] = np.select([sure, weak], [1, _summable(hazards * weak)], _summable(hazards))
        terms[:, -1, 1] = 1
        leaks = np.broadcast_to(_hazards(self.leaks)[:, None, None], (len(self), _EFFECT + 1, 1))
        return Sums(slots, terms, leaks, _link)


class LongNoisyOrs(NoisyOrs):
    """With too many causes for a table."""

    def expand(self, builder: Builder, minimise: bool) -> None:
        """Either way, an effect that is observed to be off leaves its causes independent."""
        if minimise:
            self._add_gates(builder)
        else:
            self._add_chain(builder)

    def messages(self, incoming: np.ndarray, minimise: bool) -> np.ndarray:
        incoming = np.asarray(incoming, float)
        if_off, if_on = self._minimised(incoming) if minimise else self._summed(incoming)
        effect = incoming[:, -1, :, None, None]
        messages = either(if_off + effect[:, 0], if_on + effect[:, 1], minimise)
        # The message to the effect is that to the leak, which has its place there and is always on.
        messages[:, -1, 0] = if_off[:, -1, 1]
        messages[:, -1, 1] = if_on[:, -1, 1]
        return messages

    def least(self, costs: Costs) -> np.ndarray:
        """The better of the best states with the effect off, and with it on."""
        singles = np.asarray(costs.singles, float)
        causes = singles[:, :-1]
        hazards = _hazards(self.strengths)
        options = np.zeros((2, *self.variables.shape), np.int64)  # the best states, by the effect's state
        options[0, :, :-1] = causes[..., 1] + hazards < causes[..., 0]
        options[1, :, -1] = 1
        rows = np.flatnonzero(singles[:, -1, 1] < np.inf)
        knapsacks = Knapsacks.of(
            minimising.extras_of(causes[rows]), hazards[rows], _hazards(self.leaks[rows])
        )
        options[1, rows, :-1], proved = knapsacks.cheapest(_PATIENCE)
        if not proved.all():
            raise TooLarge(
                f"the likeliest causes of a NoisyOr are a knapsack, and one with {hazards.shape[1]:,} "
                f"causes is not solved after {_PATIENCE:,} choices; the backend 'loopy-bp' finds a good one"
            )
        own = np.where(options, singles[..., 1], singles[..., 0]).sum(axis=-1)
        return options[(own + self.cost(options)).argmin(axis=0), np.arange(len(self))]

    def posterior(self, costs: Costs) -> Posterior:
        return posterior_from(self.messages(costs.singles, minimise=False), costs.singles)

    def draw(self, costs: Costs, count: int, rng: np.random.Generator) -> np.ndarray:
        firing_costs, missing_costs = self._firing_and_missing(costs.singles)
        states, fired = firing.draw(firing_costs, missing_costs, costs.singles[:, -1], count, rng)
        states[..., -1] = fired
        return states

    def effort(self, minimise: bool) -> Effort:
        return Effort(_NANOSECONDS * self.variables.size, _BYTES * self.variables.size)

    def _add_chain(self, builder: Builder) -> None:
        """Latent variables say whether anything has fired so far."""
        order = chain_order(builder, self.variables[:, :-1])
        causes = self.variables[order]
        strengths = self.strengths[order]
        latent = builder.latent(causes[:, 1:].size, 2).reshape(len(self), -1)
        fired = np.column_stack([latent, self.variables[:, -1]])  # after each cause
        first_links = np.column_stack([causes[:, 0], fired[:, 0]])
        add_small(builder, NoisyOrs(first_links, strengths[:, :1], self.leaks))
        # Each later link has two causes, of which the sure one is that something has fired before.
        links = np.stack([fired[:, :-1], causes[:, 1:], fired[:, 1:]], axis=-1).reshape(-1, 3)
        pairs = np.column_stack([np.ones(len(links)), strengths[:, 1:].ravel()])
        add_small(builder, NoisyOrs(links, pairs, np.zeros(len(links))))

    def _add_gates(self, builder: Builder) -> None:
        """The clique sees a cause only while the effect is on. While it is off, a pair pays the hazard."""
        effects = self.variables[:, -1]
        pairs = np.column_stack([self.variables[:, :-1].ravel(), effects.repeat(self.strengths.shape[1])])
        tables = np.zeros((len(pairs), 2, 2))
        tables[:, 1, 0] = _hazards(self.strengths).ravel()
        add_shared(builder, tables.reshape(-1, 4), pairs)
        gated = builder.derive(_both, pairs, 2)
        builder.add(_IMPLIES, np.column_stack([gated, pairs[:, 1]]))  # said outright, for pruning to use
        variables = np.column_stack([gated.reshape(self.strengths.shape), effects])
        builder.add_family(_Gated(variables, self.strengths, self.leaks))

    # In the rest, the leak takes the effect's place in the scope, as a last cause that is always on.

    def _costs_of_causes(self) -> tuple[np.ndarray, np.ndarray]:
        """The cost of firing in each state, and of missing: (n, arity, 2)."""
        strengths = np.zeros((*self.variables.shape, 2))
        strengths[:, :-1, 1] = self.strengths
        strengths[:, -1, 1] = self.leaks
        with np.errstate(divide="ignore"):
            return -np.log(strengths), _hazards(strengths)

    def _firing_and_missing(self, singles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same, plus the causes' own costs."""
        own = np.array(singles, float)
        own[:, -1] = np.inf, 0
        fires, misses = self._costs_of_causes()
        return own + fires, own + misses

    def _summed(self, incoming: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The messages (n, arity, 2) to the causes if the effect is off, and if it is on."""
        firing_costs, missing_costs = self._firing_and_missing(incoming)
        others = firing.others(softmin(firing_costs), softmin(missing_costs), minimise=False)
        fires, misses = self._costs_of_causes()
        if_off = others.none[..., None] + misses
        if_on = either(others.free[..., None] + fires, others.some[..., None] + misses)
        return if_off, if_on

    def _minimised(self, incoming: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for the least cost. Whether a cause fires is still summed out."""
        _, hazards = self._costs_of_causes()
        _, missing = self._firing_and_missing(incoming)
        if_off = sum_of_others(np.minimum(missing[..., 0], missing[..., 1]))[..., None] + hazards

        if_on = np.zeros(incoming.shape)
        rows = np.flatnonzero(incoming[:, -1, 1] < np.inf)
        few = self.strengths.shape[1] <= minimising.FEW
        solve = minimising.from_all_choices if few else minimising.from_likely_choices
        if_on[rows, :-1], if_on[rows, -1, 1] = solve(
            incoming[rows, :-1], hazards[rows, :-1, 1], hazards[rows, -1, 1]
        )
        return if_off, if_on


def _both(states: np.ndarray) -> np.ndarray:
    return states[..., 0] & states[..., 1]


class _Gated(LongNoisyOrs):
    """What is left after `_add_gates`. No chain has the same least cost, so next comes the whole table."""

    def expand(self, builder: Builder, minimise: bool) -> None:
        if not minimise:
            self._add_chain(builder)
            return
        if self.strengths.shape[1] > _MOST_TABULATED:
            raise TooLarge(
                f"the exact most probable states need the table of a NoisyOr of {self.strengths.shape[1]:,} "
                "causes, as it lies on a loop and its effect may be on"
            )
        for variables, strengths, leak in zip(self.variables, self.strengths, self.leaks):
            builder.add(_Tabulated(strengths, leak), variables[None])


@attrs.frozen(eq=False)
class _Tabulated(Factor):
    """One clique with no family, so that the builder asks for its table, unless that is too large."""

    strengths: np.ndarray
    leak: float

    def cost(self, states: np.ndarray) -> np.ndarray:
        return cost_of(states, self.strengths, self.leak)

    def tabulate(self, shape: tuple[int, ...]) -> np.ndarray:
        totals = _hazards([self.leak])
        for hazard in _hazards(self.strengths[::-1]):
            totals = np.concatenate([totals, totals + hazard])
        return np.column_stack([totals, firing.cost_of_firing(totals)]).ravel()
