"""Follows the gradient of a likelihood to its maximum, with the prior and the penalties."""

import math
from collections import deque
from typing import NamedTuple, Protocol

import numpy as np

from msrf_graph.learning.design import Design
from msrf_graph.learning.lbfgs import Preconditioner, iterates
from msrf_graph.learning.settings import TOLERANCE, Settings, Watch, share_done
from msrf_graph.learning.tying import Tying

_LOOKED_BACK = 5  # iterations, since one alone may gain little by chance
_NUDGE = 0.05  # nats; enough to leave a saddle
_UNCERTAINTY = 0.05  # a guess at the variances of a variable's states, summed, in a model that fits


class LikelihoodFunction(Protocol):
    """The likelihood of some examples, as a function of the vector of parameters."""

    values_seen: float
    """The number of observed values, weighted."""
    designs: list[Design]
    """One for each `Linear`."""
    to_nudge: np.ndarray
    """The parameters that start with a little noise. Tables that treat hidden states alike are a saddle."""

    def negative_log(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """-ln(likelihood), and its gradient."""


class Maximum(NamedTuple):
    parameters: np.ndarray
    converged: bool
    iterations: int
    log_likelihood: float


def maximise(likelihood: LikelihoodFunction, tying: Tying, settings: Settings, watch: Watch) -> Maximum:
    """It has converged when the last few steps gained no more than the tolerance, nor would the next."""
    l2 = settings.l2 * tying.penalised
    l1 = settings.l1 * tying.penalised if settings.l1 else None

    def loss(moved: np.ndarray) -> tuple[float, np.ndarray]:
        """What is minimised, and its gradient, when the free numbers have moved so far from their start."""
        parameters = tying.normalised(tying.start + moved)
        value, gradient = likelihood.negative_log(parameters)
        pull = l2 * moved
        value += tying.prior @ parameters + pull @ moved / 2
        return value, tying.in_free_numbers(gradient + tying.prior, parameters) + pull

    start = np.zeros(tying.size)
    start[likelihood.to_nudge] = np.random.default_rng(0).normal(0, _NUDGE, len(likelihood.to_nudge))
    _, first_gradient = loss(start)
    precondition = _preconditioner(likelihood, tying, settings.l2, first_gradient)
    tolerance = settings.tolerance * likelihood.values_seen
    values: deque[float] = deque(maxlen=_LOOKED_BACK + 1)
    for iteration, (point, expected_gain) in enumerate(iterates(loss, start, l1, precondition)):
        values.append(point.value)
        gain = max(values[0] - point.value, expected_gain) if iteration >= _LOOKED_BACK else math.inf
        watch(share_done(iteration, gain, likelihood.values_seen, settings), "L-BFGS")
        if gain <= tolerance or iteration >= settings.steps:
            converged = gain <= tolerance
            break
    else:  # floating point sees no lower point
        converged = expected_gain <= max(settings.tolerance, TOLERANCE) * likelihood.values_seen
    parameters = tying.normalised(tying.start + point.parameters)
    negative_log, _ = likelihood.negative_log(parameters)
    return Maximum(parameters, bool(converged), iteration, -float(negative_log))


def _preconditioner(
    likelihood: LikelihoodFunction, tying: Tying, l2: float, gradient: np.ndarray
) -> Preconditioner:
    """A guess at the inverse curvature, so that neither the unit of a feature nor its rarity slows the fit.

    A count's variance grows with the count. Of that, the first gradient gives a hint.
    """
    states = max((design.weights.shape[1] for design in likelihood.designs), default=2)
    variance = _UNCERTAINTY / states
    counts = np.abs(gradient) + likelihood.values_seen / tying.sizes()
    curvature = l2 + 2 * variance * counts
    for design in likelihood.designs:
        design.guess_curvature(variance, l2, curvature)
    inverse = (1 / curvature).astype(np.float32)

    def precondition(slope: np.ndarray) -> np.ndarray:
        product = slope * inverse
        for design in likelihood.designs:
            design.whiten(slope, product)
        return product

    return precondition
