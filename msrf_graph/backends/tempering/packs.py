"""A *pack* is the replicas of 16 neighbouring rungs, one in each SIMD lane. Here it is moved.

A block is redrawn as the junction tree draws a model. Its buckets are eliminated, each sending

    m(s) = -ln sum over x of exp(-c(x, s))

and then, from the last to the first, each variable is drawn from exp(-c(x, s)) at the s that has been drawn.
A single variable is a block of one bucket, which sends nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from msrf_graph.backends.tempering import totals
from msrf_graph.backends.tempering.costs import StoredCosts, look_up
from msrf_graph.backends.tempering.moves import JoinedMoves, Move, move_for
from msrf_graph.backends.tempering.vectors import (
    LANES,
    Vector,
    full,
    gather,
    load_states,
    log1p,
    maximum,
    store_states,
    uniforms,
    weight,
    where_less,
)
from msrf_graph.kernels import inline, loop
from msrf_graph.simd import aligned, load, minimum, store, summed

_LANE_NUMBERS = np.arange(LANES, dtype=np.float32)


class Path(NamedTuple):
    """From the reference to the model: on a rung, the unary costs are reference + beta * slope.

    Both are (S,) float32.
    """

    reference: np.ndarray  # -ln of a probability, and `inf` for a forbidden state
    slope: np.ndarray


class Pack(NamedTuple):
    states: np.ndarray  # (V * LANES,) uint16
    betas: np.ndarray  # (LANES,) float32
    penalties: np.ndarray  # likewise


class Scratch(NamedTuple):
    """Arrays of vectors, which hold nothing from one call to the next."""

    tables: np.ndarray  # the inputs of a block's buckets, at the places that its `Move` gives them
    costs: np.ndarray  # of a variable's states
    spare: np.ndarray  # as large
    totals: np.ndarray  # the value of each total


def scratch_for(costs: StoredCosts, table_floats: int) -> Scratch:
    state_floats = LANES * int(costs.cliques.cardinalities.max(initial=1))
    return Scratch(
        tables=aligned(table_floats, np.float32),
        costs=aligned(state_floats, np.float32),
        spare=aligned(state_floats, np.float32),
        totals=aligned(LANES * len(costs.sums.totals), np.float32),
    )


@loop
def redraw(
    costs: StoredCosts,
    path: Path,
    move: Move,
    pack: Pack,
    scratch: Scratch,
    marginals: np.ndarray,
    position: int,
) -> None:
    """Make a move. Unless `marginals` (S,) is empty, the conditionals at beta = 1 are added to it."""
    totals.tally(costs.sums, costs.cliques.cardinalities, pack.states, scratch.totals)
    for block in range(np.uint64(len(move.blocks) - 1)):
        first = move.blocks[block]
        end = move.blocks[block + np.uint64(1)]
        for index in range(first, end):
            bucket = move.buckets[np.uint64(index)]
            _find_own_costs(costs, path, move, bucket, pack, scratch.tables)
            if bucket.size:
                _tabulate_inner_cliques(costs, move, bucket, pack, scratch.tables)
                _send(move, bucket, scratch.tables)
        for index in range(end - 1, first - 1, -1):
            bucket = move.buckets[np.uint64(index)]
            _find_conditional(costs, move, bucket, pack, scratch)
            _draw_with_totals(costs, bucket, pack, scratch, marginals, position + index)


@loop
def repeat(
    costs: StoredCosts,
    path: Path,
    moves: JoinedMoves,
    choice: tuple[int, int],
    pack: Pack,
    scratch: Scratch,
    marginals: np.ndarray,
    count: int,
    position: int,
) -> None:
    """Move one pack so many times, with no swaps. It takes the moves first:end of its `choice` by turns."""
    first, end = choice
    for turn in range(position, position + count):
        redraw(costs, path, move_for(moves, first, end, turn), pack, scratch, marginals, position)
        position += len(costs.cliques.cardinalities)


@inline
def _offsets(move: Move, first: int, end: int, states: np.ndarray) -> Vector:
    """What the `Move.others` first:end add to a place in a table."""
    offsets = full(0)
    for at in range(first, end):
        other = move.others[at]
        offsets = offsets + full(other.stride) * load_states(states, other.states)
    return offsets


@inline
def _tempered(costs: StoredCosts, term: Any, spot: int, offsets: Vector, pack: Pack) -> Vector:
    """The cost on each rung of an entry of a clique."""
    entry = look_up(costs.entries, term.table + spot, offsets, term.reach) * full(term.scale)
    return maximum(entry * load(pack.betas, 0), full(0) - entry * load(pack.penalties, 0))


@inline
def _add_cliques(
    costs: StoredCosts, move: Move, first: int, end: int, count: int, pack: Pack, out: np.ndarray, place: int
) -> None:
    """Add the terms first:end to the costs at out[place:] of `count` states, given all other variables."""
    if count == 2:  # the same sums as below, kept in registers
        off = load(out, place)
        on = load(out, place + LANES)
        for at in range(first, end):
            term = move.terms[at]
            offsets = _offsets(move, term.outside, term.end, pack.states)
            off = off + _tempered(costs, term, np.uint32(0), offsets, pack)
            on = on + _tempered(costs, term, term.stride, offsets, pack)
        store(out, place, off)
        store(out, place + LANES, on)
        return
    for at in range(first, end):
        term = move.terms[at]
        offsets = _offsets(move, term.outside, term.end, pack.states)
        for state in range(count):
            cost = _tempered(costs, term, state * term.stride, offsets, pack)
            store(out, place + state * LANES, load(out, place + state * LANES) + cost)


@inline
def _find_own_costs(
    costs: StoredCosts, path: Path, move: Move, bucket: Any, pack: Pack, tables: np.ndarray
) -> None:
    """Write the sum of a bucket's unary costs and border cliques."""
    first = np.uint64(costs.cliques.offsets[bucket.variable])
    for state in range(bucket.count):
        cost = full(path.reference[first + state]) + full(path.slope[first + state]) * load(pack.betas, 0)
        store(tables, bucket.own + state * LANES, cost)
    _add_cliques(costs, move, bucket.border, bucket.inner, bucket.count, pack, tables, bucket.own)


