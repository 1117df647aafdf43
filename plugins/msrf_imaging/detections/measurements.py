"""What can be said for and against a fitted outline, as numbers (P,) that a score weighs.

Evidence for it is summed over what is seen, so a hidden part loses its own share and no more. Against it is
what the same drawing would find here by accident.
"""

import numpy as np

from msrf_imaging.detections.clutter import densities
from msrf_imaging.detections.poses import Poses
from msrf_imaging.detections.scene import SMALLEST, Level
from msrf_imaging.detections.template import Template
from msrf_imaging.detections.warping import Fits

_NEAR = 0.008  # in diagonals: the deviation of a good match in place
_PIXEL = 0.7  # added to that, for the pixel grid
_PARALLEL = 0.25  # radians: its deviation in direction
_AS_DRAWN = 0.35  # radians: the deviation of an edge from the outline before it was bent
_CLOSE, _AROUND = 0.12, 0.3  # in diagonals: the radii within which clutter is counted
_HIDDEN = 1 / 3  # of the outline's extent: how wide a thing in front of it may be
_FRAME = 0.04  # of the image's side: an edge this near the border, and along it, may be the picture's frame
_NEIGHBOURS = 0.06, 0.2  # in diagonals: strain is measured between points so far apart
_VIEW = 600.0  # pixels: the diagonal of a region in which poses are sought

Measurements = dict[str, np.ndarray]


def follows(template: Template, level: Level, fits: Fits) -> np.ndarray:
    """Whether each point (P, M) and the next lie on one chain, about as far apart as on the outline."""
    here, there, owners = fits.matches, fits.matches[:, template.after], level.chains.owners
    jump = np.abs(there - here)
    step = np.abs(fits.outlines[:, template.after] - fits.outlines)
    return (here >= 0) & (there >= 0) & (owners[here] == owners[there]) & (jump > 0) & (jump < 3 * step + 2)


def measure(template: Template, level: Level, poses: Poses, fits: Fits) -> Measurements:
    """All measurements of the fitted outlines, by name."""
    headings = template.headings(fits.outlines)
    miss = np.abs(level.chains.points[fits.matches] - fits.outlines) / (_NEAR * poses.sizes[:, None] + _PIXEL)
    askew = (level.chains.tangents[fits.matches] * headings.conj()).imag / _PARALLEL
    quality = np.where(fits.matches >= 0, np.exp(-0.5 * (miss**2 + askew**2)), 0)
    support = quality * level.saliency[fits.matches]
    used, share = _use_of_chains(template, level, fits)
    energy = np.log1p(np.maximum(-fits.energies, 0))
    return {
        "energy": energy,  # what the field's winners earned
        "pose": poses.supports,  # before any bending, and above the local clutter
        "visible": (quality @ _outside_bands(template)).max(axis=1),  # if the worst band is taken as hidden
        "turning": _turning(template, level, poses, fits),
        "explained": (support * share).mean(axis=1),  # a chain that runs on belongs to something else
        "one chain": (support * share * np.sqrt(used)).mean(axis=1),  # one long chain is only one accident
        "support": support.mean(axis=1),
        "frame": (support * _on_frame(level, fits)).mean(axis=1),
        **_clutter(level, poses, fits, headings, support),
        **_placing(template, level, poses, fits),
    }


def _use_of_chains(template: Template, level: Level, fits: Fits) -> tuple[np.ndarray, np.ndarray]:
    """For each point (P, M): the share of the outline on its chain, and of that chain under the outline."""
    chains = level.chains
    owners = np.where(fits.matches >= 0, chains.owners[fits.matches], -1)
    keys = owners + len(chains.starts) * np.arange(len(owners))[:, None]
    _, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
    used = counts[which].reshape(owners.shape) / len(template.points)
    lengths = np.abs(fits.outlines[:, template.after] - fits.outlines).sum(axis=1, keepdims=True)
    return used, np.minimum(used * lengths / np.diff(chains.starts)[owners], 1)


def _turning(template: Template, level: Level, poses: Poses, fits: Fits) -> np.ndarray:
    """The radians of the drawing's turns that one chain follows. Straight lines are everywhere."""
    drawn = template.headings(poses.outlines)
    askew = (level.chains.tangents[fits.matches] * drawn.conj()).imag / _AS_DRAWN
    agreement = level.saliency[fits.matches] * np.exp(-0.5 * askew**2)
    followed = follows(template, level, fits) * np.minimum(agreement, agreement[:, template.after])
    return (np.abs(drawn[:, template.after] - drawn) * followed).sum(axis=1)


def _outside_bands(template: Template) -> np.ndarray:
    """Weights (M, bands) that average over the points outside each band, in 4 directions and 7 places."""
    outside = []
    for angle in np.arange(4) * np.pi / 4:
        across = (template.points * np.exp(1j * angle)).real
        across = (across - across.min()) / (np.ptp(across) + 1e-9)
        outside += [(across < at) | (across > at + _HIDDEN) for at in np.linspace(0, 1 - _HIDDEN, 7)]
    counts = np.maximum(np.sum(outside, axis=1), len(template.points) / 2)  # half must be seen
    return np.transpose(outside) / counts


def _on_frame(level: Level, fits: Fits) -> np.ndarray:
    points, tangents = level.chains.points[fits.matches], level.chains.tangents[fits.matches]
    margin = _FRAME * min(max(level.width, level.height), _VIEW)
    beside = np.minimum(points.real, level.width - points.real) < margin
    above = np.minimum(points.imag, level.height - points.imag) < margin
    return (beside & (np.abs(tangents.real) < _PARALLEL)) | (above & (np.abs(tangents.imag) < _PARALLEL))


def _clutter(
    level: Level, poses: Poses, fits: Fits, headings: np.ndarray, support: np.ndarray
) -> Measurements:
    """Densities are in edges met along a diagonal, so they do not depend on the image's scale."""
    sizes = poses.sizes[:, None]
    sampled = np.s_[:, ::2]  # densities are smooth
    points, headings, support = fits.outlines[sampled], headings[sampled], support[sampled]
    parallel_close, all_close = densities(level.summed, points, headings, _CLOSE * sizes)
    parallel, every = densities(level.summed, points, headings, _AROUND * sizes)
    return {
        "grain": (support * parallel_close / (all_close + 1 / sizes)).mean(axis=1),  # all runs its way here
        "parallel clutter": np.log1p(sizes * parallel).mean(axis=1),
        "clutter": np.log1p(sizes * every).mean(axis=1),
    }


def _placing(template: Template, level: Level, poses: Poses, fits: Fits) -> Measurements:
    points, outlines = template.points[::2], fits.outlines[:, ::2]
    apart = np.abs(points[:, None] - points)
    first, second = np.nonzero(np.triu((apart > _NEIGHBOURS[0]) & (apart < _NEIGHBOURS[1])))
    stretches = np.log(np.abs(outlines[:, first] - outlines[:, second]) / apart[first, second] + 1e-9)
    turned = template.headings(fits.outlines) * template.headings(poses.outlines).conj()
    sizes = poses.sizes * level.step
    view = min(np.hypot(level.height, level.width) * level.step, _VIEW)
    return {
        "strain": stretches.std(axis=1),  # parts that were squashed or pulled
        "bend": np.abs(np.angle(turned)).mean(axis=1),  # with little strain, a sign of having found edges
        "smallness": 100 / np.maximum(sizes, SMALLEST),  # a few pixels take any shape
        "places": np.log(np.maximum(view / sizes, 1)),  # the more places fit it, the more accidents
    }
