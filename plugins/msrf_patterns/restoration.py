"""Restore, complete and dream: each builds the model of an image, and asks a backend."""

import itertools
from collections.abc import Iterator
from typing import TypeAlias

import attrs
import numpy as np

import msrf_graph as mg
from msrf_graph.files import PathLike
from msrf_imaging.reading.files import Source
from msrf_patterns import sampling
from msrf_patterns.factor import graph_of
from msrf_patterns.model import PatternModel
from msrf_patterns.observations import Noise, read_binary

SWEEPS = 2000
DREAM_SWEEPS = 4000
MAX_DREAMED = 4_000_000

# Both are multiples of the coarsest pixel, so that tiles share the image's pyramid.
_TILE = 1024
_MARGIN = 128

Model: TypeAlias = PatternModel | PathLike | None


@attrs.frozen(eq=False)
class Estimate:
    """An image that inference gave. numpy and matplotlib take it as an array."""

    image: np.ndarray = attrs.field(repr=False)
    """p(pixel on), or the best binary image that was found."""
    backend: str
    exact: bool

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.image, dtype, copy=copy)


def model_of(model: Model, shipped: str) -> PatternModel:
    if model is None:
        return PatternModel.shipped(shipped)
    return model if isinstance(model, PatternModel) else PatternModel.load(model)


def restore(
    image: Source,
    noise: Noise | None = None,
    *,
    model: Model = None,
    best: bool = False,
    sweeps: int = SWEEPS,
    backend: str | mg.Backend = "gibbs",
    rng: int | np.random.Generator | None = 0,
) -> Estimate:
    """The posterior of the binary image behind a noisy one or, with `best`, the annealed best image.

    Parameters
    ----------
    noise : `Flip` or `Gaussian`. Leave it out for a model that was learned from pairs
    model : a `PatternModel` or its file. By default, the shipped model of contours
    sweeps : of each of two chains, if `backend` is "gibbs". Time grows with them, and error falls
    """
    model = model_of(model, "posterior")
    check_noise(model, noise)
    gaps = noise.gaps(image) if noise else model.evidence.gaps(image)  # type: ignore[union-attr]
    return _infer(model, gaps, best, sweeps, backend, rng)


def check_noise(model: PatternModel, noise: Noise | None) -> None:
    if noise is None and model.evidence is None:
        raise mg.ModelError(
            "give the noise, as flips or as Gaussian; this model has not learned it from pairs"
        )
    if noise is not None and model.evidence is not None:
        raise mg.ModelError("this model learned its noise from pairs, so give no other")


def complete(
    image: Source,
    unknown: Source,
    *,
    model: Model = None,
    best: bool = False,
    sweeps: int = SWEEPS,
    backend: str | mg.Backend = "gibbs",
    rng: int | np.random.Generator | None = 0,
) -> Estimate:
    """The stochastic completion field: p(pixel on), given the pixels outside the white of `unknown`."""
    hidden = read_binary(unknown)
    known = read_binary(image, ignoring=hidden)
    gaps = np.where(hidden, np.float32(0), np.where(known, -np.float32(np.inf), np.float32(np.inf)))
    return _infer(model_of(model, "prior"), gaps, best, sweeps, backend, rng)


def dream(
    shape: tuple[int, int] = (256, 256),
    n: int = 1,
    *,
    model: Model = None,
    sweeps: int = DREAM_SWEEPS,
    rng: int | np.random.Generator | None = None,
) -> np.ndarray:
    """Approximate draws (n, H, W) from the prior, each the end of a chain of its own."""
    if n * np.prod(shape, dtype=float) > MAX_DREAMED:
        raise mg.TooLarge(f"{n} dreams of {shape} pass the limit of {MAX_DREAMED:,} pixels in all")
    return sampling.draws(model_of(model, "prior"), shape, n, sweeps, np.random.default_rng(rng))


def _tiles(shape: tuple[int, ...]) -> Iterator[tuple[tuple[slice, ...], ...]]:
    """Each tile with its margin, its place in that, and its place in the image."""
    sides = []
    for size in shape:
        step = size if size <= _TILE + 2 * _MARGIN else _TILE
        cuts = []
        for first in range(0, size, step):
            start = max(first - _MARGIN, 0)
            padded = slice(start, first + step + _MARGIN)
            inner = slice(first - start, first - start + step)
            cuts.append((padded, inner, slice(first, first + step)))
        sides.append(cuts)
    return (tuple(zip(*pair)) for pair in itertools.product(*sides))


def _infer(
    model: PatternModel,
    gaps: np.ndarray,
    best: bool,
    sweeps: int,
    backend: str | mg.Backend,
    rng: int | np.random.Generator | None,
) -> Estimate:
    """A large image goes in overlapping tiles, which bounds the memory."""
    result = np.empty(gaps.shape, bool if best else np.float32)
    generator = np.random.default_rng(rng)
    tiles = list(_tiles(gaps.shape))
    for padded, inner, place in tiles:
        tile = _infer_tile(model, gaps[padded], best, sweeps, backend, generator)
        result[place] = tile.image[inner]
    return Estimate(result, tile.backend, tile.exact and len(tiles) == 1)


def _infer_tile(
    model: PatternModel,
    gaps: np.ndarray,
    best: bool,
    sweeps: int,
    backend: str | mg.Backend,
    rng: np.random.Generator,
) -> Estimate:
    if backend == "gibbs":
        return Estimate(sampling.infer(model, gaps, best, sweeps, rng), "gibbs", exact=False)
    graph = graph_of(model.factor, gaps.shape, sampling.costs_of(gaps))
    if best:
        assignment = mg.most_probable(graph, backend, rng=rng)
        return Estimate(assignment["x"], assignment.backend, assignment.exact)
    marginals = mg.marginals(graph, backend, rng=rng)
    return Estimate(marginals["x"][..., 1], marginals.backend, marginals.exact)
