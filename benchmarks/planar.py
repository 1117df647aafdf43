"""ln Z of square spin glasses with no field, beside the exact Kac-Ward determinant. Prints a Markdown table.

Exits with 1 if an answer is more than 1 nat off, or lies outside its own bounds.
"""

import argparse
import math
import sys
import warnings

import networkx as nx
import numpy as np
from report import finish, goal, row, table
from scipy import sparse
from scipy.sparse.linalg import splu

import msrf_graph as mg

GOAL = 1.0  # nats


def couplings(side: int, kind: str, strength: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Those to the spin below (side - 1, side), and to the spin on the right (side, side - 1)."""
    normal = np.random.default_rng([seed, side]).normal(size=(2, side - 1, side))
    down, right = strength * (np.sign(normal) if kind == "+-J" else normal)
    return down, right.T


def model(down: np.ndarray, right: np.ndarray) -> nx.Graph:
    """E(s) = -sum of J s s', for spins of -1 and 1."""
    graph = nx.Graph()
    graph.add_node("spins", states=2, shape=(len(right), len(right)))
    mg.add_factor(graph, mg.Grid(mg.Table([[-1, 1], [1, -1]]), (down, right)), ["spins"])
    return graph


def kac_ward(down: np.ndarray, right: np.ndarray) -> float:
    """ln Z = n ln 2 + sum of ln cosh J + ln det(I - W) / 2, for n spins.

    W has a row for each directed edge. It leads to each edge that goes on from there without turning back,
    with the weight tanh J exp(i * the angle of the turn / 2).
    """
    spins = np.arange(len(right) ** 2).reshape(len(right), -1)
    ends = [
        np.concatenate([a.ravel(), b.ravel()])
        for a, b in ((spins[:-1], spins[:, :-1]), (spins[1:], spins[:, 1:]))
    ]
    tails = np.concatenate(ends)
    heads = np.concatenate(ends[::-1])
    strengths = np.concatenate([down.ravel(), right.ravel()])
    directions = np.repeat([1j, 1, -1j, -1], down.size)

    edges = np.arange(len(tails))
    arriving, leaving = (sparse.csr_array((np.ones(len(edges)), (edges, end))) for end in (heads, tails))
    first, second = (arriving @ leaving.T).nonzero()
    onward = heads[second] != tails[first]
    first, second = first[onward], second[onward]
    weights = np.tanh(np.tile(strengths, 2))[first] * np.sqrt(directions[second] / directions[first])
    walks = sparse.csc_array((weights, (first, second)), shape=(len(edges), len(edges)))
    log_determinant = np.log(
        np.abs(splu(sparse.identity(len(edges), format="csc") - walks).U.diagonal())
    ).sum()
    return spins.size * math.log(2) + np.log(np.cosh(strengths)).sum() + log_determinant / 2


def main(options: argparse.Namespace) -> None:
    small = couplings(12, "Gaussian", max(options.strengths), options.seed)
    if abs(kac_ward(*small) - mg.log_partition(model(*small), "junction-tree")) > 0.01:
        sys.exit("the determinant is lost in rounding at this strength")

    table("side", "couplings", "strength", "exact ln Z", "off by", "`.error`", "bounds", "by")
    warnings.simplefilter("ignore", mg.ConvergenceWarning)
    for side in options.sides:
        for kind in ("+-J", "Gaussian"):
            for strength in options.strengths:
                own = couplings(side, kind, strength, options.seed)
                exact = kac_ward(*own)
                answer = mg.log_partition(model(*own), options.backend, rng=options.seed)
                low, high = answer.lower_bound - exact, answer.upper_bound - exact
                errors = f"{answer - exact:+.2f}", f"{answer.error:.2f}", f"{low:+,.0f} to {high:+,.0f}"
                row(side, kind, f"{strength:g}", f"{exact:,.2f}", *errors, answer.backend)
                case = f"side {side}, {kind}, strength {strength:g}"
                goal(case, abs(answer - exact) <= GOAL)
                goal(f"the bounds at {case}", low <= 0 <= high)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--sides", type=int, nargs="+", default=[40, 64, 100])
    parser.add_argument("--strengths", type=float, nargs="+", default=[0.5, 1, 2])
    parser.add_argument("--seed", type=int, default=0)
    main(parser.parse_args())
    finish()
