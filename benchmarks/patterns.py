"""Restoration of the BSDS500 validation boundaries, and segmentation of noisy leaves. Prints a table.

Average precision is over all pixels of all images, with no tolerance.
"""

import argparse
import resource
import time
import warnings
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from PIL import Image
from report import finish, goal, row, table
from sklearn.metrics import average_precision_score

import msrf_graph as mg
from msrf_imaging import read_image
from msrf_imaging.reading.figure import figure_of
from msrf_patterns import Flip, Gaussian, PatternModel, learn, restore
from msrf_patterns.factor import graph_of
from msrf_patterns.observations import Noise, read_binary, with_gaps

GOALS: dict[Noise, float] = {Flip(0.2): 0.86, Gaussian(150, 100, 40): 0.82}
BACKENDS = {"loopy-bp": mg.LoopyBP(100), "relaxation": mg.Relaxation(100)}


def judge(title: str, truths: list[np.ndarray], noise: Noise, infer: Callable[[np.ndarray], Any]) -> float:
    """Prints the row, and returns its average precision."""
    noisy = [noise.corrupt(truth, np.random.default_rng(zlib.crc32(truth.tobytes()))) for truth in truths]
    noisy = [image if image.dtype == bool else image.round().clip(0, 255).astype(np.uint8) for image in noisy]
    infer(noisy[0][:15, :15])  # loads the kernels
    start = time.perf_counter()
    found = [np.ravel(infer(image)) for image in noisy]
    seconds = (time.perf_counter() - start) / len(truths)
    flat = [truth.ravel() for truth in truths]
    on_all, on_fifth = (
        average_precision_score(np.concatenate(flat[::n]), np.concatenate(found[::n])) for n in (1, 5)
    )
    wrong = np.mean((np.concatenate(found) > 0.5) != np.concatenate(flat))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    scores = f"{on_all:.3f}", f"{on_fifth:.3f}", f"{wrong:.3%}"
    row(title, noise.describe(), len(truths), *scores, f"{seconds:.1f}", f"{peak:.0f}")
    return float(on_all)


def levels_of(model: PatternModel) -> str:
    count = len(model.costs)
    return "1 level" if count == 1 else f"{count} levels"


def contours(options: argparse.Namespace) -> None:
    truths = [read_binary(path) for path in sorted(options.data.glob("bsds/val/*.png"))[:: options.every]]
    if options.tile > 1:
        truths = [np.tile(truths[0], (options.tile, options.tile))]
    if options.crop:
        truths = [middle(truth, options.crop) for truth in truths]
    model = PatternModel.load(options.model) if options.model else PatternModel.shipped("posterior")
    if options.one_level:
        model = model.one_level()
    if options.no_context:
        model = model.without_context()

    noises = [*map(Flip, options.flip), *(Gaussian(150, 100, sigma) for sigma in options.sigma)]
    for noise in noises or GOALS:
        stated = None if options.estimate else noise
        backend = BACKENDS.get(options.backend)
        infer = partial(restore, noise=stated, model=model, sweeps=options.sweeps, backend=backend)
        kind = "context" if model.context else levels_of(model)
        precision = judge(f"{options.backend}, {kind}", truths, noise, infer)
        if not noises and options.every == 1:
            goal(f"an AP of {GOALS[noise]}", precision >= GOALS[noise])


def middle(image: np.ndarray, side: int) -> np.ndarray:
    top, left = ((size - side) // 2 for size in image.shape)
    return image[top : top + side, left : left + side]


def leaves(options: argparse.Namespace) -> None:
    """Silhouettes of 128 pixels. The Ising prior's coupling and bias are learned from the same examples."""

    def silhouette(path: Path) -> np.ndarray:
        image = Image.open(path)
        image.thumbnail((112, 112))
        return np.pad(figure_of(read_image(image)) > 0, 8)  # type: ignore[operator]

    known, truths = (
        [silhouette(path) for path in sorted(options.data.glob(f"leaves/{part}/*/*"))[::every]]
        for part, every in (("train", 3), ("val", 5))
    )
    noise, rng, pair = Flip(0.3), np.random.default_rng(1), mg.Grid(mg.Table([[0, 1], [1, 0]]))
    costs = [{"x": with_gaps(noise.gaps(noise.corrupt(image, rng)))} for image in known]
    graphs: dict[tuple[int, ...], nx.Graph] = {image.shape: graph_of(pair, image.shape) for image in known}
    ising = mg.Learner(
        [graphs[x.shape] for x in known], [{"x": x} for x in known], costs=costs, steps=100, sweeps=40, rng=0
    )
    while not ising.done:
        ising.step()

    def by_ising(image: np.ndarray) -> np.ndarray:
        graph = graph_of(ising.factors[0], image.shape, with_gaps(noise.gaps(image)))
        return mg.marginals(graph, "gibbs", rng=0)["x"][..., 1]

    judge("Ising", truths, noise, by_ising)
    model = learn(known, noise=noise, steps=600)
    for own in (model.one_level(), model):
        judge(levels_of(own), truths, noise, partial(restore, noise=noise, model=own, sweeps=500))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds bsds/val/ and leaves/")
    parser.add_argument("--leaves", action="store_true")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--one-level", action="store_true")
    parser.add_argument("--backend", default="gibbs", choices=["gibbs", *BACKENDS])
    parser.add_argument("--sweeps", type=int)
    parser.add_argument("--estimate", action="store_true", help="do not tell `restore` the noise")
    parser.add_argument("--no-context", action="store_true", help="all levels of patterns, on their own")
    parser.add_argument("--crop", type=int, help="take so many pixels square from the middle of each map")
    parser.add_argument("--flip", type=float, action="append", default=[], help="in place of the two noises")
    parser.add_argument("--sigma", type=float, action="append", default=[], help="likewise")
    parser.add_argument("--every", type=int, default=1, help="take every nth map")
    parser.add_argument("--tile", type=int, default=1, help="one large image: the first map, n by n times")
    warnings.simplefilter("ignore", mg.ConvergenceWarning)
    arguments = parser.parse_args()
    table(
        "method", "noise", "images", "AP", "AP on every fifth", "wrong pixels", "seconds an image", "peak MB"
    )
    (leaves if arguments.leaves else contours)(arguments)
    finish()
