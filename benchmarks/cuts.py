"""The MAP of binary images, volumes and meshes, beside PyMaxflow. The goal is its energy in half its time.

Each side starts from arrays of costs and weights, and builds its own graph. Needs the `bench` extra.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import maxflow
import networkx as nx
import numpy as np
from report import finish, goal
from scipy import ndimage, spatial
from skimage import data, transform

import msrf_graph as mg

GOAL = 2.0
NOISE = 0.6  # the deviation, beside a contrast of 1
SEED_COST = 1e6  # PyMaxflow takes no inf
STEPS = {2: [(1, 0), (0, 1), (1, 1), (1, -1)], 3: [(1, 0, 0), (0, 1, 0), (0, 0, 1)]}  # in mg.Grid's order
ALL_BUT = {0: slice(None), 1: slice(None, -1), -1: slice(1, None)}


class Grid(NamedTuple):
    costs: np.ndarray  # (*shape, 2)
    weights: list[np.ndarray] | list[float]  # for each direction, as mg.Grid takes them

    def factor(self) -> mg.Factor:
        diagonal = len(self.weights) > self.costs.ndim - 1
        return mg.Grid(mg.Potts(1.0), self.weights, diagonal)

    def for_peer(self) -> Callable[[], np.ndarray]:
        shape = self.costs.shape[:-1]
        directions = []
        for step, weights in zip(STEPS[len(shape)], self.weights):
            structure = np.zeros((3,) * len(shape))
            structure[tuple(1 + move for move in step)] = 1
            if np.ndim(weights):
                padded = np.zeros(shape)
                padded[tuple(ALL_BUT[move] for move in step)] = weights
                directions.append((padded, structure))
            else:
                directions.append((weights, structure))

        def solve() -> np.ndarray:
            size = self.costs.size // 2
            graph = maxflow.Graph[float](size, size * len(directions))
            nodes = graph.add_grid_nodes(shape)
            for weights, structure in directions:
                graph.add_grid_edges(nodes, weights, structure, symmetric=True)
            graph.add_grid_tedges(nodes, self.costs[..., 1], self.costs[..., 0])
            graph.maxflow()
            return graph.get_grid_segments(nodes)

        return solve


class Mesh(NamedTuple):
    costs: np.ndarray  # (n, 2)
    edges: np.ndarray  # (m, 2)
    weights: np.ndarray  # (m,)

    def factor(self) -> mg.Factor:
        return mg.Each(mg.Potts(1.0), self.edges, self.weights)

    def for_peer(self) -> Callable[[], np.ndarray]:
        def solve() -> np.ndarray:
            graph = maxflow.Graph[float](len(self.costs), len(self.edges))
            nodes = graph.add_grid_nodes(len(self.costs))
            graph.add_edges(self.edges[:, 0], self.edges[:, 1], self.weights, self.weights)
            graph.add_grid_tedges(nodes, self.costs[:, 1], self.costs[:, 0])
            graph.maxflow()
            return graph.get_grid_segments(nodes)

        return solve


def picture(name: str, side: int) -> np.ndarray:
    """From 0 to 1. "blobs" and "volume" are generated."""
    if name in ("blobs", "volume"):
        return data.binary_blobs(side, n_dim=3 if name == "volume" else 2, rng=0).astype(float)
    image = transform.resize(getattr(data, name)().astype(float), (side, side))
    return image / image.max()


def noisy(values: np.ndarray, deviation: float) -> np.ndarray:
    return values + np.random.default_rng(0).normal(0, deviation, values.shape)


def gaussian_costs(seen: np.ndarray) -> np.ndarray:
    return (seen[..., None] - np.arange(2)) ** 2 / (2 * NOISE**2)


def contrast(image: np.ndarray, neighbours: int) -> list[np.ndarray]:
    """Boykov and Jolly's weights, which fall with the difference across an edge."""
    weights = []
    for step in STEPS[image.ndim][: neighbours // 2]:
        here = image[tuple(ALL_BUT[move] for move in step)]
        there = image[tuple(ALL_BUT[-move] for move in step)]
        squares = (here - there) ** 2
        weights.append(np.exp(-squares / (2 * squares.mean())) / np.linalg.norm(step))
    return weights


def denoising(name: str, side: int, neighbours: int, smoothing: float) -> Grid:
    seen = noisy(picture(name, side), NOISE)
    return Grid(gaussian_costs(seen), [smoothing * 4 / neighbours] * (neighbours // 2))


def segmentation(name: str, side: int, neighbours: int) -> Grid:
    """Every pixel has costs from its grey level, and the weights follow the contrast."""
    image = noisy(picture(name, side), 0.05)
    return Grid(gaussian_costs(image), [5 * weights for weights in contrast(image, neighbours)])


def seeded(name: str, side: int, neighbours: int) -> Grid:
    """No pixel has costs, but for ten dabs inside the dark regions and ten inside the light."""
    clean = picture(name, side)
    light = clean > clean.mean()
    reach = max(side // 50, 2)
    rng = np.random.default_rng(0)
    costs = np.zeros((*clean.shape, 2))
    for state, region in enumerate([light, ~light]):
        inside = np.argwhere(ndimage.minimum_filter(region, 2 * reach + 1, mode="constant"))
        for centre in rng.choice(inside, 10):
            costs[(*(slice(at - reach, at + reach) for at in centre), state)] = SEED_COST
    return Grid(costs, contrast(noisy(clean, 0.05), neighbours))


def geometric(count: int, ordered: bool) -> Mesh:
    """Random points on the horse, each joined to about 8 near ones, and numbered by row or at random."""
    points = np.random.default_rng(1).random((count, 2))
    if ordered:
        points = points[points[:, 0].argsort()]
    radius = np.sqrt(8 / np.pi / count)
    edges = spatial.KDTree(points).query_pairs(radius, output_type="ndarray")
    lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
    horse = data.horse()
    seen = noisy(horse[tuple((points * horse.shape).astype(int).T)], NOISE)
    return Mesh(gaussian_costs(seen), edges, 1.5 - lengths / radius)


PROBLEMS: dict[str, Callable[[], Grid | Mesh]] = {
    "weak smoothing, horse 256, 4": partial(denoising, "horse", 256, 4, 0.7),
    "weak smoothing, blobs 1000, 4": partial(denoising, "blobs", 1000, 4, 0.7),
    "weak smoothing, horse 1000, 8": partial(denoising, "horse", 1000, 8, 0.7),
    "weak smoothing, horse 2000, 4": partial(denoising, "horse", 2000, 4, 0.7),
    "weak smoothing, volume 64, 6": partial(denoising, "volume", 64, 6, 0.7),
    "weak smoothing, volume 128, 6": partial(denoising, "volume", 128, 6, 0.7),
    "strong smoothing, horse 256, 4": partial(denoising, "horse", 256, 4, 4.0),
    "strong smoothing, camera 512, 8": partial(denoising, "camera", 512, 8, 4.0),
    "strong smoothing, blobs 1000, 4": partial(denoising, "blobs", 1000, 4, 4.0),
    "strong smoothing, coins 1000, 4": partial(denoising, "coins", 1000, 4, 4.0),
    "strong smoothing, volume 100, 6": partial(denoising, "volume", 100, 6, 3.0),
    "contrast, coins 256, 8": partial(segmentation, "coins", 256, 8),
    "contrast, camera 1000, 4": partial(segmentation, "camera", 1000, 4),
    "seeds, coins 256, 4": partial(seeded, "coins", 256, 4),
    "seeds, camera 512, 4": partial(seeded, "camera", 512, 4),
    "seeds, coins 512, 8": partial(seeded, "coins", 512, 8),
    "seeds, horse 1000, 4": partial(seeded, "horse", 1000, 4),
    "seeds, volume 64, 6": partial(seeded, "volume", 64, 6),
    "geometric, 300,000 points by row": partial(geometric, 300_000, True),
    "geometric, 300,000 points at random": partial(geometric, 300_000, False),
}


def model(problem: Grid | Mesh) -> nx.Graph:
    graph = nx.Graph()
    graph.add_node("x", states=2, shape=problem.costs.shape[:-1], cost=problem.costs)
    mg.add_factor(graph, problem.factor(), ["x"])
    return graph


def ours(problem: Grid | Mesh, backend: str) -> np.ndarray:
    return mg.most_probable(model(problem), backend)["x"]


def timed(solve: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    """The best of at least three calls, since fresh memory can make one much slower; and the answer."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.3:
        start = time.perf_counter()
        answer = solve()
        times.append(time.perf_counter() - start)
    return min(times), answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--only", default="", help="the problems whose titles hold this text")
    arguments = parser.parse_args()
    ours(denoising("horse", 256, 4, 1.0), arguments.backend)  # loads the kernels
    print("| problem, side, neighbours | msrf-graph | PyMaxflow | speed | energy |\n|---|---|---|---|---|")
    for title, make in PROBLEMS.items():
        if arguments.only not in title:
            continue
        problem = make()
        seconds, states = timed(partial(ours, problem, arguments.backend))
        peer_seconds, peer_states = timed(problem.for_peer())
        field = mg.compile(model(problem))
        energy = mg.energy(field, {"x": states})
        peer_energy = mg.energy(field, {"x": peer_states})
        same = np.isclose(energy, peer_energy, rtol=1e-10, atol=0)
        speed = peer_seconds / seconds
        goal(title, speed >= GOAL)
        goal(f"the energy of {title}", same)
        verdict = "the same" if same else f"{energy - peer_energy:+.3g}"
        times = f"{1e3 * seconds:,.1f} ms | {1e3 * peer_seconds:,.1f} ms"
        print(f"| {title} | {times} | {speed:.1f}x | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
    finish()
