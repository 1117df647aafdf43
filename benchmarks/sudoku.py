"""Hard Sudokus by `mg.AllDifferent`, beside pytoulbar2. Prints a Markdown table.

Each puzzle is also solved in random disguises: digits renamed, bands, stacks and their lines reordered, and
the grid transposed. Both sides are timed from the clues to the solution, with the model built each time, and
the peer's best encoding counts. Exits with 1 if an answer is wrong or not exact, or if we are the slower.
"""

import argparse
import gc
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import networkx as nx
import numpy as np
from report import finish, goal

import msrf_graph as mg

PUZZLES = {
    "Inkala 2012": "8..........36......7..9.2...5...7.......457.....1...3...1....68..85...1..9....4..",
    "AI Escargot": "1....7.9..3..2...8..96..5....53..9...1..8...26....4...3......1..4......7..7...3..",
    "Easter Monster": "1.......2.9.4...5...6...7...5.9.3.......7.......85..4.7.....6...3...9.8...2.....1",
    "Golden Nugget": ".......39.....1..5..3.5.8....8.9...6.7...2...1..4.......9.8..5..2....6..4..7.....",
    "Platinum Blonde": ".......12........3..23..4....18....5.6..7.8.......9.....85.....9...4.5..47...6...",
    "17 clues": "..............3.85..1.2.......5.7.....4...1...9.......5......73..2.1........4...9",
}
ENCODINGS = "binary", "hungarian", "salldiffkp", "salldiffeq"
GOAL = 1.0

CELLS = np.arange(81).reshape(9, 9)
GROUPS = np.concatenate([CELLS, CELLS.T, CELLS.reshape(3, 3, 3, 3).swapaxes(1, 2).reshape(9, 9)])

Solve = Callable[[np.ndarray], np.ndarray]
"""From the 81 digits of a puzzle, with 0 for a blank, to those of its solution."""


def disguised(puzzle: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    def lines() -> np.ndarray:
        return np.concatenate([3 * band + rng.permutation(3) for band in rng.permutation(3)])

    digits = np.append(0, 1 + rng.permutation(9))
    grid = digits[puzzle].reshape(9, 9)[lines()][:, lines()]
    return (grid.T if rng.random() < 0.5 else grid).ravel()


def exact(answer: mg.Assignment) -> mg.Assignment:
    if not answer.exact:
        sys.exit(f"an answer is {answer.status}")
    return answer


def plain_nodes() -> mg.Field:
    graph = nx.Graph()
    graph.add_nodes_from(range(81), states=9)
    for group in GROUPS.tolist():
        mg.add_factor(graph, mg.AllDifferent(), group)
    return mg.compile(graph)


def clues(puzzle: np.ndarray) -> dict[int, int]:
    return {cell: digit - 1 for cell, digit in enumerate(puzzle.tolist()) if digit}


def on_nodes(puzzle: np.ndarray) -> np.ndarray:
    best = exact(mg.most_probable(plain_nodes(), evidence=clues(puzzle)))
    return 1 + np.array([best[cell] for cell in range(81)])


def on_an_array(puzzle: np.ndarray) -> np.ndarray:
    graph = nx.Graph()
    graph.add_node("grid", states=9, shape=(9, 9))
    mg.add_factor(graph, mg.Each(mg.AllDifferent(), GROUPS), ["grid"])
    known = np.ma.masked_less(puzzle.reshape(9, 9) - 1, 0)
    return 1 + exact(mg.most_probable(graph, evidence={"grid": known}))["grid"].ravel()


def by_marginals(puzzle: np.ndarray) -> np.ndarray:
    """These need a proof that there is no second solution, which the peer is not asked for."""
    marginals = mg.marginals(plain_nodes(), evidence=clues(puzzle))
    if not marginals.exact or marginals.log_z != 0:
        sys.exit(f"marginals are {marginals.status}, with ln Z = {marginals.log_z}")
    return 1 + np.array([marginals[cell].argmax() for cell in range(81)])


def toulbar2(encoding: str, puzzle: np.ndarray) -> np.ndarray:
    import pytoulbar2

    problem = pytoulbar2.CFN(1)
    for cell in range(81):
        problem.AddVariable(f"x{cell}", range(1, 10))
    for cell, state in clues(puzzle).items():  # first, so that the constraints start from them
        problem.Assign(cell, state + 1)
    for group in GROUPS.tolist():
        problem.AddAllDifferent(group, encoding=encoding)
    return np.array(problem.Solve()[0])


def mean_seconds(solve: Solve, puzzles: list[np.ndarray]) -> float:
    gc.collect()  # so that neither side pays for what the other left
    times = []
    for puzzle in puzzles:
        start = time.perf_counter()
        solution = solve(puzzle)
        times.append(time.perf_counter() - start)
        if (np.sort(solution[GROUPS]) != np.arange(1, 10)).any() or (solution != puzzle)[puzzle > 0].any():
            sys.exit(f"{solve} gave a wrong solution")
    return statistics.mean(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--disguises", type=int, default=9, help="of each puzzle")
    parser.add_argument("--encoding", choices=ENCODINGS, action="append", help="only these of the peer's")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    ours: list[Solve] = [on_nodes, on_an_array, by_marginals]
    theirs: dict[str, Solve] = {
        encoding: partial(toulbar2, encoding) for encoding in options.encoding or ENCODINGS
    }
    originals = {name: np.array(list(text.replace(".", "0")), int) for name, text in PUZZLES.items()}
    for solve in (*ours, *theirs.values()):  # imports and kernels
        solve(originals["AI Escargot"])

    print(
        "| puzzle | MAP, 81 nodes | MAP, array node | marginals | pytoulbar2 | its encoding | ratio | goal |"
    )
    print("|" + "---|" * 8)
    for name, original in originals.items():
        puzzles = [original, *(disguised(original, rng) for _ in range(options.disguises))]
        nodes, array, marginals = (mean_seconds(solve, puzzles) for solve in ours)
        peer, encoding = min((mean_seconds(solve, puzzles), encoding) for encoding, solve in theirs.items())
        ratio = peer / max(nodes, array)
        goal(name, ratio >= GOAL)
        times = " | ".join(f"{1000 * seconds:.3g} ms" for seconds in (nodes, array, marginals, peer))
        verdict = f"{GOAL:g}x" if ratio >= GOAL else f"{GOAL:g}x, missed"
        print(f"| {name} | {times} | {encoding} | {ratio:.1f}x | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
    finish()
