"""The stereo energies of Szeliski et al. (2008), on Middlebury's Tsukuba and Teddy."""

from pathlib import Path

import numpy as np
from PIL import Image

# labels, the data cost's cap, the pair cost's slope and reach, and its factor under a colour step
SETTINGS = {"tsukuba": (16, 765, 20, 2, 2, 8), "teddy": (60, 48, 10, 1, 3, 10)}


def _range(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest of each pixel and its half-pixel means to the left and right."""
    padded = np.pad(image, ((0, 0), (1, 1), (0, 0)), mode="edge")
    near = [image, (image + padded[:, :-2]) // 2, (image + padded[:, 2:]) // 2]
    return np.min(near, axis=0), np.max(near, axis=0)


def energy_of(data: Path, name: str) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Birchfield-Tomasi costs (H, W, K), the pair costs (K, K), and the weights (down, right)."""
    labels, cap, slope, reach, factor, step = SETTINGS[name]
    left, right = (
        np.asarray(Image.open(data / f"stereo/{name}-im{side}.png").convert("RGB"), int) for side in "LR"
    )
    (left_low, left_high), (right_low, right_high) = _range(left), _range(right)
    costs = np.full((*left.shape[:2], labels), cap)
    for d in range(labels):
        here, there = np.s_[:, d:], np.s_[:, : left.shape[1] - d]
        one = np.maximum(left[here] - right_high[there], right_low[there] - left[here])
        other = np.maximum(right[there] - left_high[here], left_low[here] - right[there])
        costs[:, d:, d] = np.minimum(np.minimum(one, other).clip(0).sum(axis=2), cap)
    down, across = (
        np.where((np.diff(left, axis=axis) ** 2).sum(axis=2) < 3 * step**2, factor, 1) for axis in (0, 1)
    )
    return (
        costs,
        slope * np.minimum(np.abs(np.subtract(*np.indices((labels, labels)))), reach),
        (down, across),
    )
