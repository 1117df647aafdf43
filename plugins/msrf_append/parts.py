"""The multiscale model of a shape: cut at high curvature, and merged level by level into trees."""

import itertools
import numbers
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.typing import ArrayLike

import msrf_graph as mg
from msrf_imaging.detections.results import draw_part
from msrf_imaging.detections.template import Template, make_template
from msrf_imaging.geometry import to_xy
from msrf_imaging.reading.files import Source
from msrf_imaging.reading.tracing import trace_drawing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEAVES = 12  # about; corners add to them
_CORNER = 0.7  # radians
_SHORTEST, _LONGEST = 0.45, 1.6  # a piece's length, beside the usual one
_OFF_CENTRE = 0.35  # of a long stretch: the least that a cut leaves on either side
_FAR = 0.1  # in diagonals: a cut this far from every stroke is a mistake
_PER_RADIAN = 0.2  # the share by which a corner makes two parts seem longer, when they are merged


@attrs.frozen
class Part:
    """A run of the template's points. Level 0 is the finest, and a part is the union of its children."""

    number: int
    level: int
    indices: tuple[int, ...] = attrs.field(repr=False)
    children: tuple["Part", ...] = attrs.field(default=(), repr=False)

    def family(self) -> Iterator["Part"]:
        """Itself and all its descendants."""
        yield self
        for child in self.children:
            yield from child.family()


@attrs.frozen(eq=False, repr=False)
class ShapeModel:
    """A forest of parts. Make one with `from_drawing` or `from_strokes`."""

    template: Template
    roots: tuple[Part, ...]

    @classmethod
    def from_drawing(cls, drawing: Source, levels: int = 2, cuts: ArrayLike | None = None) -> "ShapeModel":
        """From a line drawing or a silhouette.

        `cuts` (n, 2) are points [x, y] of the drawing at which to cut, in place of its corners. Each
        level merges neighbouring parts of the last in pairs; `levels=1` is a single-level model.
        """
        strokes = [to_xy(stroke) for stroke in trace_drawing(drawing)]
        try:
            return cls.from_strokes(strokes, levels, cuts)
        except mg.TooLarge as error:
            raise mg.TooLarge(
                f"{drawing}: {error}" if isinstance(drawing, str | os.PathLike) else str(error)
            ) from None

    @classmethod
    def from_strokes(
        cls, strokes: Sequence[ArrayLike], levels: int = 2, cuts: ArrayLike | None = None
    ) -> "ShapeModel":
        """From lines of points (n, 2). A line that ends at its first point is closed."""
        if not isinstance(levels, numbers.Integral) or levels < 1:
            raise mg.ModelError(f"levels must be a whole number, at least 1, not {levels!r}")
        template = make_template([_points(stroke, "a stroke") for stroke in strokes])
        chosen = None if cuts is None else _nearest(template, _points(cuts, "the cuts"))
        runs = [_cut(template, range(*span), chosen) for span in itertools.pairwise(template.starts.tolist())]
        counter = itertools.count(1)
        rows = [[Part(next(counter), 0, tuple(run)) for run in stroke] for stroke in runs]
        for level in range(1, min(levels, len(template.points))):
            rows = [_merge(row, level, template.turns, counter) for row in rows]
        return cls(template, tuple(itertools.chain(*rows)))

    @property
    def parts(self) -> list[Part]:
        """All parts, tree by tree."""
        return [part for root in self.roots for part in root.family()]

    @property
    def pieces(self) -> list[Part]:
        """The finest parts, in order along each stroke."""
        return [part for part in self.parts if not part.children]

    @property
    def levels(self) -> int:
        """How many levels it has, which is fewer than were asked for if the pieces ran out."""
        return 1 + max(root.level for root in self.roots)

    def points(self, part: Part | int) -> np.ndarray:
        """The points (n, 2), in the drawing, of a part or of the part with this number."""
        part = part if isinstance(part, Part) else {each.number: each for each in self.parts}[part]
        return to_xy(self.template.in_drawing()[list(part.indices)])

    def draw(self) -> "Figure":
        """A picture of each level, with the parts numbered and coloured as in an overlay."""
        from matplotlib.figure import Figure

        levels = self.levels
        figure = Figure(figsize=(4.5 * levels, 4.8), layout="constrained")
        row = list(self.roots)
        for level, axes in zip(reversed(range(levels)), figure.subplots(1, levels, squeeze=False)[0]):
            for part in row:
                draw_part(axes, self.points(part), part.number)
            row = [child for part in row for child in (part.children if part.level == level else [part])]
            axes.set(title=f"level {level}", aspect="equal")
            axes.margins(0.1)
            axes.invert_yaxis()
        return figure

    def __repr__(self) -> str:
        return f"<ShapeModel: {len(self.parts)} parts in {len(self.roots)} trees>"


