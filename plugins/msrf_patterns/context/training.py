"""Learn the context network from binary maps: crop, turn, add fresh noise, and raise the likelihood.

A pixel costs z = gap + context more on than off. The gradient of -ln p(true image) in z is x - p, where x is
the pixel's true value and p is its probability of being on.

The network first learns alone, which is quick: pixels are then independent, and p = 1 / (1 + e^z). It then
learns beside the patterns, with p from short chains. Without that second stage the two would count the same
evidence twice, and restore worse together than either does alone.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

import msrf_graph as mg
from msrf_graph.kernels import in_parallel, one_blas_thread
from msrf_patterns.context import muon
from msrf_patterns.context.network import CONTEXT_SHARE, UNET, Context, filters_of, run
from msrf_patterns.factor import Patterns, graph_of
from msrf_patterns.observations import Noise, with_gaps

_CROPS = 8  # in a step
_CROP = 96  # pixels across: more than the network sees at once
_AS_GIVEN = 0.6  # the share of crops under the given noise. The others' evidence is so many times as strong:
_WEAKEST = 0.55
_STRONGEST = 3.5

_CHAINS = 2  # on each crop
_BURN_IN = 7
_SWEEPS = 10

_RATE_ALONE = 0.015
_RATE_WITH_PATTERNS = 0.002  # there is less to learn, and the gradient is noisier
_DECAY = 0.02


class ContextLearner:
    """A step at a time, as `mg.Learner` is. Each crop has its own seed, so a run can resume exactly."""

    def __init__(self, maps: Sequence[np.ndarray], noises: Sequence[Noise], steps: int, seed: int) -> None:
        self.maps = maps
        self.noises = noises
        self.steps = steps
        self.seed = seed
        self.taken = 0
        self.weights = UNET.first_weights(np.random.default_rng(seed))
        self.velocity = np.zeros_like(self.weights)
        self.patterns: Patterns | None = None

    def join(self, patterns: Patterns, alone: Context) -> None:
        """Go on from a network that learned alone, beside the patterns that `restore` will use."""
        self.patterns = patterns
        self.weights = alone.weights.astype(np.float32)

    @property
    def done(self) -> bool:
        return self.taken >= self.steps

    @property
    def context(self) -> Context:
        return Context(self.weights)

    def step(self) -> None:
        rate = _RATE_WITH_PATTERNS if self.patterns else _RATE_ALONE
        rate *= muon.schedule(self.taken, self.steps)
        with one_blas_thread():
            gradient = np.sum(in_parallel(partial(self._gradient_of_crop, self.taken), range(_CROPS)), axis=0)
            direction, velocity = muon.direction(UNET, gradient, self.velocity)
        self.weights = (1 - rate * _DECAY) * self.weights - rate * direction
        self.velocity = velocity
        self.taken += 1

    def _gradient_of_crop(self, step: int, crop: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, step, crop])
        truth = _crop_of(self.maps[int(rng.integers(len(self.maps)))], _CROP, rng)
        noise = self.noises[crop % len(self.noises)]
        if rng.random() > _AS_GIVEN:
            noise = noise.with_evidence_times(math.exp(rng.uniform(math.log(_WEAKEST), math.log(_STRONGEST))))
        return gradient_of(self.weights, noise.gaps(noise.corrupt(truth, rng)), truth, self.patterns, rng)

    def state(self) -> dict[str, Any]:
        return {"weights": self.weights, "velocity": self.velocity, "taken": self.taken}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.weights = state["weights"]
        self.velocity = state["velocity"]
        self.taken = int(state["taken"])


def gradient_of(
    weights: np.ndarray,
    gaps: np.ndarray,
    truth: np.ndarray,
    patterns: Patterns | None = None,
    rng: np.random.Generator | None = None,
) -> np.ndarray:
    """The gradient (SIZE,) of -ln p(truth)."""
    gradient = np.empty_like(weights)
    context, back = run(gaps, zip(filters_of(weights), filters_of(gradient)))
    if patterns is None:
        back(truth - expit(-(gaps + context)))
    else:
        on = _marginals(patterns, gaps + CONTEXT_SHARE * context, rng)
        back(CONTEXT_SHARE * (truth - on))
    return gradient


def _marginals(patterns: Patterns, gaps: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    graph = graph_of(patterns, gaps.shape, with_gaps(gaps))
    gibbs = mg.Gibbs(_SWEEPS, _BURN_IN, _CHAINS, init=[{"x": gaps < 0}] * _CHAINS, tolerance=math.inf)
    return mg.marginals(graph, gibbs, rng=rng)["x"][..., 1].astype(gaps.dtype)


def _crop_of(image: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """A square at a random place, turned and mirrored at random."""
    top, left = (rng.integers(max(size - side, 0) + 1) for size in image.shape)
    crop = image[top : top + side, left : left + side]
    if rng.random() < 0.5:
        crop = crop.T
    return np.rot90(crop, int(rng.integers(4)))
