"""An outline without its narrow inlets (cracks, gaps between legs) or its narrow spurs (stalks, hairs)."""

import numpy as np

from msrf_imaging.geometry import resample

_POINTS = 256
_DETOUR = 2.2  # a stretch is narrow if it is this many times as long as the way across its mouth


def without_inlets(line: np.ndarray, mouth: float) -> np.ndarray:
    """Bridge the inlets of a closed line whose mouths are under `mouth` times its radius."""
    return _cut(line, mouth, -np.inf, 0)


def without_spurs(line: np.ndarray, neck: float) -> np.ndarray:
    """Cut off the spurs of a closed line whose necks are under `neck` times its radius."""
    return _cut(line, neck, 0, 0.04)


def _cut(line: np.ndarray, widest: float, low: float, high: float) -> np.ndarray:
    """Leave out narrow stretches that enclose between `low` and `high` times the whole's signed area."""
    ring = resample(line, _POINTS + 1)[:-1]
    along = np.append(0, np.cumsum(np.abs(np.diff(line))))
    ring, step = ring - ring.mean(), along[-1] / _POINTS
    swept = np.append(0, np.cumsum(np.tile((ring.conj() * np.roll(ring, -1)).imag, 2)))
    start, length = np.arange(_POINTS)[:, None], np.arange(_POINTS)
    ahead = ring[(start + length) % _POINTS]
    chords = np.abs(ahead - ring[start])
    areas = swept[start + length] - swept[start] + (ahead.conj() * ring[start]).imag
    gains = length * step - _DETOUR * chords
    gains *= (chords < widest * np.abs(ring).mean()) & (length < 0.9 * _POINTS)
    gains *= (areas / (abs(swept[_POINTS]) + 1e-300) > low) & (areas < high * swept[_POINTS])
    firsts, lengths = np.nonzero(gains > step)
    gains, gone = gains[firsts, lengths], np.zeros(len(line) - 1, bool)
    while gains.any():
        first, count = firsts[gains.argmax()], lengths[gains.argmax()]
        gone |= (along[:-1] / step - first) % _POINTS < count
        gains *= ((firsts - first) % _POINTS >= count) & ((first - firsts) % _POINTS >= lengths)
    kept = line[:-1][~gone]
    return np.append(kept, kept[0]) if gone.any() and len(kept) > 8 else line
