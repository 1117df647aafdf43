"""Learn the context network from binary maps: crop, turn, add fresh noise, and lower the cross-entropy.

With z = gap + context, a pixel is on with probability p = 1 / (1 + e^z). The loss is -ln of the probability
of its true value x, and its gradient in z is x - p.

Steps follow Muon (Keller Jordan and others): each layer moves along its mean gradient with all singular
values set to about 1, so that rare directions are learned as fast as common ones.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from msrf_graph.kernels import in_parallel, one_blas_thread
from msrf_patterns.context.network import SIZE, Context, filters_of, run
from msrf_patterns.observations import Noise

_CROPS = 8  # in a step
_CROP = 96  # pixels across: more than the network sees at once
_AS_GIVEN = 0.6  # the share of crops under the given noise. The others' evidence is so many times as strong:
_WEAKEST = 0.55
_STRONGEST = 3.5

_FIRST_GAIN = 0.6  # of a layer at the start: under 1, as residual layers add up
_RATE = 0.015
_WARM_UP = 30  # steps, over which the rate rises
_COOLING = 0.8  # the last share of the steps, over which it falls to 0
_MOMENTUM = 0.9
_DECAY = 0.02
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # Muon's odd polynomial, which carries (0, 1] close to 1
_NEWTON_SCHULZ_STEPS = 5


class ContextLearner:
    """A step at a time, as `mg.Learner` is. Each crop has its own seed, so a run can resume exactly."""

    def __init__(self, maps: Sequence[np.ndarray], noises: Sequence[Noise], steps: int, seed: int) -> None:
        self.maps = maps
        self.noises = noises
        self.steps = steps
        self.seed = seed
        self.taken = 0
        self.weights = np.random.default_rng(seed).standard_normal(SIZE, np.float32)
        for filters in filters_of(self.weights):
            filters *= _FIRST_GAIN / math.sqrt(filters[..., 0].size)
        self.velocity = np.zeros_like(self.weights)

    @property
    def done(self) -> bool:
        return self.taken >= self.steps

    @property
    def context(self) -> Context:
        return Context(self.weights)

    def step(self) -> None:
        rate = _RATE * min(1, (self.taken + 1) / _WARM_UP, (1 - self.taken / self.steps) / _COOLING)
        with one_blas_thread():
            gradient = sum(in_parallel(partial(self._gradient_of_crop, self.taken), range(_CROPS)))
            velocity = _MOMENTUM * self.velocity + gradient
            directions = in_parallel(_orthogonal, filters_of(gradient + _MOMENTUM * velocity))
        self.weights = (1 - rate * _DECAY) * self.weights - rate * np.concatenate(directions, axis=None)
        self.velocity = velocity
        self.taken += 1

    def _gradient_of_crop(self, step: int, crop: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, step, crop])
        truth = crop_of(self.maps[rng.integers(len(self.maps))], _CROP, rng)
        noise = self.noises[crop % len(self.noises)]
        if rng.random() > _AS_GIVEN:
            noise = noise.with_evidence_times(math.exp(rng.uniform(math.log(_WEAKEST), math.log(_STRONGEST))))
        return gradient_of(self.weights, noise.gaps(noise.corrupt(truth, rng)), truth)

    def state(self) -> dict[str, Any]:
        return {"weights": self.weights, "velocity": self.velocity, "taken": self.taken}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.weights = state["weights"]
        self.velocity = state["velocity"]
        self.taken = int(state["taken"])


def gradient_of(weights: np.ndarray, gaps: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The gradient (SIZE,) of one image's cross-entropy."""
    gradient = np.empty_like(weights)
    context, back = run(gaps, zip(filters_of(weights), filters_of(gradient)))
    back(truth - expit(-(gaps + context)))
    return gradient


def crop_of(image: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """A square at a random place, turned and mirrored at random."""
    top, left = (rng.integers(max(size - side, 0) + 1) for size in image.shape)
    crop = image[top : top + side, left : left + side]
    if rng.random() < 0.5:
        crop = crop.T
    return np.rot90(crop, int(rng.integers(4)))


def _orthogonal(filters: np.ndarray) -> np.ndarray:
    """The filters as a matrix with a column an output, and with singular values of about 1."""
    matrix = filters.reshape(-1, filters.shape[-1])
    matrix = matrix / (np.linalg.norm(matrix) + np.finfo(np.float32).tiny)
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix.T @ matrix
        matrix = linear * matrix + matrix @ (cubic * gram + quintic * gram @ gram)
    return matrix
