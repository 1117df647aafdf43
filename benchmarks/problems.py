"""The generated problems, as plain arrays, so that every solver's environment can build them."""

from typing import NamedTuple

import numpy as np


class Problem(NamedTuple):
    unary: np.ndarray  # (V, K) costs
    groups: list[tuple[np.ndarray, np.ndarray]]  # scopes (C, arity), and costs (K, ..., K) or (C, K, ..., K)
    colours: np.ndarray  # (V,) for THRML, which needs a colouring
    patterns: np.ndarray | None = None  # (512,)


def make(kind: str, size: int, seed: int) -> Problem:
    """`size` is the side of an image, or the number of nodes of a sparse graph."""
    rng = np.random.default_rng(seed)
    if kind.startswith("sparse"):
        return _sparse(size, int(kind.removeprefix("sparse")), rng)
    pixels, (rows, columns) = np.arange(size * size).reshape(size, size), np.indices((size, size))
    states = 2 if kind in ("ising", "patterns") else 16
    unary = rng.normal(size=(size * size, states))
    if kind == "patterns":
        costs = rng.normal(0, 0.3, 512)
        return Problem(unary, _windows(pixels, costs), (rows % 3 * 3 + columns % 3).ravel(), costs)
    distance = np.abs(np.arange(states)[:, None] - np.arange(states))
    table = np.minimum(0.5 * distance, 2.0) if kind == "linear" else 0.7 * (distance > 0)
    ends = [(pixels[:-1], pixels[1:]), (pixels[:, :-1], pixels[:, 1:])]
    scopes = np.concatenate([np.stack(pair, axis=-1).reshape(-1, 2) for pair in ends])
    return Problem(unary, [(scopes, table)], ((rows + columns) % 2).ravel())


def _windows(pixels: np.ndarray, costs: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """A group for each way in which a 3x3 window can overhang the image, outside which all is 0."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(pixels, 1, constant_values=-1), (3, 3)).reshape(
        -1, 9
    )
    table, groups = costs.reshape((2,) * 9).T, []
    for inside in np.unique(windows >= 0, axis=0):
        scopes = windows[((windows >= 0) == inside).all(axis=1)][:, inside]
        groups.append((scopes, table[tuple(slice(None) if present else 0 for present in inside)]))
    return groups


def _sparse(nodes: int, states: int, rng: np.random.Generator) -> Problem:
    """A random graph of mean degree 4, with a table of its own on each edge."""
    pairs = np.sort(rng.integers(nodes, size=(2 * nodes, 2)), axis=1)
    pairs = np.unique(pairs[pairs[:, 0] < pairs[:, 1]], axis=0)
    earlier: list[list[int]] = [[] for _ in range(nodes)]
    for first, second in pairs.tolist():
        earlier[second].append(first)
    colours: list[int] = []
    for others in earlier:
        colours.append(min(set(range(len(others) + 1)) - {colours[other] for other in others}))
    tables = rng.normal(0, 0.5, (len(pairs), states, states))
    return Problem(rng.normal(size=(nodes, states)), [(pairs, tables)], np.array(colours))


def structured(kind: str, size: int, seed: int) -> Problem:
    """For exact inference: an Ising grid, a chain of 10 states, or 65 points with `size` states."""
    if kind == "ising":
        return make(kind, size, seed)
    rng = np.random.default_rng(seed)
    if kind == "chain":
        scopes, states = np.column_stack([np.arange(size - 1), np.arange(1, size)]), 10
    else:
        steps = [2**level for level in range(6)]
        scopes, states = np.array([(s, s + d, s + 2 * d) for d in steps for s in range(0, 64, 2 * d)]), size
    tables = rng.standard_normal((len(scopes), *[states] * scopes.shape[1]))
    return Problem(rng.normal(size=(scopes.max() + 1, states)), [(scopes, tables)], np.empty(0))


def matchings(size: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Five times: 12 complex points, and `size` others whose first 12 are those, shifted and jittered."""
    rng = np.random.default_rng(seed)
    cases = [rng.random((size, 2)) @ [1, 1j] for _ in range(5)]
    return [(points[:12] + 3 + rng.normal(0, 0.004, (12, 2)) @ [1, 1j], points) for points in cases]


MATCHING_SPREAD = 0.002  # the affinity of two steps is exp(-|their difference|^2 / this)
