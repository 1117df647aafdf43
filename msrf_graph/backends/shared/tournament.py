"""A priority queue of the items 0..n-1, whose scores may rise or fall: a knock-out tournament.

Each node of a binary tree holds the winner of a match between its two children, which is the item of lower
score. So the root holds the least of all, and a new score replays only the matches on its way up.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import inline, kernel
from msrf_graph.kernels.interpreting import interpretable


class Tournament(NamedTuple):
    """Node i has the children 2i and 2i + 1, and node 1 is the root. The leaves are a power of two."""

    scores: np.ndarray  # (leaves,) inf for an item that is not in the queue
    winners: np.ndarray  # (2 * leaves,) the item of least score below each node, and the first of any tie


@interpretable
@kernel
def empty_tournament(count: int) -> Tournament:
    """One with room for so many items, whose scores are all inf."""
    leaves = 1
    while leaves < count:
        leaves *= 2
    tournament = Tournament(np.empty(leaves), np.empty(2 * leaves, np.int64))
    for item in range(leaves):
        tournament.scores[item] = np.inf
        tournament.winners[leaves + item] = item
    for node in range(leaves - 1, 0, -1):
        tournament.winners[node] = tournament.winners[2 * node]
    return tournament


def tournament_of(scores: np.ndarray) -> Tournament:
    """One whose items start with these scores (n,)."""
    leaves = 1 << len(scores).bit_length()
    padded = np.full(leaves, np.inf)
    padded[: len(scores)] = scores
    winners = np.arange(-leaves, leaves)  # its second half is the leaves
    width = leaves
    while width > 1:  # a level of matches at a time
        left, right = winners[width : 2 * width].reshape(-1, 2).T
        winners[width // 2 : width] = np.where(padded[right] < padded[left], right, left)
        width //= 2
    return Tournament(padded, winners)


@inline
def set_score(tournament: Tournament, item: int, score: float) -> None:
    """Give an item a new score, and replay its matches."""
    scores, winners = tournament
    scores[item] = score
    node = (len(scores) + item) >> 1
    while node:
        left = winners[2 * node]
        right = winners[2 * node + 1]
        winner = right if scores[right] < scores[left] else left
        if winner == winners[node] and winner != item:  # nothing above can change
            break
        winners[node] = winner
        node >>= 1
