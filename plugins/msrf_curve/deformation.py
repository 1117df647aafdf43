"""Random deformations of a shape: by the multiscale prior, and by Markov curves, which drift.

Each model multiplies or shifts what it takes for the shape by complex Gaussian noise:

    multiscale    each triangle's Bookstein coordinate, with variance 1 / share, as `MultiscaleCurve` has it
    markov-1      each step, x[i + 1] - x[i]
    markov-2      each step's ratio to the step before
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs
import numpy as np

import msrf_graph as mg
from msrf_curve.tree import triangles
from msrf_curve.triangle import distance_between, shape_of
from msrf_imaging.geometry import to_xy
from msrf_imaging.outlines import Shape, read_outline

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure

MAX_POINTS_DRAWN = 10**7


def _multiscale(line: np.ndarray, closed: bool, noise: np.ndarray) -> np.ndarray:
    drawn = np.tile(line, (len(noise), 1))
    for s, m, e in triangles(len(line) - closed, closed):
        base, height = line[e] - line[s], line[m] - (line[s] + line[e]) / 2
        new = drawn[:, e] - drawn[:, s]
        turn = new / base if abs(base) > 1e-9 * abs(height) else 1  # ends that meet give no frame
        drawn[:, m] = (
            (drawn[:, s] + drawn[:, e]) / 2 + height * turn + new * noise[:, m] / np.sqrt(2 * (e - s))
        )
    return drawn


def _walk(line: np.ndarray, logs: np.ndarray) -> np.ndarray:
    return line[0] + np.cumsum(np.diff(line, prepend=line[0]) * np.exp(logs), axis=1)


MODELS: dict[str, Callable[[np.ndarray, bool, np.ndarray], np.ndarray]] = {
    "markov-1": lambda line, closed, noise: _walk(line, noise),
    "markov-2": lambda line, closed, noise: _walk(line, np.cumsum(noise, axis=1)),
    "multiscale": _multiscale,
}


@attrs.frozen(eq=False)
class Deformations:
    """Both measures are root mean square Procrustes distances to the template, from 0 to 1."""

    model: str
    local: float
    """Of each three points in a row."""
    drift: float
    """Of the whole curve."""
    template: np.ndarray = attrs.field(repr=False)
    """(m, 2). A closed one ends with its first point again, which a Markov curve fails to come back to."""
    curves: np.ndarray = attrs.field(repr=False)
    """(n, m, 2), each laid over the template as well as a similarity can."""


def _local(line: np.ndarray, drawn: np.ndarray) -> float:
    ours, theirs = (shape_of(z[..., :-2], z[..., 1:-1], z[..., 2:]) for z in (drawn, line))
    return float(np.sqrt(distance_between(ours, theirs, 1).mean()))


def deform(
    shape: Shape,
    n: int = 6,
    *,
    model: str = "multiscale",
    amount: float = 0.07,
    points: int = 128,
    rng: int | np.random.Generator | None = None,
) -> Deformations:
    """`n` draws of `points` points each, with the noise scaled so that the local deformation is `amount`."""
    if model not in MODELS:
        raise mg.ModelError(f"there is no model {model!r}; the models are {', '.join(MODELS)}")
    if not (0 <= amount <= 0.3 and n >= 1 and points >= 3):
        raise mg.ModelError("amount must be from 0 to 0.3, with at least 1 draw of at least 3 points")
    if max(n, 32) * points > MAX_POINTS_DRAWN:
        raise mg.TooLarge(f"{n:,} draws of {points:,} points pass the limit of {MAX_POINTS_DRAWN:,} in all")
    outline = read_outline(shape)
    line = outline.sampled(points)[np.arange(points + outline.closed) % points]
    noise = np.random.default_rng(rng).normal(size=(max(n, 32), len(line), 2)) @ [1, 1j]
    scale = amount
    for _ in range(6 if amount else 0):  # the deformation is nearly proportional to the noise
        scale *= amount / max(_local(line, MODELS[model](line, outline.closed, scale * noise)), amount / 2)
    drawn = MODELS[model](line, outline.closed, scale * noise[:n])
    drawn, centred = drawn - drawn.mean(axis=1, keepdims=True), line - line.mean()
    drawn *= (drawn.conj() @ centred / (np.abs(drawn) ** 2).sum(axis=1))[:, None]
    drift = float(np.sqrt((np.abs(drawn - centred) ** 2).mean() / (np.abs(centred) ** 2).mean()))
    return Deformations(model, _local(line, drawn), drift, to_xy(line), to_xy(drawn + line.mean()))


def draw_deformations(figure: "Figure | SubFigure", rows: list[Deformations], columns: int) -> None:
    """A row for each model, with the template in grey behind its first few draws."""
    for row, panels in zip(
        rows, figure.subplots(len(rows), columns, squeeze=False, sharex=True, sharey=True)
    ):
        for curve, axes in zip(row.curves, panels):
            axes.fill(*row.template.T, color="0.88", fill=bool((row.template[0] == row.template[-1]).all()))
            axes.plot(*curve.T, color="tab:blue" if row.model == "multiscale" else "tab:red", linewidth=1.1)
            axes.set(aspect="equal", xticks=[], yticks=[], frame_on=False)
            axes.yaxis.set_inverted(True)
        panels[0].set_ylabel(f"{row.model}\nlocal {row.local:.3f}\ndrift {row.drift:.3f}", fontsize=9)
