"""The picture of a mean shape: the aligned outlines, their scores, and the first modes."""

import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from msrf_curve import collection

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WIDTH = 7.2  # inches: two columns of a journal
_TOP_HEIGHT = 2.9  # inches, for the aligned outlines and the scores
_MODE_WIDTH = 1.2  # inches, of each shape in a mode's row
_MODE_MARGIN = 0.45  # inches between those rows
_FLATTEST = 0.3  # height over width: a row needs room for its title
_MODES = 3
_STEPS = -2, -1, 0, 1, 2  # standard deviations
_MOST_OUTLINES = 300
_MOST_GROUPS = 10  # there are no more colours that can be told apart
_BELOW, _ABOVE = "#0072b2", "#d55e00"  # the colour-blind tell these apart too


def draw_mean(
    names: Sequence[str],
    landmarks: np.ndarray,
    modes: np.ndarray,
    scores: np.ndarray,
    closed: bool,
    figure: "Figure | None",
) -> "Figure":
    """The arrays are those of a `MeanShape`."""
    if closed:
        landmarks, modes = (np.concatenate([each, each[:, :1]], axis=1) for each in (landmarks, modes))
    mean = landmarks.mean(axis=0)
    deviations = scores.std(axis=0, ddof=1)
    shares = deviations**2 / (deviations**2).sum()
    titles = [f"Mode {number} ({share:.1%})" for number, share in enumerate(shares[:_MODES], 1)]
    varied = mean + np.multiply.outer(_STEPS, deviations[:_MODES, None, None] * modes[:_MODES])
    width, height = np.ptp(varied if titles else mean[None, None], axis=(0, 1, 2))
    mode_height = _MODE_MARGIN + _MODE_WIDTH * max(_FLATTEST, height / width)
    heights = [_TOP_HEIGHT] + [mode_height] * len(titles)
    figure = collection.sized(figure, _WIDTH, sum(heights))
    figure.set_layout_engine("constrained")
    grid = figure.add_gridspec(len(heights), height_ratios=heights)
    top = grid[0].subgridspec(1, 2, wspace=0.08)
    _draw_aligned(figure.add_subplot(top[0]), landmarks, mean)
    if titles:
        _draw_scores(figure.add_subplot(top[1]), names, scores, titles)
        _draw_modes(
            [figure.add_subplot(grid[row]) for row in range(1, len(heights))], mean, varied, titles, closed
        )
    return figure


def _heading(axes: "Axes", text: str) -> None:
    axes.set_title(text, loc="left", fontsize=9, fontweight="bold")


def _draw_aligned(axes: "Axes", landmarks: np.ndarray, mean: np.ndarray) -> None:
    from matplotlib.collections import LineCollection

    shown = landmarks[:: math.ceil(len(landmarks) / _MOST_OUTLINES)]
    alpha = float(np.clip(2.5 / np.sqrt(len(shown)), 0.15, 0.8))
    axes.add_collection(LineCollection(list(shown), colors="0.5", linewidths=0.5, alpha=alpha))
    axes.plot(*mean.T, color="black", linewidth=1.6)
    axes.plot(*mean[0], "o", color=_ABOVE, markersize=4)
    axes.set_aspect("equal", "datalim")
    axes.invert_yaxis()
    axes.set_axis_off()
    _heading(axes, f"A  Mean of {len(landmarks):,} aligned outlines")


def _draw_scores(axes: "Axes", names: Sequence[str], scores: np.ndarray, titles: list[str]) -> None:
    """Shapes from one folder share a colour."""
    folders = np.array([os.path.dirname(label) for label in collection.labels_of(names)])
    if len(set(folders)) > _MOST_GROUPS:
        folders[:] = ""
    groups = sorted(set(folders))
    second = scores[:, 1] if len(titles) > 1 else np.zeros(len(scores))
    size = float(np.clip(1500 / len(scores), 2, 18))
    dots = [
        axes.scatter(scores[folders == group, 0], second[folders == group], size, linewidths=0, zorder=2)
        for group in groups
    ]
    if len(groups) > 1:
        legend = axes.legend(dots, [collection.shortened(group or ".", 24) for group in groups], fontsize=6.5)
        for text in legend.get_texts():
            text.set_parse_math(False)
    axes.axhline(0, color="0.85", linewidth=0.6, zorder=1)
    axes.axvline(0, color="0.85", linewidth=0.6, zorder=1)
    axes.set_aspect("equal", "datalim")
    axes.set_xlabel(titles[0], fontsize=8)
    axes.set_ylabel(titles[1] if len(titles) > 1 else "", fontsize=8)
    axes.tick_params(labelsize=7)
    axes.locator_params(nbins=5)  # more numbers would run into each other
    axes.spines[["top", "right"]].set_visible(False)
    _heading(axes, "B  Scores")


def _draw_modes(
    rows: list["Axes"], mean: np.ndarray, shapes: np.ndarray, titles: list[str], closed: bool
) -> None:
    """A row for each mode, at one scale, over the mean in grey. The shapes are (steps, modes, n, 2)."""
    low, high = shapes.min(axis=(0, 1, 2)), shapes.max(axis=(0, 1, 2))
    pitch = 1.08 * (high - low)[0]
    pad = 0.04 * pitch
    left = low[0] - 0.5 * pitch  # with room for the titles
    for mode, axes in enumerate(rows):
        for column, step in enumerate(_STEPS):
            shift = np.array([column * pitch, 0])
            axes.fill(*(mean + shift).T, color="0.88", fill=closed, closed=closed, linewidth=0.8)
            colour = {-1: _BELOW, 0: "black", 1: _ABOVE}[np.sign(step)]
            axes.plot(*(shapes[column, mode] + shift).T, color=colour, linewidth=1.1)
        axes.set(xlim=(left, low[0] - pad + len(_STEPS) * pitch), ylim=(high[1] + pad, low[1] - pad))
        axes.set(aspect="equal", xticks=[], yticks=[], frame_on=False)
        axes.text(left, (low[1] + high[1]) / 2, titles[mode].replace(" (", "\n("), fontsize=8, va="center")
    captions = [f"{step:+} SD".replace("-", "\N{MINUS SIGN}") if step else "mean" for step in _STEPS]
    rows[-1].set_xticks((low[0] + high[0]) / 2 + pitch * np.arange(len(_STEPS)), captions, fontsize=8)
    rows[-1].tick_params(length=0)
    _heading(rows[0], "C  Modes of variation")
