"""`animate`: the answers of `mg.steps` as a film, beside a plot of their progress."""

import base64
import html
import io
import itertools
import math
import numbers
import os
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal

import attrs
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from PIL import Image

from msrf_graph import files
from msrf_graph.backends.shared.backend import Backend
from msrf_graph.display.drawing import picture
from msrf_graph.errors import ModelError
from msrf_graph.model.compiler import Model, compile
from msrf_graph.model.evidence import ByNode
from msrf_graph.model.field import Field
from msrf_graph.model.nodes import Node
from msrf_graph.queries import asking
from msrf_graph.queries.answers import Assignment, Marginals
from msrf_graph.queries.signatures import Rng

MAX_FRAMES = 500
_INCHES = 9.0, 4.6
_DOTS_AN_INCH = 88
_FRAME_MS = 300
_LAST_FRAME_MS = 2000  # a pause, which shows where the loop starts again


@attrs.frozen(eq=False, repr=False)
class Animation:
    """A film. A notebook plays it when it is the last line of a cell, and `save` writes it as a GIF."""

    frames: list[Image.Image]
    steps: list[int]
    """The step that each frame shows, counted from 1."""
    status: str
    """That of the last answer."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a GIF, which plays in a loop."""
        if not os.fspath(path).lower().endswith(".gif"):
            raise ModelError(f"an animation is saved as a .gif, and not as {os.fspath(path)!r}")
        files.write_bytes(path, self._gif())

    def _gif(self) -> bytes:
        file = io.BytesIO()
        durations = [_FRAME_MS] * (len(self.frames) - 1) + [_LAST_FRAME_MS]
        first, *others = self.frames
        first.save(
            file, "GIF", save_all=True, append_images=others, duration=durations, loop=0, optimize=False
        )
        return file.getvalue()

    def __repr__(self) -> str:
        return f"Animation up to step {self.steps[-1]:,} ({self.status})"

    def _repr_html_(self) -> str:
        data = base64.b64encode(self._gif()).decode()
        return f'<img src="data:image/gif;base64,{data}" alt="{html.escape(repr(self))}">'


def animate(
    model: Model,
    backend: str | Backend,
    query: Literal["marginals", "most_probable"] = "marginals",
    *,
    evidence: ByNode | None = None,
    rng: Rng = None,
    steps: int | None = None,
    frames: int = 20,
    node: Hashable | None = None,
    pos: Mapping[Hashable, Any] | None = None,
) -> Animation:
    """A film of an iterative backend at work. The first five arguments are those of `mg.steps`.

    On the left is the answer after each step, as `mg.draw` shows it. An array node with one or two axes is
    shown as an image instead. On the right is the progress: for marginals the largest change of any
    probability in a step, and for "most_probable" the energy, with the lower bound if the backend has one.

    Parameters
    ----------
    steps
        Stop after so many. By default the backend runs to its end.
    frames
        The most frames. A longer run shows its first steps one by one, and then ever fewer, up to the last.
    node
        The array node to show. By default it is the model's first.
    pos
        The places of the nodes, as for `mg.draw`.

    Examples
    --------
    >>> import networkx as nx, msrf_graph as mg
    >>> g = nx.grid_2d_graph(3, 3)
    >>> nx.set_node_attributes(g, 2, "states")
    >>> nx.set_edge_attributes(g, mg.Potts(0.5), "factor")
    >>> film = mg.animate(g, "loopy-bp", evidence={(0, 0): 1}, steps=3)
    >>> film.steps
    [1, 2, 3]
    >>> film.save("beliefs.gif")  # doctest: +SKIP
    """
    if not isinstance(frames, numbers.Integral) or not 2 <= frames <= MAX_FRAMES:
        raise ModelError(f"frames must be a whole number from 2 to {MAX_FRAMES}, not {frames!r}")
    if steps is not None and (not isinstance(steps, numbers.Integral) or steps < 1):
        raise ModelError(f"steps must be a whole number, at least 1, not {steps!r}")
    answers = asking.steps(model, backend, query, evidence=evidence, rng=rng)
    field = compile(model)
    array = _array_node(field, node)
    figure = Figure(_INCHES, _DOTS_AN_INCH, layout="constrained")
    canvas = FigureCanvasAgg(figure)
    left, right = figure.subplots(1, 2, width_ratios=(5, 3))

    kept: dict[int, Any] = {}  # by step, an answer or its image
    progress: list[tuple[float, ...]] = []
    last = None
    for step, answer in enumerate(itertools.islice(answers, steps), 1):
        if last is None:  # so a model that cannot be drawn is refused before the run
            show = _image(left, array, answer) if array else _graph(left, model, answer, evidence, pos)
        progress.append(_progress(answer, last))
        kept[step] = _pixels(array, answer) if array else answer
        if len(kept) > frames:
            del kept[_least_missed(list(kept))]
        last = answer
    if last is None:
        raise ModelError("the backend finished before its first step, so there is nothing to animate")
    _plot(right, np.array(progress), last)
    cursor = right.axvline(1, color="0.3", linestyle=":")
    heading = figure.suptitle(last.status, parse_math=False)

    camera = _Camera(canvas, moving=[left, heading, cursor])
    images = []
    for step, shown in kept.items():
        show(shown)
        cursor.set_xdata([step, step])
        heading.set_text(_heading(step, progress, last))
        images.append(camera.frame())
    return Animation(images, list(kept), last.status)


