"""From a drawing or a silhouette to strokes."""

import os

import numpy as np
from scipy import ndimage

import msrf_graph as mg
from msrf_imaging.chains import link_edges
from msrf_imaging.files import Source, grey, read_image
from msrf_imaging.geometry import length_of

_LARGEST = 600  # pixels across which ink is traced; more is reduced
_LEAST_CONTRAST = 0.08


def trace_drawing(drawing: Source) -> list[np.ndarray]:
    """The strokes of a drawing, as complex points x + iy. A closed stroke ends at its first point.

    The ink may be dark or light: the paper is whichever covers most of the border. Lines of any width
    give their middle, and run on through junctions. A filled shape gives its outline and its holes.
    """
    from skimage.measure import block_reduce, find_contours
    from skimage.morphology import skeletonize

    where = f"{drawing}: " if isinstance(drawing, str | os.PathLike) else ""
    ink = _ink(grey(read_image(drawing)))
    if ink is None:
        raise mg.ModelError(f"{where}the drawing is blank; it needs a line or a shape that stands out")
    rows, columns = ndimage.find_objects(ink.view(np.uint8))[0]
    step = -(-max(ink[rows, columns].shape) // _LARGEST)
    ink = np.pad(block_reduce(ink[rows, columns], step, np.max), 2)
    size, middle = np.hypot(*ink.shape), skeletonize(ink)
    radii = ndimage.distance_transform_edt(ink)[middle]
    # A pen has one width, small beside the drawing. A filled shape is wide, or wider in some places.
    wide = np.percentile(radii, 95)
    if wide > max(2.5, 0.07 * size) or wide > max(3.5, 0.025 * size, 2.2 * np.percentile(radii, 25)):
        smooth = ndimage.gaussian_filter(ink.astype(float), 1.0, mode="constant")
        lines = [contour[:, 1] + 1j * contour[:, 0] for contour in find_contours(smooth, 0.5)]
    else:
        pen = float(np.median(radii))
        lines = link_edges(
            middle, gap=max(5, 0.02 * size, 4 * pen), shortest=3, spur=round(2 + 1.5 * pen)
        ).lines()
        lines = [
            np.append(line, line[0]) if len(line) > 8 and abs(line[0] - line[-1]) < 2.5 else line
            for line in lines
        ]
    lines = [line for line in lines if length_of(line) > max(0.06 * size, 8)]
    if not lines:
        raise mg.ModelError(
            f"{where}the drawing holds only specks; it needs a line or a shape of 10 pixels or more"
        )
    origin = complex(columns.start, rows.start) + (step - 1) / 2 * (1 + 1j)
    return [origin + step * (line - 2 - 2j) for line in sorted(lines, key=length_of, reverse=True)]


def _evenly_lit(image: np.ndarray) -> np.ndarray:
    """The image without a smooth change in the paper's brightness, such as a photograph of it has."""
    height, width = image.shape
    step = -(-max(height, width) // 100)
    y, x = np.mgrid[:height:step, :width:step] / max(height, width)
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)
    paper = np.pad(np.zeros(np.maximum(np.subtract(x.shape, 2), 0), bool), 1, constant_values=True)[
        : len(x), : x.shape[1]
    ]
    samples = image[::step, ::step]
    if np.median(np.abs(samples[paper] - np.median(samples[paper]))) < 0.01:
        return image
    for _ in range(3):  # from the border, and then from all that agrees with the fit
        c = np.linalg.lstsq(terms[paper], samples[paper], rcond=None)[0].astype(np.float32)
        misses = np.abs(terms @ c - samples)
        paper = misses <= max(0.04, 2 * np.median(misses[paper]))
    y, x = (np.float32(axis / max(height, width)) for axis in np.ogrid[:height, :width])
    return image - (c[0] + (c[1] + c[3] * x) * x + (c[2] + c[4] * x + c[5] * y) * y)


def _ink(image: np.ndarray) -> np.ndarray | None:
    """The pixels that are not paper, without specks of dirt. None if there are none."""
    from skimage.filters import threshold_otsu

    image = _evenly_lit(image)
    if not np.ptp(image):
        return None
    ink = image <= threshold_otsu(image)
    if ink.all() or image[~ink].mean() - image[ink].mean() < _LEAST_CONTRAST:
        return None
    border = np.concatenate([ink[0], ink[-1], ink[:, 0], ink[:, -1]])
    # A shape that is cropped tightly may cover much of the border, but seldom its corners.
    if border.mean() + ink[[0, 0, -1, -1], [0, -1, 0, -1]].mean() > 1:
        ink = ~ink
    labels, _ = ndimage.label(ink, np.ones((3, 3)))
    spans = np.array(
        [0] + [max(side.stop - side.start for side in box) for box in ndimage.find_objects(labels)]
    )
    return (spans > 0.03 * spans.max())[labels]
