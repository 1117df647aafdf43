"""Where the Gibbs sampler's chains start, and how long they run. None of it changes what they sample.

A new contour must pay for two ends at every level, so chains of the whole model are slow to find faint ones.
They therefore start where chains of the one-level model end.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

import msrf_graph as mg
from msrf_patterns.factor import Patterns, graph_of
from msrf_patterns.model import PatternModel

_CHAINS = 2
_START_SHARE = 15  # one sweep of the one-level model, for so many that are kept
_SURE = 4.0  # nats of evidence at which a pixel starts on
_ROUGH_SWEEPS = 40
_NOT_JUDGED = math.inf  # the tolerance of a run whose ends are wanted, and not its marginals

# A run has converged if its error is under this share of the figure's area, or this much a pixel.
_TOLERATED_SHARE = 0.25
_TOLERATED_ERROR = 0.002


def costs_of(gaps: np.ndarray) -> np.ndarray:
    """Costs (H, W, 2) from gaps that may be infinite either way."""
    return np.stack([np.maximum(-gaps, 0), np.maximum(gaps, 0)], axis=-1)


def default_sampler(sweeps: int) -> mg.Gibbs:
    return mg.Gibbs(sweeps, burn_in=0, chains=_CHAINS)


def prepared(gibbs: mg.Gibbs, patterns: Patterns, gaps: np.ndarray, rng: np.random.Generator) -> mg.Gibbs:
    """The sampler, with whatever it leaves open chosen to suit a field of patterns."""
    if gibbs.hot is None:
        gibbs = attrs.evolve(gibbs, hot=1.0)  # any hotter, and the contours melt for good
    if gibbs.init is not None:
        return gibbs
    starts = _on_one_level(patterns, gaps, gibbs.chains, max(gibbs.sweeps // _START_SHARE, 2), rng).ends
    if gibbs.tolerance is None:
        on = float(np.mean([start["x"] for start in starts]))
        gibbs = attrs.evolve(gibbs, tolerance=max(_TOLERATED_SHARE * min(on, 1 - on), _TOLERATED_ERROR))
    return attrs.evolve(gibbs, init=starts)


def rough_posterior(model: PatternModel, gaps: np.ndarray) -> np.ndarray:
    """p(pixel on), given each pixel's own gap, in a fraction of a second."""
    return _on_one_level(model.factor, gaps, _CHAINS, _ROUGH_SWEEPS, np.random.default_rng(0))["x"][..., 1]


def draws(
    model: PatternModel, shape: tuple[int, int], n: int, sweeps: int, rng: np.random.Generator
) -> np.ndarray:
    """The ends of n chains on the prior, which spend the first half of their sweeps on one level."""
    ends: Sequence[Mapping[Any, Any]] = [{"x": np.zeros(shape, bool)}] * n
    for stage in (model.one_level(), model):
        gibbs = mg.Gibbs(2, sweeps // 2, n, init=ends, tolerance=_NOT_JUDGED)
        ends = mg.marginals(graph_of(stage.factor, shape), gibbs, rng=rng).ends
    return np.array([end["x"] for end in ends], bool)


def _on_one_level(
    patterns: Patterns, gaps: np.ndarray, chains: int, sweeps: int, rng: np.random.Generator
) -> mg.Marginals:
    """A run of the one-level model that proposes the patterns' moves. Its second half is kept."""
    assert patterns.proposal is not None
    graph = graph_of(Patterns(patterns.proposal[None]), gaps.shape, costs_of(gaps))
    kept = max(sweeps // 2, 2)
    gibbs = mg.Gibbs(kept, sweeps - kept, chains, init=[{"x": gaps < -_SURE}] * chains, tolerance=_NOT_JUDGED)
    return mg.marginals(graph, gibbs, rng=rng)
