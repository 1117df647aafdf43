"""Contour grouping as Latecki et al. (2008) describe it.

The labels are whole edge segments. Tangent directions give the starting probabilities, the four
relations of Eq. 13 the compatibilities, and relaxation labeling the assignment. A field always finds an
answer, so the answer is then scored by its global similarity to the model.
"""

import itertools
import warnings
from collections.abc import Iterator, Sequence

import attrs
import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_append.forest import collapse
from msrf_append.parts import Part, ShapeModel
from msrf_imaging.detections.results import Detection, strokes_of
from msrf_imaging.detections.scene import Level
from msrf_imaging.geometry import box_of, resample, to_xy

SEGMENTS = 60  # the most salient are the labels
ITERATIONS = 200
_SAMPLES = 15  # points at which a part and a segment are compared
_SHORTEST = 12  # pixels, of a segment
_CORNER, _ARM = 0.9, 4  # a chain is cut where it turns by so many radians, within so many pixels each way
_SHAPE = 0.3  # radians: the deviation of tangent directions
_SIGMAS = np.array([0.15, 0.1, 0.25, 0.12])  # of the four relations
_FIT = 0.04  # in diagonals: the deviation of a point, in the global similarity
_FITTING = 0.2  # the least similarity of a part that is reported


def segments_of(level: Level) -> list[np.ndarray]:
    """The chains, cut at their corners; the most salient first."""
    chains = level.chains
    found = []
    for start, stop in itertools.pairwise(chains.starts.tolist()):
        tangents = chains.tangents[start:stop]
        turns = np.abs(np.angle(tangents[2 * _ARM :] * tangents[: -2 * _ARM].conj()))
        cuts = [start, stop - 1]
        for at in np.argsort(-turns, kind="stable")[: np.count_nonzero(turns > _CORNER)] + start + _ARM:
            if np.abs(np.subtract(cuts, at)).min() >= _SHORTEST:
                cuts.append(at)
        found += [slice(a, b + 1) for a, b in itertools.pairwise(sorted(cuts)) if b - a >= _SHORTEST]
    return [chains.points[span] for span in sorted(found, key=lambda span: -level.saliency[span].sum())]


