"""The mean of some shapes, and the modes in which they vary.

Each shape becomes landmarks that correspond (`landmarks.py`). Generalised Procrustes analysis takes away
their position, size and rotation. The modes are the principal components of what is left.
"""

import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import attrs
import numpy as np

import msrf_graph as mg
from msrf_curve import collection
from msrf_curve.collection import Collection
from msrf_curve.landmarks import FINE, correspond, fitted, long_axis, procrustes, turns_from
from msrf_curve.mean_picture import draw_mean
from msrf_imaging.geometry import to_xy
from msrf_imaging.reading.outlines import read_outline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_LANDMARKS = FINE
_LEAST_DEVIATION = 1e-7  # a mode with less is rounding
_STRAY = 3.5  # times the median distance from the mean
_LEAST_STRAY = 0.1  # and a Procrustes distance that shows
_MOST_NAMED = 5  # shapes in a warning
_NEARLY_AS_WELL = 1.3  # times a shape's distance from the mean
_PARALLEL = 0.8  # the mean of exp(2i angle), where shapes lie within about 20 degrees of one axis
_FEWEST_PARALLEL = 6  # fewer may do so by chance
_SYMMETRIC = 0.02  # the Procrustes distance within which a shape is the same either way round
_SLIDING = 0.25  # or this share of its distance from the mean, since a distant match places points loosely


@attrs.frozen(eq=False, repr=False)
class MeanShape:
    """N shapes as n landmarks each, and M modes. Points are [x, y] with y down, at a centroid size of 1."""

    names: list[str]
    closed: bool
    mean: np.ndarray
    """(n, 2): the average of the landmarks. It is a shape that any other function takes."""
    landmarks: np.ndarray
    """(N, n, 2), aligned. Index i is the same landmark on every shape."""
    mirrored: np.ndarray
    """(N,): which shapes were turned over to fit the rest."""
    sizes: np.ndarray
    """(N,): centroid sizes before the alignment, in the shapes' own units."""
    modes: np.ndarray
    """(M, n, 2): orthonormal, the one with the most variance first."""
    deviations: np.ndarray
    """(M,): the standard deviation along each mode."""
    scores: np.ndarray
    """(N, M): `landmarks[i]` is the mean, plus each mode times `scores[i]`."""
    converged: bool

    @property
    def shares(self) -> np.ndarray:
        """(M,): each mode's share of the variance."""
        return self.deviations**2 / (self.deviations**2).sum()

    @property
    def distances(self) -> np.ndarray:
        """(N,): each shape's Procrustes distance from the mean."""
        return np.linalg.norm(self.landmarks - self.mean, axis=(1, 2))

    def along(self, mode: int, deviations: float) -> np.ndarray:
        """The shape (n, 2) that lies so many standard deviations along a mode. The first mode is 0."""
        return self.mean + deviations * self.deviations[mode] * self.modes[mode]

    def draw(self, figure: "Figure | None" = None) -> "Figure":
        """The aligned shapes with their mean, their scores, and the first three modes."""
        return draw_mean(self.names, self.landmarks, self.modes, self.scores, self.closed, figure)

    def __repr__(self) -> str:
        shares = ", ".join(f"{share:.1%}" for share in self.shares[:3]) or "none"
        return f"<MeanShape of {len(self.names)} shapes, {len(self.mean)} landmarks; first modes: {shares}>"


def mean_shape(
    shapes: Collection,
    *,
    points: int = 128,
    names: Iterable[object] | None = None,
    mirror: bool = True,
    upright: bool = False,
    closed: bool | None = None,
) -> MeanShape:
    """Aligned landmarks, the mean shape and its modes of variation, whatever the shapes' order and poses.

    Parameters
    ----------
    shapes : a list of anything that `read_outline` takes, or a folder
    points : how many landmarks. They are evenly spaced along the mean
    names : one for each shape. By default its path, or else its index
    mirror : whether a shape that fits much better as its mirror image is turned over
    upright : whether they all lie roughly the same way up. Then none is turned round, or over
    closed : whether they are closed curves. By default they are, unless all look open

    Examples
    --------
    >>> bricks = [[[0, 0], [width, 0], [width, 2], [0, 2]] for width in (3, 4, 5, 6)]
    >>> found = mean_shape(bricks)
    >>> found.landmarks.shape, bool(found.shares[0] > 0.9)
    ((4, 128, 2), True)
    """
    if not 3 <= points <= MAX_LANDMARKS:
        raise mg.ModelError(f"points must be from 3 to {MAX_LANDMARKS}, not {points}")
    given, texts = collection.listed(shapes, names)
    if len(given) < 2:
        raise mg.ModelError(f"a mean needs 2 or more shapes, and has {len(given)}")
    outlines = collection.each_of(partial(read_outline, closed=closed), given)
    closed = any(outline.closed for outline in outlines)
    lines, mirrored, converged, sure = correspond(
        [read_outline(each, closed) for each in outlines], mirror, upright
    )
    if mirrored.mean() > 0.5:  # the mean takes the hand of most
        mirrored = ~mirrored
        lines = lines.conj()[:, ::-1]

    marks = _evenly_along_mean(lines, points, closed)
    landmarks = to_xy(_levelled(procrustes(marks)))
    mean = landmarks.mean(axis=0)
    modes, deviations, scores = _principal_components((landmarks - mean).reshape(len(marks), -1))
    found = MeanShape(
        names=texts,
        closed=closed,
        mean=mean,
        landmarks=landmarks,
        mirrored=mirrored,
        sizes=np.linalg.norm(marks - marks.mean(axis=1, keepdims=True), axis=1),
        modes=modes.reshape(-1, points, 2),
        deviations=deviations,
        scores=scores,
        converged=converged,
    )
    doubtful = np.zeros(len(lines), bool) if upright else _doubtful_ends(lines, mirrored, sure, closed)
    for text, category in _doubts(found, doubtful):
        warnings.warn(text, category, stacklevel=2)
    return found


