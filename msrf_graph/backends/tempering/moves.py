"""How a move is written down. A *move* redraws some *blocks* in turn, each exactly, given all else.

A block is a run of buckets: a region of the junction tree, or one variable alone. A bucket has three sorts of
*terms*, in this sequence:

    border     cliques whose other variables are all outside the block
    inner      the other cliques in which its variable is the first of the block to be eliminated
    messages   from earlier buckets

The last two are its *inputs*. While a block is eliminated, each input is a table of vectors in the scratch,
and the bucket's own variable changes fastest in it. A *place* is an index into that scratch, in floats.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import inline
from msrf_graph.model.assembly import starts_of

SORTS = 3
BORDER, INNER, MESSAGE = range(SORTS)

BUCKET = np.dtype(
    [
        ("variable", np.uint32),
        ("count", np.uint32),  # of its states
        ("size", np.uint32),  # the configurations of its separator; 0 if it has none
        ("own", np.uint32),  # the place of its unary and border costs
        ("message", np.uint32),  # the place of what it sends
        ("border", np.uint32),  # its terms of each sort start here,
        ("inner", np.uint32),
        ("messages", np.uint32),
        ("end", np.uint32),  # and end here
        ("rows", np.uint32),  # its (inputs, size) start in `Move.rows`
    ]
)

TERM = np.dtype(
    [
        ("table", np.int64),  # a clique's start in `StoredCosts.entries`
        ("scale", np.float32),
        ("stride", np.uint32),  # of the bucket's variable in that table
        ("reach", np.uint32),  # the largest offset that the other variables give
        ("outside", np.uint32),  # its `Move.others` outside the block start here,
        ("inside", np.uint32),  # those inside it here,
        ("end", np.uint32),  # and end here
        ("place", np.uint32),  # of an input
        ("spots", np.uint32),  # an inner clique has `Move.spots` from here,
        ("size", np.uint32),  # and so many
    ],
    align=True,
)

OTHER = np.dtype([("states", np.uint32), ("stride", np.float32)])  # where a variable is in a pack's states


class Move(NamedTuple):
    blocks: np.ndarray  # (blocks + 1,) the first bucket of each
    buckets: np.ndarray  # of BUCKET
    terms: np.ndarray  # of TERM
    others: np.ndarray  # of OTHER: each term's variables, but for that of its bucket
    spots: np.ndarray  # for each entry of an inner clique in the scratch, its offset in the clique's table
    rows: np.ndarray  # for each configuration of a separator, where an input has the bucket's first state


class JoinedMoves(NamedTuple):
    """Many, end to end, as one argument of a kernel."""

    joined: Move
    starts: np.ndarray  # (moves + 1, 6): where each starts in each array


def joined(moves: list[Move]) -> JoinedMoves:
    by_field = list(zip(*moves))  # all their `blocks`, then all their `buckets`, and so on
    starts = [starts_of(np.array([len(array) for array in arrays])) for arrays in by_field]
    whole = Move(*(np.concatenate(arrays, dtype=arrays[0].dtype) for arrays in by_field))
    return JoinedMoves(whole, np.stack(starts, axis=1))


@inline
def move_for(moves: JoinedMoves, first: int, end: int, turn: int) -> Move:
    """Of the moves first:end, the one whose turn it is."""
    index = first + turn % (end - first)
    whole = moves.joined
    start = moves.starts[index]
    return Move(
        whole.blocks[start[0] : moves.starts[index + 1, 0]],
        whole.buckets[start[1] :],
        whole.terms[start[2] :],
        whole.others[start[3] :],
        whole.spots[start[4] :],
        whole.rows[start[5] :],
    )
