"""The outline of scikit-image's horse (Andreas Preuss, CC0), restored by the shipped model of contours."""

from typing import TYPE_CHECKING

import numpy as np

import msrf_graph as mg
from msrf_patterns.observations import Flip
from msrf_patterns.restoration import restore

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _run(figure: "Figure") -> str:
    from skimage import data
    from skimage.morphology import thin
    from skimage.segmentation import find_boundaries

    truth = thin(find_boundaries(~data.horse(), mode="inner"))
    noise = Flip(0.2)
    noisy = noise.corrupt(truth, np.random.default_rng(0))
    posterior = restore(noisy, noise).image
    panels = {
        "A contour": truth,
        "With 20% of its pixels flipped": noisy,
        "p(pixel on), by band moves": posterior,
    }
    for axes, (title, image) in zip(figure.subplots(1, 3), panels.items()):
        axes.imshow(image, cmap="gray_r", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
    figure.set_figheight(4.4)
    wrong = [np.count_nonzero(image != truth) for image in (noisy, posterior > 0.5)]
    return (
        f"Wrong pixels: {wrong[0]:,} in the noisy image, and {wrong[1]:,} once restored (gibbs, approximate)"
    )


def showcase() -> mg.Showcase:
    return mg.Showcase("Fields of patterns: restore a contour from heavy noise", _run)
