"""Improves an elimination order by simulated annealing, after Kalachev, Panteleev and Yung (2021).

An order is a binary tree that joins the cliques two at a time. A join costs the configurations of the
variables that its two sides still share with anything. The move is a rotation, ((a, b), c) -> ((a, c), b),
which changes only two joins. Sets of variables are bits, in words whose variables have one cardinality.
"""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import checkpoint, inline, kernel, loop, uniform
from msrf_graph.model.cliques import Cliques

_COLD = 14.0  # the last inverse temperature, at which a rise of a tenth of a bit is taken one time in four
_STEPS_A_CALL = 2_000_000  # Ctrl-C cannot stop one
_NEVER = 20  # a rise of so many temperatures is not worth working out
_SEED_SHIFT = 40  # each seed has 2^40 random numbers to itself
_WORD = 64  # bits


class Joins(NamedTuple):
    """Nodes are the cliques, and then the joins. The last is the root."""

    children: np.ndarray  # (nodes, 2), or -1
    shared: np.ndarray  # (nodes, words) uint64: its variables that also occur outside it
    bits: np.ndarray  # (words,) log2 of the cardinality
    places: np.ndarray  # (V,) each variable's bit


def joins_of(cliques: Cliques, free: np.ndarray, order: np.ndarray) -> Joins:
    """The tree that an order amounts to: each bucket joins its operands, the smallest first."""
    places, bits = _places(cliques.cardinalities, free)
    bit = [1 << place for place in places.tolist()]
    scopes = {
        frozenset(scope[free[scope]].tolist()) for scope in np.split(cliques.variables, cliques.starts[1:-1])
    }
    leaves = sorted(sorted(scope) for scope in scopes if len(scope) > 1)
    sets = [sum(bit[v] for v in scope) for scope in leaves]  # each node's variables, as one large integer
    children = [(-1, -1)] * len(sets)
    bucket_of_place = dict(zip(places[order].tolist(), range(len(order))))

    def home(members: int) -> int:
        """The bucket of the first of these variables to be eliminated."""
        first = len(order)
        while members:
            place = members.bit_length() - 1
            first = min(first, bucket_of_place[place])
            members ^= 1 << place
        return first

    buckets = [list[int]() for _ in range(len(order) + 1)]
    for node, members in enumerate(sets):
        buckets[home(members)].append(node)
    for index, bucket in enumerate(buckets):
        if not bucket:
            continue
        node, *others = sorted(bucket, key=lambda node: sets[node].bit_count())
        for other in others:
            children.append((node, other))
            sets.append(sets[node] | sets[other])
            node = len(sets) - 1
        if index < len(order):
            sets[node] &= ~bit[order[index]]
            buckets[home(sets[node])].append(node)
    words = np.frombuffer(b"".join(members.to_bytes(8 * len(bits), "little") for members in sets), "<u8")
    joins = Joins(np.array(children), words.reshape(len(sets), -1).astype(np.uint64), bits, places)
    _trim(joins)
    return joins


def _places(cardinalities: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `places` and `bits` of `Joins`."""
    places = np.zeros(len(free), np.int64)
    bits: list[float] = []
    for size in np.unique(cardinalities[free]):
        alike = np.flatnonzero(free & (cardinalities == size))
        places[alike] = _WORD * len(bits) + np.arange(len(alike))
        bits += [np.log2(size)] * math.ceil(len(alike) / _WORD)
    return places, np.array(bits)


@kernel
def _trim(joins: Joins) -> None:
    """Drop from each node the variables that occur nowhere else. Parents still come after their children."""
    shared = joins.shared
    for node in range(len(shared) - 1, -1, -1):
        a, b = joins.children[node, 0], joins.children[node, 1]
        if a < 0:
            continue
        for word in range(shared.shape[1]):
            shared[a, word] &= shared[b, word] | shared[node, word]
            shared[b, word] &= shared[a, word] | shared[node, word]


def anneal(joins: Joins, sweeps: int, hot: float, seed: int) -> np.ndarray:
    """A rank (V,) for each variable. `hot` is the inverse temperature to start from."""
    joins = joins._replace(children=joins.children.copy(), shared=joins.shared.copy())
    betas = np.linspace(hot, _COLD, sweeps)
    step = max(1, _STEPS_A_CALL // len(joins.shared))
    for first in range(0, sweeps, step):
        checkpoint()
        _rotate(joins, betas[first : first + step], (seed << _SEED_SHIFT) + 2 * first * len(joins.shared))
    return _ranks(joins)


@inline
def _count(word: np.uint64) -> np.int64:
    """The number of bits that are set. They are added in pairs, in fours, in bytes, and then all at once."""
    word -= word >> np.uint64(1) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + (word >> np.uint64(2) & np.uint64(0x3333333333333333))
    word = word + (word >> np.uint64(4)) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64(word * np.uint64(0x0101010101010101) >> np.uint64(56))


@inline
def _log2_of_sum(a: float, b: float) -> float:
    """log2(2^a + 2^b)."""
    return max(a, b) + np.log2(1 + np.exp2(-abs(a - b)))


@loop
def _rotate(joins: Joins, betas: np.ndarray, position: int) -> None:
    """A sweep for each inverse temperature. It offers each join ((a, b), c) to become ((a, c), b)."""
    children = joins.children
    shared = joins.shared
    for beta in betas:
        for top in range(len(children) - 1, -1, -1):
            if children[top, 0] < 0:
                break
            choice = int(4 * uniform(position))  # two random bits
            position += 2
            side = choice & 1  # that of the inner join
            if children[children[top, side], 0] < 0:
                side = 1 - side
            inner = children[top, side]
            staying = choice >> 1  # which child of the inner join is a
            a = children[inner, staying]
            b = children[inner, 1 - staying]
            c = children[top, 1 - side]
            if a < 0:
                continue
            old_inner = old_top = new_inner = new_top = 0.0  # log2 of the joins' costs
            for w in range(shared.shape[1]):
                joined = shared[a, w] | shared[c, w]
                old_inner += joins.bits[w] * _count(shared[a, w] | shared[b, w])
                old_top += joins.bits[w] * _count(shared[inner, w] | shared[c, w])
                new_inner += joins.bits[w] * _count(joined)
                new_top += joins.bits[w] * _count(joined & shared[top, w] | shared[b, w])
            least_rise = max(new_inner, new_top) - max(old_inner, old_top) - 1
            if beta * least_rise > _NEVER:
                continue
            rise = _log2_of_sum(new_inner, new_top) - _log2_of_sum(old_inner, old_top)
            if rise <= 0 or uniform(position - 1) < np.exp(-beta * rise):
                children[inner, 1 - staying] = c
                children[top, 1 - side] = b
                for w in range(shared.shape[1]):
                    shared[inner, w] = (shared[a, w] | shared[c, w]) & (shared[b, w] | shared[top, w])


def _ranks(joins: Joins) -> np.ndarray:
    """A variable goes at the join above which it is no longer shared, or first if it never was."""
    children = joins.children.tolist()
    downwards = [len(children) - 1]
    for node in downwards:  # it grows as it is read
        if children[node][0] >= 0:
            downwards += children[node]
    upwards = [node for node in reversed(downwards) if children[node][0] >= 0]  # the joins
    nodes = np.array(upwards or downwards)
    gone = np.bitwise_or.reduce(joins.shared[joins.children[nodes]], axis=1) & ~joins.shared[nodes]
    flags = np.unpackbits(gone.astype("<u8").view(np.uint8), axis=1, bitorder="little")
    return np.where(flags.any(axis=0), 1.0 + flags.argmax(axis=0), 0.0)[joins.places]
