"""Learning on a template that is a chain, with all its examples solved together.

The gradient of -ln(likelihood) in a cost is how often the examples use that cost, less how often the model
would. Where they hide steps, the first is expected too, from a second pass that is held to what they show.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree import chains
from msrf_graph.backends.junction_tree.chains import Chains
from msrf_graph.kernels import in_parallel
from msrf_graph.learning.design import Design
from msrf_graph.learning.problem import forbidden
from msrf_graph.learning.tying import Tying
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.configurations import configurations
from msrf_graph.model.factor import Factor
from msrf_graph.templates.chain import ChainCosts, Sequences, later_steps


class Counts(NamedTuple):
    """ln Z, and how often each cost is expected to count, summed over some examples with their weights."""

    log_z: float
    first: np.ndarray  # (K,)
    pair: np.ndarray  # (K, K)
    steps: np.ndarray  # (N, K)
    between: np.ndarray | None  # (pairs of neighbours, K, K), if those have features

    def less(self, other: "Counts") -> "Counts":
        between = None
        if self.between is not None and other.between is not None:
            between = self.between - other.between
        return Counts(
            self.log_z - other.log_z,
            self.first - other.first,
            self.pair - other.pair,
            self.steps - other.steps,
            between,
        )


class Part(NamedTuple):
    """Some examples, which one thread takes."""

    sequences: Sequences
    first: int  # the number of the first
    weights: np.ndarray | None  # (examples,), or None if all are 1

    def expected(self, own: Chains) -> Counts:
        """The counts that the model expects, by the forward-backward algorithm."""
        found = chains.smoothed(own, pairs=True, weights=self._of_chains())
        self.check_possible(found.log_z)
        assert found.pairs is not None
        between = None
        if self.sequences.chain.has_pair_features:
            between = found.pairs[later_steps(own.starts)]
        first = found.marginals[own.starts[:-1]].sum(axis=0)
        return Counts(self.total(found.log_z), first, found.pairs.sum(axis=0), found.marginals, between)

    def held(self, own: Chains) -> Counts:
        """As `expected`, given what the examples show. If that is everything, there is only to count."""
        states = self.sequences.observed
        if states is None or states.min(initial=0) < 0:
            return self.expected(self.sequences.with_evidence(own))
        count = own.unary.shape[1]
        steps = np.arange(len(states))
        later = later_steps(own.starts)
        entries = states[later - 1] * count + states[later]
        energies = own.unary[steps, states]
        energies[later] += own.pair.reshape(len(own.pair), -1)[0 if own.shares_a_table else later, entries]
        log_z = -np.add.reduceat(energies, own.starts[:-1])
        self.check_possible(log_z)

        if self.weights is None:
            weights = np.ones(len(states))
        else:
            weights = self.weights.repeat(self.sequences.lengths)
        marginals = np.zeros_like(own.unary)
        marginals[steps, states] = weights
        between = None
        if self.sequences.chain.has_pair_features:
            between = np.zeros((len(later), count, count))
            between[np.arange(len(later)), states[later - 1], states[later]] = weights[later]
        pair = np.bincount(entries, weights[later], count * count).reshape(count, count)
        return Counts(self.total(log_z), marginals[own.starts[:-1]].sum(axis=0), pair, marginals, between)

    def total(self, log_z: np.ndarray) -> float:
        """The weighted sum over the examples. One of weight 0 may be impossible, and is left out."""
        weights = self._of_chains()
        return float(log_z.sum() if weights is None else log_z[weights > 0] @ weights[weights > 0])

    def check_possible(self, log_z: np.ndarray) -> None:
        weights = self._of_chains()
        impossible = ~(log_z > -np.inf)
        if weights is not None:
            impossible &= weights > 0
        if impossible.any():
            number = self.first + np.flatnonzero(self.sequences.lengths)[impossible.argmax()]
            raise forbidden(f"example {number}")

    def _of_chains(self) -> np.ndarray | None:
        """The weights without those of empty examples."""
        return None if self.weights is None else self.weights[self.sequences.lengths > 0]


def parts_of(sequences: Sequences, weights: np.ndarray) -> list[Part]:
    parts = sequences.parts()
    starts = starts_of(np.array([len(part.lengths) for part in parts])).tolist()
    plain = (weights == 1).all()
    return [
        Part(part, first, None if plain else weights[first:last])
        for part, (first, last) in zip(parts, pairwise(starts))
        if part.lengths.any()
    ]


class SequenceLikelihood:
    """The `LikelihoodFunction` of a chain's states, given its features: a conditional random field."""

    def __init__(self, sequences: Sequences, weights: np.ndarray, tying: Tying) -> None:
        self._chain = sequences.chain
        self._tying = tying
        self._parts = parts_of(sequences, weights)
        self.designs = [
            Design(linear, tying.indices(linear), rows)
            for linear, rows in zip(self._chain.linears, sequences.rows)
        ]
        is_shown = np.full(sequences.starts[-1], sequences.likelihoods is not None)
        if sequences.observed is not None:
            is_shown |= sequences.observed >= 0
        self.values_seen = float(weights.repeat(sequences.lengths) @ is_shown)
        self.to_nudge = np.zeros(0, int)
        if not is_shown.all():
            indices = np.concatenate([self.to_nudge, *map(tying.indices, self._chain.pairs)])
            self.to_nudge = indices[indices >= 0]

    def negative_log(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        chain = self._chain
        made: dict[int, Factor] = {}
        firsts = [self._tying.rebuilt(factor, parameters, made) for factor in chain.firsts]
        pairs = [self._tying.rebuilt(factor, parameters, made) for factor in chain.pairs]
        for design in self.designs:
            design.set(parameters)
        weights = [design.weights for design in self.designs]
        costs = ChainCosts(chain.summed(firsts, 1), chain.summed(pairs, 2), weights)

        def surplus(part: Part) -> Counts:
            own = part.sequences.chains(costs)
            return part.held(own).less(part.expected(own))

        found = in_parallel(surplus, self._parts)
        gradient = np.zeros(len(parameters))
        self._add_counts(chain.firsts, np.sum([own.first for own in found], axis=0), gradient)
        self._add_counts(chain.pairs, np.sum([own.pair for own in found], axis=0), gradient)
        slots = chain.template.slots
        if any(slot.is_unary for slot in slots):
            steps = np.concatenate([own.steps for own in found])
        for slot, design in zip(slots, self.designs):
            if slot.is_unary:
                design.add_gradient(steps, gradient)
            else:
                design.add_gradient(np.concatenate([own.between for own in found]), gradient)
        return -sum(own.log_z for own in found), gradient

    def _add_counts(self, factors: list[Factor], uses: np.ndarray, gradient: np.ndarray) -> None:
        states = configurations(uses.shape, np.arange(uses.size))
        for factor in filter(self._tying.learns, factors):
            indices = self._tying.indices(factor)
            learned = indices >= 0
            np.add.at(gradient, indices[learned], factor.counts(states, uses.ravel())[learned])
