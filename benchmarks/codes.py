"""Decodes LDPC codes by loopy BP, beside the `ldpc` package's BpDecoder (product-sum). Prints a table.

Each word is a random one of its code, sent over a channel with Gaussian noise. Both decoders get at most 50
iterations. Exits with 1 if a call with a goal is too slow, or decodes fewer words.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from engine import seconds
from ldpc import BpDecoder, mod2
from report import finish, goal
from scipy.sparse import csr_matrix
from scipy.special import expit

import msrf_graph as mg

ITERATIONS = 50
CHECKS_OF_A_BIT = 3
GOAL = 2.0
NOISE = {6: 0.78, 12: 0.58, 30: 0.45}  # deviations, by the checks' degree, at which a few short words fail


class Call(NamedTuple):
    title: str
    query: Callable[..., Any]
    backend: mg.Backend
    together: bool = True
    goal: float = GOAL


UNDAMPED = mg.LoopyBP(ITERATIONS, damping=0)
CALLS = [
    Call("marginals", mg.marginals, UNDAMPED),
    Call("marginals, default damping", mg.marginals, mg.LoopyBP(ITERATIONS), goal=0),
    Call("most_probable", mg.most_probable, UNDAMPED),
    Call("marginals, word by word", mg.marginals, UNDAMPED, together=False, goal=0),
]


def gallager(bits: int, degree: int, rng: np.random.Generator) -> np.ndarray:
    """The checks (n, degree) of a regular code."""
    return np.concatenate([rng.permutation(bits).reshape(-1, degree) for _ in range(CHECKS_OF_A_BIT)])


def matrix_of(checks: np.ndarray) -> csr_matrix:
    rows = np.arange(len(checks)).repeat(checks.shape[1])
    return csr_matrix((np.ones(checks.size, np.uint8), (rows, checks.ravel())))


def codewords(checks: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    basis = mod2.nullspace(matrix_of(checks)).astype(np.int64)
    return rng.integers(2, size=(count, basis.shape[0])) @ basis % 2


def with_ldpc(checks: np.ndarray, ratios: np.ndarray) -> Callable[[], list[np.ndarray]]:
    """`ratios` (words, bits) are ln P(0) / P(1)."""
    decoder = BpDecoder(
        matrix_of(checks),
        error_rate=0.1,
        max_iter=ITERATIONS,
        bp_method="product_sum",
        input_vector_type="received_vector",
    )
    received = (ratios < 0).astype(np.uint8)
    flips = expit(-np.abs(ratios))

    def decode(word: np.ndarray, own_flips: np.ndarray) -> np.ndarray:
        decoder.update_channel_probs(own_flips)
        return decoder.decode(word)

    return lambda: list(map(decode, received, flips))


def with_msrf(checks: np.ndarray, ratios: np.ndarray, call: Call) -> Callable[[], list[np.ndarray]]:
    graph = nx.Graph()
    graph.add_node("x", states=2, shape=ratios.shape[1:])
    mg.add_factor(graph, mg.Each(mg.Parity(), checks), ["x"])
    ask = partial(call.query, mg.compile(graph), call.backend)
    words = [{"x": np.column_stack([np.zeros_like(own), own])} for own in ratios]

    def decode() -> list[np.ndarray]:
        answers = ask(costs=words) if call.together else [ask(costs=word) for word in words]
        if call.query is mg.marginals:
            return [answer["x"][:, 1] > 0.5 for answer in answers]
        return [answer["x"] for answer in answers]

    return decode


def measure(decode: Callable[[], list[np.ndarray]], sent: np.ndarray, repeats: int) -> tuple[float, int]:
    """The median time a word, and the words that are right."""
    right = int((np.array(decode()) == sent).all(axis=1).sum())
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        decode()
        times.append(time.perf_counter() - start)
    return statistics.median(times) / len(sent), right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bits", type=int, nargs="+", default=[600, 2400, 9600], help="multiples of 60")
    parser.add_argument("--total", type=int, default=240_000, help="bits in all words of one code")
    parser.add_argument("--noise", type=float, default=1.0, help="multiplies the channel's deviation")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", mg.ConvergenceWarning)
    rng = np.random.default_rng(options.seed)

    print(f"| degree | bits | words | ldpc | {' | '.join(call.title for call in CALLS)} |")
    print("|" + "---|" * (4 + len(CALLS)))
    for degree, noise in NOISE.items():
        for bits in options.bits:
            checks = gallager(bits, degree, rng)
            sent = codewords(checks, max(options.total // bits, 2), rng)
            deviation = noise * options.noise
            ratios = 2 * rng.normal(1 - 2 * sent, deviation) / deviation**2
            peer, peer_right = measure(with_ldpc(checks, ratios), sent, options.repeats)
            cells = [f"{degree} | {bits:,} | {len(sent)} | {seconds(peer)} ({peer_right})"]
            for call in CALLS:
                ours, right = measure(with_msrf(checks, ratios, call), sent, options.repeats)
                cells.append(f"{peer / ours:.1f}x ({right})")
                if call.goal and (peer / ours < call.goal or right < peer_right):
                    cells[-1] += ", missed"
                    goal(f"{call.title} at degree {degree}, {bits:,} bits", is_met=False)
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
    finish()
