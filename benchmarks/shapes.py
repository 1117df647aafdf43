"""Retrieval on MPEG-7, the search for the nearest, and drift. Prints Markdown tables."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from report import finish, goal, note, row, table

from msrf_curve import ShapeIndex, deform, read_outline
from msrf_curve.deformation import MODELS

CLASS_SIZE = 20  # in MPEG-7
SHAPE_TREE = 87.70  # the bullseye of Felzenszwalb and Schwartz (2007)


def msrf(*arguments: object) -> tuple[str, float]:
    """A command's output, and its seconds."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "msrf_graph", *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return output, time.perf_counter() - start


def labelled(data: Path, pattern: str) -> tuple[list[Path], np.ndarray]:
    paths = sorted(data.glob(pattern))
    return paths, np.array([path.parent.name for path in paths])


def distances(data: Path, kept: Path) -> None:
    """Makes the matrix that the next two parts read."""
    paths, _ = labelled(data, "mpeg7*/*/*")
    msrf("distances", *paths[::100], "-o", kept)  # compiles the kernels
    seconds = msrf("distances", *paths, "-o", kept)[1]
    pairs = len(paths) * (len(paths) - 1) / 2
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
    note(f"The whole of `msrf distances` takes {1000 * seconds / pairs:.1f} ms a pair, and {peak:.0f} MB.")


def retrieval(data: Path, kept: Path) -> None:
    """Bullseye: the shapes of a query's class among its nearest 40, over 20."""
    paths, labels = labelled(data, "mpeg7*/*/*")
    matrix = np.load(kept)
    tuned = np.array([path.parent.parent.name == "mpeg7" for path in paths])
    groups = {"All": np.ones_like(tuned), "Tuned on": tuned, "Held out": ~tuned}
    bullseyes = {}
    table(f"Queries, each among all {len(paths):,}", "Shapes", "Bullseye", "Nearest neighbour")
    for name, queries in groups.items():
        same = labels[np.argsort(matrix[queries], axis=1)] == labels[queries, None]
        bullseyes[name] = 100 * same[:, : 2 * CLASS_SIZE].sum(axis=1).mean() / CLASS_SIZE
        neighbour = 100 * same[:, 1].mean()  # the nearest of all is the query itself
        row(name, f"{queries.sum():,}", f"{bullseyes[name]:.2f}", f"{neighbour:.2f}")
    row("The shape tree, as published (Felzenszwalb and Schwartz, 2007)", "1,400", f"{SHAPE_TREE:.2f}", "")
    goal("the shape tree's bullseye", bullseyes["All"] > SHAPE_TREE)


def nearest(data: Path, kept: Path) -> None:
    """Every 20th shape as a query among all, against the matrix of `distances`."""
    paths, _ = labelled(data, "mpeg7*/*/*")
    matrix = np.load(kept)
    index = ShapeIndex(paths)
    queries = range(0, len(paths), CLASS_SIZE)
    table("k", "Shapes matched", "Neighbours missed", "Core-seconds a query")
    for k in (5, 20):
        start = time.process_time()
        answers = [index.nearest(paths[query], k) for query in queries]
        seconds = (time.process_time() - start) / len(queries)
        wanted = np.sort(matrix[queries], axis=1)[:, :k]
        wrong = (np.abs([each.distances for each in answers] - wanted) > 1e-5).sum()
        matched = np.mean([each.matched for each in answers])
        row(k, f"{matched:.0f}", f"{wrong} of {wanted.size:,}", f"{seconds:.2f}")
        goal(f"all of the nearest {k}", not wrong)


def drift(data: Path, _kept: Path) -> None:
    paths, _ = labelled(data, "mpeg7/*/*")
    outlines = [read_outline(path) for path in paths[::CLASS_SIZE]]
    table("model", "local deformation", "drift", "least drift on")
    draws = [[deform(outline, 200, model=model, rng=0) for outline in outlines] for model in MODELS]
    local = np.array([[each.local for each in own] for own in draws])
    drifts = np.array([[each.drift for each in own] for own in draws])
    for index, model in enumerate(MODELS):
        wins = f"{(drifts.argmin(axis=0) == index).sum()} of {len(outlines)}"
        print(f"| {model} | {local[index].mean():.3f} | {drifts[index].mean():.3f} | {wins} |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (distances, retrieval, nearest, drift)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds mpeg7/CLASS/ and mpeg7-rest/CLASS/")
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument(
        "--matrix", type=Path, help="FILE.npy, to keep what distances makes for the other parts"
    )
    options = parser.parse_args()
    chosen = set(options.only or parts)
    if chosen & {"retrieval", "nearest"} and not (options.matrix and options.matrix.exists()):
        chosen.add("distances")
    with tempfile.TemporaryDirectory() as folder:
        kept = options.matrix or Path(folder, "matrix.npy")
        for name, part in parts.items():
            if name in chosen:
                part(options.data, kept)
    finish()
