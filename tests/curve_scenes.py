"""Generated photographs of dark wavy curves on grainy ground, with their labels."""

import numpy as np
from scipy import ndimage


def scene(seed, side=64, width=2.5, grain=0.05):
    """A colour photograph, from 0 to 1, and its labels."""
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[:side, :side] / side
    on = np.zeros((side, side), bool)
    for across, along in [(rows, columns), (columns, rows)]:
        middle = rng.uniform(0.3, 0.7) + 0.12 * np.sin(rng.uniform(3, 6) * along + rng.uniform(0, 6))
        on |= np.abs(across - middle) * side < width / 2
    ground = 1 - 0.2 * ndimage.gaussian_filter(on.astype(float), 0.5) + rng.normal(0, grain, on.shape)
    light = 0.5 + 0.2 * columns
    return (ground * light)[..., None].clip(0, 1) * [1.0, 0.8, 0.6], on


def scenes(count, **settings):
    """The photographs, and the labels."""
    photographs, labels = zip(*(scene(seed, **settings) for seed in range(count)))
    return list(photographs), list(labels)


def detector_output(on, seed):
    """The probabilities of a poor detector: timid, broken and speckled."""
    noise = np.random.default_rng(seed).normal(0, 0.14, on.shape)
    return (0.1 + 0.35 * on + noise).clip(0, 1)
