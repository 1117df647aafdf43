"""An outline without its narrow inlets (cracks, gaps between legs) or its narrow spurs (stalks, hairs)."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from msrf_imaging.geometry import resample

_POINTS = 256
_DETOUR = 2.2  # a stretch is narrow if it is this many times as long as the way across its mouth
_LONGEST = 0.9  # of the outline, that one stretch may be
_WIDEST_STALK = 0.15  # in radii
_LARGEST_STALK = 0.04  # of the area
_FEWEST_LEFT = 9  # points


def without_inlets(line: np.ndarray, mouth: float) -> np.ndarray:
    """Bridge the inlets of a closed line whose mouths are under `mouth` times its radius."""
    return _cut(line, mouth, -np.inf, 0)


def without_stalks(line: np.ndarray) -> np.ndarray:
    """Cut off the stalks, hairs and other narrow spurs of a closed line."""
    return _cut(line, _WIDEST_STALK, 0, _LARGEST_STALK)


def _cut(line: np.ndarray, widest: float, low: float, high: float) -> np.ndarray:
    """Leave out narrow stretches that enclose between `low` and `high` times the whole's signed area."""
    along = np.append(0, np.cumsum(np.abs(np.diff(line))))
    step = along[-1] / _POINTS
    firsts, lengths, gains = _detours(line, step, widest, low, high)

    gone = np.zeros(len(line) - 1, bool)
    while gains.any():  # cut the narrowest stretch, and give up those that overlap it
        first = firsts[gains.argmax()]
        length = lengths[gains.argmax()]
        gone |= (along[:-1] / step - first) % _POINTS < length
        starts_inside = (firsts - first) % _POINTS < length
        covers_start = (first - firsts) % _POINTS < lengths
        gains[starts_inside | covers_start] = 0
    kept = line[:-1][~gone]
    if not gone.any() or len(kept) < _FEWEST_LEFT:
        return line
    return np.append(kept, kept[0])


def _detours(
    line: np.ndarray, step: float, widest: float, low: float, high: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The stretches that may be cut: their starts and lengths in even steps, and how much each saves."""
    ring = resample(line, _POINTS + 1)[:-1]
    ring = ring - ring.mean()

    # Twice the area that a ray from the centre sweeps, twice round the outline.
    swept = np.append(0, np.cumsum(np.tile((ring.conj() * np.roll(ring, -1)).imag, 2)))
    whole = swept[_POINTS]

    ahead = sliding_window_view(np.tile(ring, 2), math.ceil(_LONGEST * _POINTS))[:_POINTS]  # (start, length)
    chords = np.abs(ahead - ring[:, None])
    firsts, lengths = np.nonzero(chords < widest * np.abs(ring).mean())
    gains = lengths * step - _DETOUR * chords[firsts, lengths]
    areas = swept[firsts + lengths] - swept[firsts] + (ahead[firsts, lengths].conj() * ring[firsts]).imag
    has_area = (areas / (abs(whole) + 1e-300) > low) & (areas < high * whole)
    kept = has_area & (gains > step)
    return firsts[kept], lengths[kept], gains[kept]
