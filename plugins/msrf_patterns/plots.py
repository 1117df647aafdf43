"""Pictures of a pattern model: its commonest patterns, and its dreams."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from msrf_patterns.factor import pattern_counts
from msrf_patterns.pyramid import CLASSES, WINDOWS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN = 14


def draw_patterns(data: Iterable[np.ndarray], draws: Iterable[np.ndarray], levels: int = 4) -> "Figure":
    """How often each level's commonest patterns occur, up to symmetry, in data and in a model's draws."""
    from matplotlib.figure import Figure

    counts = [np.sum([pattern_counts(image, levels) for image in images], axis=0) for images in (data, draws)]
    figure = Figure(figsize=(10, 0.4 + 2.1 * levels), layout="constrained")
    for level, axes in enumerate(figure.subplots(levels, squeeze=False)[:, 0]):
        seen, drawn = (np.bincount(CLASSES, own[level]) / own[level].sum() for own in counts)
        chosen, places = np.argsort(-seen, kind="stable")[:_SHOWN], np.arange(_SHOWN)
        axes.bar(places - 0.2, seen[chosen], 0.4, label="data", color="0.3")
        axes.bar(places + 0.2, drawn[chosen], 0.4, label="model", color="tab:orange")
        axes.set(yscale="log", ylabel=f"level {level}", xlim=(-0.5, _SHOWN - 0.5), xticks=[])
        for place, number in enumerate(chosen):
            inset = axes.inset_axes((place / _SHOWN, -0.3, 1 / _SHOWN, 0.26), xticks=[], yticks=[])
            inset.imshow(WINDOWS[np.argmax(number == CLASSES)], cmap="gray_r", vmin=0, vmax=1)
    figure.axes[0].legend()
    figure.suptitle("The share of windows that hold each pattern")
    return figure


def draw_dreams(rows: dict[str, np.ndarray]) -> "Figure":
    """A row of binary images (n, H, W) for each title."""
    from matplotlib.figure import Figure

    count = max(map(len, rows.values()))
    figure = Figure(figsize=(0.3 + 3.4 * count, 3.4 * len(rows)), layout="constrained")
    for (title, images), panels in zip(rows.items(), figure.subplots(len(rows), count, squeeze=False)):
        for image, axes in zip(images, panels):
            axes.imshow(image, cmap="gray_r", vmin=0, vmax=1)
            axes.set(xticks=[], yticks=[])
        panels[0].set_ylabel(title)
    return figure