def dissimilarities(parts: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """The mean squared difference (parts, segments) of tangent directions, the better way round."""
    mine, theirs = np.diff(parts)[:, None], np.diff(segments)
    return np.min(
        [(np.angle(mine * way.conj()) ** 2).mean(axis=-1) for way in (theirs, -theirs[:, ::-1])], axis=0
    )


def relations(lines: np.ndarray) -> np.ndarray:
    """For each pair (4, n, n): the most and least distance of ends, the direction and distance of middles."""
    lengths = np.abs(np.diff(lines)).sum(axis=1)
    ends, middles = lines[:, [0, -1]], lines[:, lines.shape[1] // 2]
    total = lengths[:, None] + lengths
    step = middles - middles[:, None]
    apart = np.abs(ends[:, None, :, None] - ends[:, None, :])
    return np.stack(
        [apart.max(axis=(2, 3)) / total, apart.min(axis=(2, 3)) / total, np.angle(step), np.abs(step) / total]
    )


def compatibility(of_parts: np.ndarray, of_segments: np.ndarray) -> np.ndarray:
    """Eq. 13, for one pair of parts (4,) and all pairs of segments; 0 for one segment twice, as in Eq. 11."""
    gaps = of_parts[:, None, None] - of_segments
    gaps[2] = (gaps[2] + np.pi) % (2 * np.pi) - np.pi
    sigmas = _SIGMAS[:, None, None]
    mixture = (np.exp(-0.5 * (gaps / sigmas) ** 2) / (sigmas * np.sqrt(2 * np.pi))).mean(axis=0)
    return mixture * (1 - np.eye(len(mixture)))


def assign(
    model: ShapeModel,
    segments: Sequence[np.ndarray],
    backend: str | mg.Backend | None = None,
    rng: np.random.Generator | None = None,
    view: np.ndarray | None = None,
) -> dict[Part, int]:
    """The winning part of each tree, and its segment. `view` replaces the template's points.

    Relaxation starts from the shape similarities, as in the paper, and with no `backend` it stops where the
    paper does. Other backends get the similarities as costs.
    """
    if backend is None:
        backend = mg.Relaxation(ITERATIONS)
    elif backend == mg.Relaxation.name:
        backend = mg.Relaxation()
    points = model.template.points if view is None else view
    parts = model.parts
    lines = np.array([resample(segment, _SAMPLES) for segment in segments])
    drawn = np.array([resample(points[list(part.indices)], _SAMPLES) for part in parts])
    costs = dissimilarities(drawn, lines) / (2 * _SHAPE**2)
    of_parts, of_segments = relations(drawn), relations(lines)
    graph = nx.Graph()
    graph.add_nodes_from((index, {"states": len(lines), "cost": cost}) for index, cost in enumerate(costs))
    nx.set_node_attributes(
        graph, {parts.index(child): i for i, part in enumerate(parts) for child in part.children}, "parent"
    )
    graph.add_edges_from(itertools.combinations(map(parts.index, model.roots), 2))
    field = collapse(graph, lambda a, b: mg.Table(-compatibility(of_parts[:, a, b], of_segments)))
    with warnings.catch_warnings():
        if isinstance(backend, mg.Relaxation):
            warnings.simplefilter("ignore", mg.ConvergenceWarning)  # the paper does not wait for it
            start = {root: np.exp(-field.nodes[root].pop("cost")) for root in mg.variables(field)}
            soft = mg.marginals(field, attrs.evolve(backend, init=start))
            winners = [field.nodes[root]["states"][p.argmax()] for root, p in soft.items()]
        else:
            winners = list(mg.most_probable(field, backend, rng=rng).values())
    return {parts[member]: segment for member, segment in winners}


def global_similarity(
    view: np.ndarray, matched: dict[Part, np.ndarray]
) -> tuple[float, np.ndarray, list[Part]]:
    """The share of the model that the segments follow, once it is scaled and moved onto them.

    Also returns the moved model, and the parts that fit. Each pair of parts proposes a placement.
    """
    drawn = np.array([resample(view[list(part.indices)], _SAMPLES) for part in matched])
    lines = np.array([resample(segment, _SAMPLES) for segment in matched.values()])
    backwards = ((lines[:, -1] - lines[:, 0]) * (drawn[:, -1] - drawn[:, 0]).conj()).real < 0
    lines[backwards] = lines[backwards, ::-1]
    shares = np.array([len(part.indices) - 1 for part in matched]) / len(view)
    best = (0.0, view, list[Part]())
    for pair in map(list, itertools.combinations_with_replacement(range(len(lines)), 2)):
        source, target = drawn[pair] - drawn[pair].mean(), lines[pair] - lines[pair].mean()
        scale = (target * source.conj()).real.sum() / (np.abs(source) ** 2).sum()
        if scale < 2 * _SHORTEST:
            continue
        shift = lines[pair].mean() - scale * drawn[pair].mean()
        misses = np.abs(lines[:, None] - (scale * drawn + shift)[..., None]).min(axis=-1) / (_FIT * scale)
        fits = np.exp(-0.5 * misses**2).mean(axis=1)
        if shares @ fits > best[0]:
            fitting = [part for part, fit in zip(matched, fits) if fit > _FITTING]
            best = (float(shares @ fits), scale * view + shift, fitting)
    return best


def instances(
    model: ShapeModel,
    level: Level,
    view: np.ndarray,
    threshold: float,
    backend: str | mg.Backend | None,
    rng: np.random.Generator,
) -> Iterator[Detection]:
    """One answer of the field and, for as long as they pass the threshold, the next without its segments."""
    segments = segments_of(level)
    while segments:
        chosen = assign(model, segments[:SEGMENTS], backend, rng, view)
        score, outline, parts = global_similarity(
            view, {part: segments[index] for part, index in chosen.items()}
        )
        if not parts:
            return
        contours = tuple(to_xy(level.to_image(segments[chosen[part]])) for part in parts)
        x0, y0, x1, y1 = box_of(level.to_image(outline)).tolist()
        yield Detection(
            score,
            (x0, y0, x1, y1),
            contours,
            tuple(part.number for part in parts),
            tuple(map(model.points, parts)),
            strokes_of(model.template, level.to_image(outline)),
        )
        if score < threshold:
            return
        used = {chosen[part] for part in parts}
        segments = [segment for index, segment in enumerate(segments) if index not in used]
