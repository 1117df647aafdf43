"""Where EM starts. States that start alike stay alike, so each needs something of its own."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

import msrf_graph as mg
from msrf_sequence.emissions import Categorical, Gaussian

_STAYING = 0.5  # the extra probability of staying in a state, if states last
_STEPS_CLUSTERED = 2000  # are enough to place the means roughly
_CLUSTERINGS = 2  # runs of k-means, of which the better is kept
_SETTLED = 1e-3  # deviations, by which k-means' mean distance falls in its last round. EM does the rest

# Starts are tried on so many windows of so many steps.
_WINDOWS = 25
_WINDOW = 200


def transitions(states: int, lasting: bool, rng: np.random.Generator) -> np.ndarray:
    """A table (states, states) in which states are `lasting`, or else a random one.

    Most hidden states do last. But EM seldom gets from such a start to a chain that cycles.
    """
    moves = rng.dirichlet(np.ones(states), states)
    if lasting:
        return _STAYING * np.eye(states) + (1 - _STAYING) / states
    return (moves + 1 / states) / 2


def excerpt(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some steps, from windows all over the data, and the lengths of the sequences that they make."""
    total = lengths.sum()
    if total <= _WINDOWS * _WINDOW:
        return np.arange(total), lengths
    windows = np.linspace(0, total - _WINDOW, _WINDOWS).astype(int)[:, None] + np.arange(_WINDOW)
    is_first = np.isin(windows, lengths.cumsum())
    is_first[:, 0] = True
    return windows.ravel(), np.diff(np.flatnonzero(is_first), append=windows.size)


def categorical(counts: np.ndarray, states: int, prior: float, rng: np.random.Generator) -> Categorical:
    """The symbols' frequencies, each multiplied at random for each state."""
    if not len(counts):
        raise mg.ModelError("X has no observations")
    weights = counts * rng.exponential(size=(states, len(counts)))
    return Categorical.of(weights / weights.sum(axis=1, keepdims=True), prior)


def gaussian(vectors: np.ndarray, states: int, full: bool, rng: np.random.Generator) -> Gaussian:
    """The means are those of k-means, and every state has the data's variances."""
    from scipy.cluster.vq import kmeans

    seen = np.flatnonzero(~np.isnan(vectors[:, 0]))
    if not len(seen):
        raise mg.ModelError("X has no observations")
    sample = vectors[rng.choice(seen, _STEPS_CLUSTERED)] if len(seen) > _STEPS_CLUSTERED else vectors[seen]
    spread = sample.std(axis=0)
    spread[spread == 0] = 1
    means = rng.normal(sample.mean(axis=0), spread, (states, len(spread)))  # for the clusters that are empty
    centres, _ = kmeans(sample / spread, min(states, len(sample)), _CLUSTERINGS, _SETTLED, seed=rng)
    means[: len(centres)] = centres * spread
    return Gaussian.of(means, np.broadcast_to(np.diag(spread**2), (states, len(spread), len(spread))), full)


def given_emission(emissions: ArrayLike | None, means: Any, covariances: Any) -> Categorical | Gaussian:
    """The emission for the arguments of `HMM.from_parameters`."""
    if emissions is not None:
        if np.ndim(emissions) != 2:
            raise mg.ModelError(f"the emissions are (states, symbols), not {np.shape(emissions)}")
        return Categorical.of(np.asarray(emissions))
    means = mg.frozen_array(means, "the means")
    covariances = mg.frozen_array(covariances, "the covariances")
    if means.ndim == covariances.ndim == 1:
        means = means[:, None]
        covariances = covariances[:, None]
    if means.ndim != 2 or covariances.shape not in (means.shape, (*means.shape, means.shape[1])):
        raise mg.ModelError(
            f"means of shape {means.shape} do not go with covariances of shape {covariances.shape}"
        )
    if covariances.ndim == 3:
        return Gaussian.of(means, covariances, full=True)
    return Gaussian.of(means, covariances[:, None] * np.eye(means.shape[1]), full=False)


def with_prior(emission: Any, prior: float) -> Categorical | Gaussian:
    return attrs.evolve(emission, prior=prior) if isinstance(emission, Categorical) else emission
