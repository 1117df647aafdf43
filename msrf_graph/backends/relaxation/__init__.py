"""Relaxation labeling (Rosenfeld, Hummel and Zucker, 1976), for cliques of any arity.

Each variable holds a distribution p. A cost becomes a compatibility, C = top - cost >= 0, and

    support_v(x) = base + sum over v's cliques, the unary included, of E[C | x_v = x]
    p_v(x) <- p_v(x) support_v(x) / normaliser

This is a Baum-Eagon step, so it never raises the expected energy. The base is a typical cost, so the steps
are the same in any unit of cost. Marginals from a given `init` are the setting of Latecki et al. (2008), and
follow their Eqs. 11-12 to the letter: the base is 1, and pair costs of -C have the compatibility C.

A derived variable takes its distribution from its inputs' and hands its support back to them; a finite
penalty in place of its definition leaves it stuck.

    supports   the supports, and the expectations for cliques with tables
    totals     the expectations for families that are sums
"""

from typing import ClassVar

import attrs
import numpy as np

from msrf_graph.backends.relaxation.supports import Supports, largest_difference
from msrf_graph.backends.shared.arrays import cheapest
from msrf_graph.backends.shared.backend import Iterative, Run, Solution, setting
from msrf_graph.backends.shared.feasibility import prune, refute
from msrf_graph.backends.shared.rounding import round_off
from msrf_graph.model.evidence import ByNode, starting_weights
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field

_PATIENCE = 15  # iterations for which the leading labels must hold
_TOLERANCE = 1e-5
_ROUNDING = 1e-15  # a change of a probability that is no change
_NOISE = 0.05  # in the starting weights, since uniform labels are a fixed point of any symmetric model
# Beside one huge cost, a step is small although its slope is not. So the slope, in typical costs, must be
# within this factor of the tolerance too. An ordinary support is some tens of typical costs.
_SLOPE = 100


@attrs.frozen
class Relaxation(Iterative):
    """MAP, and its soft labels as (inexact) marginals. Its trace is the expected energy.

    It starts from `init`, or from uniform labels with a little noise, and stops when no probability
    changes by `tolerance` and the change is shrinking. MAP also stops when the leading labels are those of
    15 iterations ago, have the most support, and no single change improves them. `tolerance=0` runs every
    iteration.
    """

    name: ClassVar[str] = "relaxation"
    takes_families: ClassVar[bool] = True

    iterations: int = setting(2000, 1)
    tolerance: float = setting(_TOLERANCE, 0.0)
    init: ByNode | None = attrs.field(default=None, eq=False, repr=False)

    def start(self, field: Field, query: str, rng: np.random.Generator) -> Run:
        return _Relaxing(self, field, query, rng)


class _Relaxing(Run):
    """The labels are those of the expanded model, and an assignment is one of the `declared` model."""

    def __init__(self, settings: Relaxation, declared: Field, query: str, rng: np.random.Generator) -> None:
        self.settings = settings
        self.query = query
        self.field = prune(declared.expanded(_has_totals))
        # Latent variables are summed out, so where there are any, the energy is only the declared model's.
        self.declared = self.field if self.field.declared == declared.declared else declared
        follows_latecki = query == "marginals" and settings.init is not None
        self.supports = Supports(self.field, literal=follows_latecki)
        # These three have a number for each state, laid out as `Columns` says.
        self.p = self._normalised(self.supports.columns.to_lanes(self._starting_weights(rng)))
        self.spare = np.empty(len(self.p))  # it takes turns with `p`, so that a step allocates nothing
        self.support, _ = self.supports.at(self.p)
        self.trace: list[float] = []
        self.change = 0.0  # the largest of a probability, in the last step
        self.converged = False
        self.leaders = np.empty(0)  # when they were last looked at

    def step(self) -> None:
        """p <- p * support / normaliser, and then the supports at the new p."""
        p = self._normalised(np.multiply(self.p, self.support, out=self.spare))
        change = largest_difference(p, self.p)
        self.converged = self._has_converged(change)
        self.change = change
        self.p, self.spare = p, self.p
        self.support, energy = self.supports.at(p)
        self.trace.append(energy)
        self.done = len(self.trace) == self.settings.iterations or self._may_stop()

    def solution(self) -> Solution:
        values = self.supports.columns.to_flat(self.p)
        converged = self.converged
        if self.query == "most_probable":
            leaders = self._leaders(values)
            values = self._rounded(values)
            converged = converged or np.array_equal(values[: len(leaders)], leaders)
        else:
            refute(self.field, -values)
        advice = f"labels still change by {self.change:.2g}; raise iterations"
        return Solution(values, converged=converged, trace=tuple(self.trace), advice=advice)

    def _starting_weights(self, rng: np.random.Generator) -> np.ndarray:
        field = self.field
        weights = starting_weights(field, self.settings.init)
        if self.settings.init is None:
            weights += _NOISE * rng.random(len(weights))
        allowed = field.unary < np.inf
        if allowed.all():
            return weights
        is_overruled = np.add.reduceat(weights * allowed, field.offsets[:-1]) == 0  # by the evidence
        weights[is_overruled.repeat(field.cardinalities)] = 1
        return np.where(allowed, weights, 0.0)

    def _normalised(self, weights: np.ndarray) -> np.ndarray:
        for labels in self.supports.columns.split(weights):
            labels /= labels.sum(axis=0)
        return weights

    # When to stop

    def _has_converged(self, change: float) -> bool:
        tolerance = self.settings.tolerance or _TOLERANCE
        is_shrinking = change < self.change or change <= _ROUNDING
        return change < tolerance and is_shrinking and self._slope() < _SLOPE * tolerance

    def _slope(self) -> float:
        """The most that any label's support is above its variable's mean, weighted by its probability."""
        split = self.supports.columns.split
        gains = []
        for labels, support in zip(split(self.p), split(self.support)):  # (states, variables)
            mean = (labels * support).sum(axis=0)
            gains.append((labels * (support - mean)).max())
        return max(gains, default=0.0) / self.supports.typical

    def _may_stop(self) -> bool:
        if not self.settings.tolerance:
            return False
        if self.converged:
            return True
        return self.query == "most_probable" and len(self.trace) % _PATIENCE == 0 and self._has_settled()

    def _has_settled(self) -> bool:
        """Whether the leading labels are as before, have the most support, and are a local minimum."""
        to_flat = self.supports.columns.to_flat
        labels = to_flat(self.p)
        before = self.leaders
        self.leaders = self._leaders(labels)
        if not np.array_equal(self.leaders, before):
            return False
        best_supported = self._leaders(to_flat(np.where(self.p > 0, self.support, 0)))
        if not np.array_equal(best_supported, before):
            return False
        if self.declared.energy(self.declared.completed(before)) == np.inf:
            return False
        return np.array_equal(self._rounded(labels)[: len(before)], before)

    # From labels to states

    def _leaders(self, weights: np.ndarray) -> np.ndarray:
        """Each declared variable's state of most weight."""
        return cheapest(self.field.offsets, -weights)[: self.declared.declared]

    def _rounded(self, labels: np.ndarray) -> np.ndarray:
        """An allowed assignment of the declared model, near to these flat labels."""
        if self.declared is self.field:
            return round_off(self.field, -labels)
        shared = self.declared.offsets[self.declared.declared]
        preferences = np.zeros(len(self.declared.unary))
        preferences[:shared] = -labels[:shared]
        return round_off(self.declared, preferences)


def _has_totals(family: Family) -> bool:
    """Whether its cost is a sum of tables over totals, of which expectations can be taken."""
    return family.offers("sums") and family.sums().link is None