@inline
def _tabulate_inner_cliques(
    costs: StoredCosts, move: Move, bucket: Any, pack: Pack, tables: np.ndarray
) -> None:
    """Write each as a table on its variables inside the block, given those outside."""
    for at in range(bucket.inner, bucket.messages):
        term = move.terms[at]
        offsets = _offsets(move, term.outside, term.inside, pack.states)
        for entry in range(term.size):
            cost = _tempered(costs, term, move.spots[term.spots + entry], offsets, pack)
            store(tables, term.place + entry * LANES, cost)


@inline
def _send(move: Move, bucket: Any, tables: np.ndarray) -> None:
    """Write the message, less about its least entry, so that float32 keeps its digits along a block.

    The states are summed in one at a time: -ln(exp(-a) + exp(-b)) = min(a, b) - ln(1 + exp(-|a - b|)). Each
    step of that has a loop of its own, in which the processor can overlap many entries.
    """
    end = bucket.size * LANES
    message = tables[bucket.message :]
    differences = tables[len(tables) - end :]
    for state in range(1, bucket.count):
        least = full(np.inf)
        for row in range(bucket.size):
            if state == 1:
                earlier, cost = _sums_of_inputs(move, bucket, row, np.int64(0), tables)
            else:
                earlier = load(message, row * LANES)
                cost = _sums_of_inputs(move, bucket, row, state - 1, tables)[1]
            low = minimum(earlier, cost)
            store(message, row * LANES, low)
            store(differences, row * LANES, maximum(earlier, cost) - low)
            least = minimum(least, low)
        if state + 1 < bucket.count:  # it is taken off only at the end
            least = full(0)
        for at in range(0, end, LANES):
            store(differences, at, weight(load(differences, at)))
        for at in range(0, end, LANES):
            store(message, at, load(message, at) - least - log1p(load(differences, at)))