class _Camera:
    """Draws the still parts of a figure once, and only the rest for each frame, which is much quicker."""

    def __init__(self, canvas: FigureCanvasAgg, moving: list[Artist]) -> None:
        self._canvas = canvas
        self._moving = moving
        canvas.figure.draw_without_rendering()
        canvas.figure.set_layout_engine("none")
        for artist in moving:
            artist.set_visible(False)
        canvas.draw()
        self._background = canvas.copy_from_bbox(canvas.figure.bbox)

    def frame(self) -> Image.Image:
        self._canvas.restore_region(self._background)
        for artist in self._moving:
            artist.set_visible(True)
            self._canvas.figure.draw_artist(artist)
        return Image.fromarray(np.asarray(self._canvas.buffer_rgba())).convert("RGB")


def _array_node(field: Field, name: Hashable | None) -> Node | None:
    if name is None:
        return next((node for node in field.nodes.values() if len(node.shape) in (1, 2)), None)
    if len(field.node(name).shape) not in (1, 2):
        raise ModelError(f"node {name!r} is no array with one or two axes, so it cannot be shown as an image")
    return field.node(name)


def _least_missed(steps: list[int]) -> int:
    """The step whose neighbours are closest in ratio. It is never the first or the last."""
    ratios = {step: after / before for before, step, after in zip(steps, steps[1:], steps[2:])}
    return min(ratios, key=ratios.__getitem__)


def _graph(ax: Axes, model: Any, first: Any, evidence: Any, pos: Any) -> Callable[[Any], None]:
    """Draws the model, and returns a function that shows an answer on it."""
    _, show = picture(model, first, evidence, pos, ax)
    ax.set_title("")  # which would give the first step's status throughout
    return show


def _pixels(node: Node, answer: Marginals | Assignment) -> np.ndarray:
    """With two axes, the (expected) states. With one, (states, length): each state's probability."""
    values = answer[node.name]
    states = np.arange(node.states)
    if isinstance(answer, Marginals):
        return values @ states if len(node.shape) == 2 else values.T.copy()
    return values.copy() if len(node.shape) == 2 else states[:, None] == values


def _image(ax: Axes, node: Node, first: Marginals | Assignment) -> Callable[[Any], None]:
    """Draws an array node, and returns a function that shows other `_pixels` of it."""
    if len(node.shape) == 2:
        image = ax.imshow(_pixels(node, first), "gray", vmin=0, vmax=max(node.states - 1, 1))
        label = "expected state" if isinstance(first, Marginals) else "state"
        ax.set_axis_off()
    else:
        image = ax.imshow(_pixels(node, first), "Blues", vmin=0, vmax=1, aspect="auto", origin="lower")
        label = "probability"
        ax.set(xlabel="position", ylabel="state")
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.figure.colorbar(image, ax=ax, shrink=0.6, label=label)
    return image.set_data


def _progress(answer: Any, last: Any) -> tuple[float, ...]:
    """The energy and its bound, or else the largest change. NaN for what is not known."""
    if isinstance(answer, Assignment):
        return answer.energy, math.nan if answer.lower_bound is None else answer.lower_bound
    if last is None:
        return (math.nan,)
    changes = [float(np.abs(answer[name] - last[name]).max()) for name in answer]
    return (max(changes, default=0.0),)


def _plot(ax: Axes, progress: np.ndarray, last: Marginals | Assignment) -> None:
    """`progress` has a row for each step."""
    steps = np.arange(1, len(progress) + 1)
    ax.plot(steps, progress[:, 0], label="energy")
    if isinstance(last, Assignment):
        ax.set_ylabel("energy")
        if np.isfinite(progress[:, 1]).any():
            ax.plot(steps, progress[:, 1], label="lower bound")
            ax.legend(frameon=False)
    else:
        ax.set_ylabel("largest change of a probability")
        if (progress > 0).any():
            ax.set_yscale("log")
            low, high = np.log10(ax.get_ylim())
            ax.set_ylim(10 ** np.floor(low), 10 ** np.ceil(high))  # or a short run would have no tick
            ax.yaxis.set_minor_locator(NullLocator())
            ax.yaxis.set_major_formatter("{x:.0e}")
    ax.set_xlabel("step")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def _heading(step: int, progress: list[tuple[float, ...]], last: Marginals | Assignment) -> str:
    value = progress[step - 1][0]
    title = last.status if step == len(progress) else last.backend
    heading = f"{title}: step {step:,} of {len(progress):,}"
    if isinstance(last, Assignment):
        return f"{heading}, energy {value:.6g}"
    return heading if math.isnan(value) else f"{heading}, change {value:.2g}"