def _points(given: ArrayLike, what: str) -> np.ndarray:
    array = mg.frozen_array(given, what)
    if array.size and (array.ndim != 2 or array.shape[1] != 2):
        raise mg.ModelError(f"{what} must be points [x, y], shaped (n, 2), not {array.shape}")
    return array.reshape(-1, 2) @ np.array([1, 1j])


def _nearest(template: Template, cuts: np.ndarray) -> set[int]:
    distances = np.abs(template.in_drawing() - cuts[:, None])
    for cut, distance in zip(cuts, distances.min(axis=1)):
        if distance > _FAR * template.size:
            raise mg.ModelError(
                f"the cut at ({cut.real:g}, {cut.imag:g}) is {distance:.0f} pixels from any stroke"
            )
    return set(distances.argmin(axis=1).tolist())


def _cut(template: Template, stroke: range, chosen: set[int] | None) -> list[list[int]]:
    """A stroke's finest runs. Neighbours share the point at which they were cut."""
    turns = template.turns
    closed = template.after[stroke[-1]] == stroke[0]
    usual = len(template.points) / _LEAVES
    wanted = [i for i in stroke if (turns[i] > _CORNER if chosen is None else i in chosen)]
    wanted.sort(key=lambda i: -turns[i])
    order = list(stroke)
    if closed:
        first = (wanted[0] if wanted else max(stroke, key=turns.__getitem__)) - stroke[0]
        order = order[first:] + order[: first + 1]
    places = [0, len(order) - 1]
    least = max(3.0, _SHORTEST * usual) if chosen is None else 1
    for place in map(order.index, wanted):
        if min(abs(place - other) for other in places) >= least:
            places.append(place)
    spans = list(itertools.pairwise(sorted(places)))
    runs = []
    while spans:
        start, stop = spans.pop(0)
        if chosen is not None or stop - start <= _LONGEST * usual:
            runs.append(order[start : stop + 1])
        else:  # too long to be seen whole: cut it where it bends most, near its middle
            margin = round(_OFF_CENTRE * (stop - start))
            middle = max(range(start + margin, stop - margin + 1), key=lambda place: turns[order[place]])
            spans[:0] = [(start, middle), (middle, stop)]
    return runs


def _merge(row: list[Part], level: int, turns: np.ndarray, counter: Iterator[int]) -> list[Part]:
    """Join neighbours in pairs, the shortest and most smoothly joined first. One left over stays as it is."""

    def reluctance(at: int) -> float:
        length = len(row[at].indices) + len(row[at + 1].indices)
        return length * (1 + _PER_RADIAN * turns[row[at].indices[-1]])

    pairs: set[int] = set()
    for at in sorted(range(len(row) - 1), key=reluctance):
        if not pairs & {at - 1, at + 1}:
            pairs.add(at)
    merged = []
    for at, part in enumerate(row):
        if at in pairs:
            other = row[at + 1]
            merged.append(Part(next(counter), level, part.indices + other.indices[1:], (part, other)))
        elif at - 1 not in pairs:
            merged.append(part)
    return merged
