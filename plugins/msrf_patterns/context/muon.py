"""Muon (Keller Jordan and others), the rule by which a U-Net's weights are learned.

Each layer moves along its mean gradient with all singular values set to about 1, so that rare directions are
learned as fast as common ones.
"""

import numpy as np

from msrf_graph.kernels import in_parallel
from msrf_patterns.context.unet import UNet

_WARM_UP = 30  # steps, over which the rate rises
_COOLING = 0.8  # the last share of the steps, over which it falls to 0
_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # an odd polynomial, which carries (0, 1] close to 1
_NEWTON_SCHULZ_STEPS = 5


def schedule(taken: int, steps: int) -> float:
    """The share of the full rate for the next step."""
    return min(1, (taken + 1) / _WARM_UP, (1 - taken / steps) / _COOLING)


def direction(unet: UNet, gradient: np.ndarray, velocity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The direction against which to move the weights, and the new velocity."""
    velocity = _MOMENTUM * velocity + gradient
    layers = in_parallel(_orthogonal, unet.filters_of(gradient + _MOMENTUM * velocity))
    return np.concatenate(layers, axis=None), velocity


def _orthogonal(filters: np.ndarray) -> np.ndarray:
    """The filters as a matrix with a column an output, and with singular values of about 1."""
    matrix = filters.reshape(-1, filters.shape[-1])
    matrix = matrix / (np.linalg.norm(matrix) + np.finfo(np.float32).tiny)
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix.T @ matrix
        matrix = linear * matrix + matrix @ (cubic * gram + quintic * gram @ gram)
    return matrix