@inline
def _sums_of_inputs(
    move: Move, bucket: Any, row: int, state: int, tables: np.ndarray
) -> tuple[Vector, Vector]:
    """c(x, s) at this state and the next, for one configuration s."""
    first = load(tables, bucket.own + state * LANES)
    second = load(tables, bucket.own + (state + 1) * LANES)
    at = np.uint64(bucket.rows + row)
    for _ in range(bucket.inner, bucket.end):
        first = first + load(tables, move.rows[at] + state * LANES)
        second = second + load(tables, move.rows[at] + (state + 1) * LANES)
        at += bucket.size
    return first, second


@inline
def _find_conditional(costs: StoredCosts, move: Move, bucket: Any, pack: Pack, scratch: Scratch) -> None:
    """Fill `scratch.costs` with c(x, s), at the separator's present states."""
    for state in range(bucket.count):
        store(scratch.costs, state * LANES, load(scratch.tables, bucket.own + state * LANES))
    _add_cliques(costs, move, bucket.inner, bucket.messages, bucket.count, pack, scratch.costs, np.uint32(0))
    for at in range(bucket.messages, bucket.end):
        term = move.terms[at]
        offsets = _offsets(move, term.inside, term.end, pack.states) + load(_LANE_NUMBERS, 0)
        for state in range(bucket.count):
            sent = gather(scratch.tables, term.place + state * LANES, offsets)
            store(scratch.costs, state * LANES, load(scratch.costs, state * LANES) + sent)


@inline
def _draw_with_totals(
    costs: StoredCosts, bucket: Any, pack: Pack, scratch: Scratch, marginals: np.ndarray, position: int
) -> None:
    """Add the variable's totals to its conditional, draw it, and bring those totals up to date."""
    sums = costs.sums
    variable = np.int64(bucket.variable)
    count = np.int64(bucket.count)
    has_totals = len(sums.totals) > 0 and sums.starts[variable] < sums.starts[variable + 1]
    if has_totals:
        totals.add_terms(sums, variable, count, pack.states, scratch.totals, -1.0)
        totals.add_costs(
            sums, variable, count, scratch.totals, pack.betas, pack.penalties, scratch.costs, scratch.spare
        )
    drawn, total = _draw(scratch.costs, count, position)
    store_states(pack.states, variable * LANES, drawn)
    if has_totals:
        totals.add_terms(sums, variable, count, pack.states, scratch.totals, 1.0)
    if len(marginals):  # the last lane is at the top, and so is any with the same penalty
        share = where_less(load(pack.penalties, 0), full(pack.penalties[LANES - 1]), full(0), full(1) / total)
        first = np.uint64(costs.cliques.offsets[bucket.variable])
        for state in range(bucket.count):
            marginals[first + state] += summed(load(scratch.costs, state * LANES) * share)


@inline
def _draw(costs: np.ndarray, count: int, position: int) -> tuple[Vector, Vector]:
    """Turn the costs of so many states into weights. Returns a state drawn by them, and their total."""
    if count == 2:  # with one exponential
        difference = load(costs, LANES) - load(costs, 0)
        odds = weight(maximum(difference, full(0) - difference))
        off = where_less(difference, full(0), odds, full(1))
        store(costs, 0, off)
        store(costs, LANES, where_less(difference, full(0), full(1), odds))
        total = odds + full(1)
        return where_less(off, uniforms(position) * total, full(1), full(0)), total
    low = full(np.inf)
    for state in range(count):
        low = minimum(low, load(costs, state * LANES))
    total = full(0)
    for state in range(count):
        weights = weight(load(costs, state * LANES) - low)
        store(costs, state * LANES, weights)
        total = total + weights

    # The state drawn is the number of running sums that fall short of a random target.
    target = uniforms(position) * total
    passed = full(0)
    drawn = full(0)
    for state in range(count - 1):
        passed = passed + load(costs, state * LANES)
        drawn = drawn + where_less(passed, target, full(1), full(0))
    return drawn, total
