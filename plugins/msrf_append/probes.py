"""The parts of the default method's field, and the points at which each is compared with the image.

A *piece* is a finest part of the `ShapeModel`, and a larger part is several pieces in a row. The model's
forest pairs the pieces in one way only. But an occluder may end anywhere, so here a larger part starts at
every piece, and the parts overlap.
"""

from typing import NamedTuple

import numpy as np

from msrf_append.parts import ShapeModel
from msrf_imaging.detections.poses import Poses
from msrf_imaging.detections.template import Template

PROBES = 7  # on each piece; odd, so that one is at its middle
_SPANS = (1,), (2, 4), (8,)  # the pieces in a part, at each level. Longer parts bend too much to match
_SHARPEST = 1.0  # about radians: the most that one corner counts for


class Parts(NamedTuple):
    """Part p is the pieces `pieces[starts[p]:starts[p + 1]]`. A place in `pieces` is called a slot."""

    pieces: np.ndarray  # (slots,)
    starts: np.ndarray  # (parts + 1,)
    levels: np.ndarray  # (parts,)
    indices: np.ndarray  # piece i is the template points indices[bounds[i]:bounds[i + 1]]
    bounds: np.ndarray


class Probes(NamedTuple):
    """Each is (poses, slots * PROBES)."""

    points: np.ndarray  # complex
    headings: np.ndarray  # complex, of length 1
    arcs: np.ndarray  # pixels along the outline; only differences within a part mean anything
    lengths: np.ndarray  # of outline that each stands for, in pixels
    turns: np.ndarray  # from the probe before, in radians


def parts_of(model: ShapeModel) -> Parts:
    """Every row of pieces that the model's levels allow. A row stops short at the end of its stroke."""
    pieces = [piece.indices for piece in model.pieces]
    starting_at = {indices[0]: piece for piece, indices in enumerate(pieces)}
    levels: dict[tuple[int, ...], int] = {}
    for level, spans in enumerate(_SPANS[: model.levels]):
        for first in range(len(pieces)):
            row = [first]
            while len(row) < max(spans) and (after := starting_at.get(pieces[row[-1]][-1], first)) != first:
                row.append(after)
            for span in spans:
                levels.setdefault(tuple(row[:span]), level)
    return Parts(
        pieces=np.concatenate(list(levels)),
        starts=np.cumsum([0, *map(len, levels)]),
        levels=np.array(list(levels.values())),
        indices=np.concatenate(pieces),
        bounds=np.cumsum([0, *map(len, pieces)]),
    )


def place_probes(template: Template, parts: Parts, poses: Poses) -> Probes:
    """Spread the probes evenly over each piece of each part, under each pose."""
    first, last = parts.bounds[:-1], parts.bounds[1:] - 1
    outlines = poses.outlines[:, parts.indices]
    arcs = np.abs(np.diff(outlines, prepend=outlines[:, :1])).cumsum(axis=1)
    lengths = (arcs[:, last] - arcs[:, first])[:, parts.pieces]  # (poses, slots)

    fractions = (np.arange(PROBES) + 0.5) / PROBES
    places = first[:, None] + np.rint(fractions * (last - first)[:, None]).astype(int)
    within = (arcs[:, places] - arcs[:, first, None])[:, parts.pieces]  # (poses, slots, PROBES)
    before = lengths.cumsum(axis=1) - lengths

    indices = parts.indices[places[parts.pieces].ravel()]
    headings = template.headings(poses.outlines)[:, indices]
    probes = Probes(
        points=poses.outlines[:, indices],
        headings=headings,
        arcs=(before[..., None] + within).reshape(headings.shape),
        lengths=np.repeat(lengths / PROBES, PROBES, axis=1),
        turns=np.minimum(np.abs(np.diff(headings, prepend=headings[:, :1])), _SHARPEST),
    )
    return Probes(*map(np.ascontiguousarray, probes))