def _evenly_along_mean(lines: np.ndarray, count: int, closed: bool) -> np.ndarray:
    """Landmarks (N, count) on corresponding lines. They start where the mean is furthest from its middle."""
    mean = procrustes(lines).mean(axis=0)
    if closed:
        first = np.abs(mean[:-1]).argmax()
        order = (first + np.arange(FINE + 1)) % FINE
    elif abs(mean[0]) >= abs(mean[-1]):
        order = np.arange(FINE + 1)
    else:
        order = np.arange(FINE, -1, -1)
    along = np.append(0, np.cumsum(np.abs(np.diff(mean[order]))))
    places = np.linspace(0, along[-1], count, endpoint=not closed)
    return np.array([np.interp(places, along, line[order]) for line in lines])


def _levelled(aligned: np.ndarray) -> np.ndarray:
    """All turned alike, so that the mean's long axis is level and its first landmark is on the left."""
    mean = aligned.mean(axis=0)
    axis = long_axis(mean) or mean[0]
    if (mean[0] / axis).real > 0:
        axis = -axis
    return aligned * abs(axis) / axis


def _principal_components(residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The modes (M, 2 n), deviations (M,) and scores (N, M) of rows (N, 2 n) whose mean is 0."""
    _, singular, modes = np.linalg.svd(residuals, full_matrices=False)
    deviations = singular / np.sqrt(len(residuals) - 1)
    kept = deviations > _LEAST_DEVIATION
    modes = modes[kept]
    lopsided = np.linspace(0, 1, modes.shape[1]) ** 3  # settles each mode's sign, also on a symmetric mean
    modes[modes @ lopsided < 0] *= -1
    return modes, deviations[kept], residuals @ modes.T


def _doubtful_ends(lines: np.ndarray, mirrored: np.ndarray, sure: np.ndarray, closed: bool) -> np.ndarray:
    """(N,): which shapes may have a tip matched to a base."""
    turned = _turned_round(lines[~mirrored])
    if turned is None:
        return _reversible(lines, closed) & ~sure
    doubtful = np.zeros(len(lines), bool)
    doubtful[~mirrored] = turned
    return doubtful


def _turned_round(lines: np.ndarray) -> np.ndarray | None:
    """If the shapes were all laid along one axis, which had to be turned against the rest."""
    turns = turns_from(procrustes(lines).mean(axis=0), lines)
    axis = (turns**2).mean()
    if len(turns) < _FEWEST_PARALLEL or abs(axis) < _PARALLEL:
        return None
    against = (turns / np.sqrt(axis)).real < 0
    return ~against if against.mean() > 0.5 else against


def _reversible(lines: np.ndarray, closed: bool) -> np.ndarray:
    """Which shapes fit the mean nearly as well with their ends exchanged, though the ends differ."""
    aligned = procrustes(lines)
    mean = aligned.mean(axis=0)
    exchanged = lines[:, (np.arange(FINE + 1) + FINE // 2) % FINE] if closed else lines[:, ::-1]
    exchanged = fitted(exchanged, mean)
    distances = np.linalg.norm(aligned - mean, axis=1)
    fits = np.linalg.norm(exchanged - mean, axis=1) < _NEARLY_AS_WELL * distances
    differs = np.linalg.norm(exchanged - aligned, axis=1) > np.maximum(_SYMMETRIC, _SLIDING * distances)
    return fits & differs


def _doubts(found: MeanShape, doubtful: np.ndarray) -> Iterator[tuple[str, type[Warning]]]:
    if not found.converged:
        text = "the mean did not settle; the shapes may be of several kinds, which a dendrogram would show"
        yield text, mg.ConvergenceWarning
    if doubtful.any():
        text = (
            f"{doubtful.sum()} of the shapes may be the wrong way round, with a tip matched to a base: "
            f"{_first_names(found, np.flatnonzero(doubtful))}. "
            "If all lie the same way up, use --upright, or upright=True in Python"
        )
        yield text, mg.DataWarning
    distances = found.distances
    count = int((distances > max(_STRAY * np.median(distances), _LEAST_STRAY)).sum())
    if count:
        worst = _first_names(found, np.argsort(-distances)[:count])
        text = f"shapes far from the mean may make modes of their own: {worst} ({count} in all)"
        yield text, mg.DataWarning


def _first_names(found: MeanShape, indices: np.ndarray) -> str:
    names = ", ".join(found.names[index] for index in indices[:_MOST_NAMED])
    return f"{names}, ..." if len(indices) > _MOST_NAMED else names
