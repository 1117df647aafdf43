"""Restore, complete and dream: each builds the model of an image, and asks a backend.

    E(x) = the patterns' costs of x + sum over pixels of gap * x

A pixel's *gap* is how much more it costs on than off, by what was seen. Every backend gets that one model.
"""

import math
from functools import partial
from typing import TypeAlias

import attrs
import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_graph.files import PathLike
from msrf_imaging.reading.files import Source
from msrf_patterns import sampling
from msrf_patterns.estimate import Estimate
from msrf_patterns.factor import Patterns, graph_of
from msrf_patterns.model import PatternModel
from msrf_patterns.observations import Noise, read_binary
from msrf_patterns.sightings import is_dark_on_light, sight
from msrf_patterns.tiles import tiles_of

SWEEPS = 2000
CONTEXT_SWEEPS = 500  # a model with a context network has less left to find
DREAM_SWEEPS = 4000
MAX_DREAMED = 4_000_000

# Both are multiples of the coarsest pixel, so that tiles share the image's pyramid.
_TILE = 1024
_MARGIN = 128

Model: TypeAlias = PatternModel | PathLike | None
Solver: TypeAlias = str | mg.Backend | None


def model_of(model: Model, shipped: str) -> PatternModel:
    if model is None:
        return PatternModel.shipped(shipped)
    return model if isinstance(model, PatternModel) else PatternModel.load(model)


def restore(
    image: Source,
    noise: Noise | None = None,
    *,
    model: Model = None,
    dark: bool | None = None,
    best: bool = False,
    sweeps: int | None = None,
    backend: Solver = None,
    rng: int | np.random.Generator | None = 0,
) -> Estimate:
    """The posterior of the binary image behind a noisy one or, with `best`, the annealed best image.

    Parameters
    ----------
    noise : `Flip` or `Gaussian`. If it is left out it is estimated, unless the model was learned from pairs.
        One that the image contradicts is an error
    model : a `PatternModel` or its file. By default, the shipped model of contours
    dark : whether on is darker than off. By default, off is what the border mostly shows
    sweeps : of each chain of the Gibbs sampler. Time grows with them, and error falls
    backend : by default, two chains of `mg.Gibbs`
    """
    model = model_of(model, "posterior")
    gaps, noise, dark = _seen(image, noise, model, dark)
    estimate = _infer(model, gaps, best, _solver(backend, sweeps, model), rng)
    return attrs.evolve(estimate, noise=noise, dark=dark)


def restoration_graph(
    image: Source, noise: Noise | None = None, *, model: Model = None, dark: bool | None = None
) -> nx.Graph:
    """The model that `restore` solves, to query or to add factors to. Its one node, "x", is the image.

    Examples
    --------
    >>> from msrf_patterns import Flip
    >>> graph = restoration_graph(np.eye(3, dtype=bool), Flip(0.1))
    >>> mg.marginals(graph, "enumerate")["x"].shape
    (3, 3, 2)
    """
    model = model_of(model, "posterior")
    gaps, _, _ = _seen(image, noise, model, dark)
    patterns, gaps = model.field_of(gaps)
    return graph_of(patterns, gaps.shape, sampling.costs_of(gaps))


def check_noise(model: PatternModel, noise: Noise | None, dark: bool | None) -> None:
    if model.evidence and (noise is not None or dark is not None):
        raise mg.ModelError("this model learned its noise and polarity from pairs, so give no other")


def _seen(
    image: Source, noise: Noise | None, model: PatternModel, dark: bool | None
) -> tuple[np.ndarray, Noise | None, bool]:
    """The gaps (H, W), with the noise and the polarity that they were found under."""
    check_noise(model, noise, dark)
    if model.evidence:
        return model.evidence.gaps(image), None, False
    sighting = sight(image, noise, model, dark)
    return sighting.gaps, sighting.noise, sighting.dark


def complete(
    image: Source,
    unknown: Source,
    *,
    model: Model = None,
    dark: bool | None = None,
    best: bool = False,
    sweeps: int | None = None,
    backend: Solver = None,
    rng: int | np.random.Generator | None = 0,
) -> Estimate:
    """The stochastic completion field: p(pixel on), given the pixels outside the white of `unknown`."""
    model = model_of(model, "prior").without_context()  # which learned from noise, and never saw a hole
    hidden = read_binary(unknown)
    white = read_binary(image, ignoring=hidden)
    if dark is None:
        mostly_white = 2 * np.count_nonzero(white[~hidden]) > np.count_nonzero(~hidden)
        dark = is_dark_on_light(np.where(hidden, mostly_white, white), model)
    gaps = np.where(white ^ dark, -np.float32(np.inf), np.float32(np.inf))
    gaps[hidden] = 0
    return attrs.evolve(_infer(model, gaps, best, _solver(backend, sweeps, model), rng), dark=dark)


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


def _solver(backend: Solver, sweeps: int | None, model: PatternModel) -> str | mg.Backend:
    """`sweeps` go to the Gibbs sampler, whether it was given by name or as an object."""
    if backend is None:
        backend = sampling.default_sampler(_usual_sweeps(model))
    elif backend == "gibbs":
        backend = mg.Gibbs()
    if isinstance(backend, mg.Gibbs) and sweeps is not None:
        return attrs.evolve(backend, sweeps=sweeps)
    return backend


def _usual_sweeps(model: PatternModel) -> int:
    if model.evidence:
        return model.evidence.sweeps
    return CONTEXT_SWEEPS if model.context else SWEEPS


def _infer(
    model: PatternModel,
    gaps: np.ndarray,
    best: bool,
    backend: str | mg.Backend,
    rng: int | np.random.Generator | None,
) -> Estimate:
    """A large image goes in overlapping tiles, which bounds the memory."""
    patterns, gaps = model.field_of(gaps)
    solve = partial(_solve, patterns, best, backend, np.random.default_rng(rng))
    tiles = tiles_of(gaps.shape, _TILE, _MARGIN)
    if len(tiles) == 1:
        return solve(gaps)
    image = np.empty(gaps.shape, bool if best else np.float32)
    converged = True
    error = math.inf if best else 0.0  # bounds on the tiles' energies prove none on the whole's
    for tile in tiles:
        part = solve(gaps[tile.padded])
        image[tile.place] = part.image[tile.inner]
        converged = converged and part.converged
        if not best:
            error += part.error * image[tile.place].size / image.size
    return Estimate(image, part.backend, False, converged, error)


def _solve(
    patterns: Patterns,
    best: bool,
    backend: str | mg.Backend,
    rng: np.random.Generator,
    gaps: np.ndarray,
) -> Estimate:
    graph = graph_of(patterns, gaps.shape, sampling.costs_of(gaps))
    if isinstance(backend, mg.Gibbs):
        backend = sampling.prepared(backend, patterns, gaps, rng)
    if best:
        assignment = mg.most_probable(graph, backend, rng=rng)
        return Estimate.of(assignment["x"].astype(bool), assignment)
    marginals = mg.marginals(graph, backend, rng=rng)
    return Estimate.of(marginals["x"][..., 1].astype(np.float32), marginals)
