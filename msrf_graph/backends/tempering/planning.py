"""Plans a `Move`, in the words that `moves` defines, and estimates its work.

All terms of all buckets are handled at once, as flat arrays. A term's *home* is its bucket, and a variable's
*rank* is the number of the bucket that draws it.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.order import NO_ORDER, Order
from msrf_graph.backends.tempering.costs import StoredCosts
from msrf_graph.backends.tempering.moves import BORDER, BUCKET, INNER, MESSAGE, OTHER, SORTS, TERM, Move
from msrf_graph.backends.tempering.vectors import LANES, WINDOW
from msrf_graph.kernels import kernel
from msrf_graph.model.assembly import starts_of

# Nanoseconds for one pack.
_BUCKET_WORK = 15.0
_STATE_WORK = 8.0  # of drawing, for each state
_TERM_WORK = 3.5  # for each of a term's other variables
_NEAR_WORK = 2.5  # of reading an entry by `gather_near`,
_GATHER_WORK = 9.0  # and by `gather`
_SUMMING_WORK = 9.0  # for each state but the first, in one entry of a message,
_INPUT_WORK = 1.0  # and for each input


class Plan(NamedTuple):
    move: Move
    table_floats: int  # how much of `Scratch.tables` it needs
    work: float


class _Scopes(NamedTuple):
    """The variables of some terms: for each, first those outside, and then the rest in their order.

    Each array has an entry for each variable of each term.
    """

    terms: np.ndarray
    variables: np.ndarray
    strides: np.ndarray  # in the clique's table; 0 in a message
    ranks: np.ndarray  # the variable's bucket, or -1 outside the block

    def at(self, chosen: np.ndarray) -> "_Scopes":
        return _Scopes(*(array[chosen] for array in self))


def plan(costs: StoredCosts, singles: np.ndarray, region: Order = NO_ORDER) -> Plan:
    """The move that redraws the region as one block, and then each of the variables `singles` alone."""
    cardinalities = costs.cliques.cardinalities.astype(np.int64)
    variables = np.concatenate([region.variables, singles])
    first_single = len(region.variables)
    rank = np.full(len(cardinalities), -1)
    rank[variables] = np.arange(len(variables))

    # The terms: cliques, and then messages. A message's scope is its sender's separator.
    cliques, homes, sorts, scopes = _clique_terms(costs, rank, first_single)
    senders, separators = _separators(region, rank)
    receivers = separators.ranks[np.searchsorted(separators.terms, np.arange(len(senders)))]
    homes = np.concatenate([homes, receivers])
    sorts = np.concatenate([sorts, np.full(len(senders), MESSAGE)])
    messages = separators._replace(terms=separators.terms + len(cliques))
    scopes = _Scopes(*map(np.concatenate, zip(scopes, messages)))

    # They are numbered again, by home and then by sort.
    sequence = np.lexsort((sorts, homes))
    renumbered = np.argsort(sequence)
    scopes = _sorted(scopes._replace(terms=renumbered[scopes.terms]))
    homes = homes[sequence]
    sorts = sorts[sequence]
    of_cliques, of_messages = np.split(renumbered, [len(cliques)])

    buckets = _buckets(variables, cardinalities, homes, sorts)
    terms = np.zeros(len(homes), TERM)
    terms["table"][of_cliques] = costs.tables[cliques]
    terms["scale"][of_cliques] = costs.scales[cliques]

    # Each input's table in the scratch is on its variables inside the block.
    inside = scopes.at(scopes.ranks >= 0)
    starts = np.searchsorted(inside.terms, np.arange(len(terms) + 1))
    input_strides, sizes = _strides(starts, cardinalities[inside.variables])
    terms["size"] = sizes
    buckets["size"][senders] = sizes[of_messages]
    table_floats = _give_places(buckets, terms, homes, np.where(sorts == INNER, sizes, 0), first_single)
    terms["place"][of_messages] = buckets["message"][senders]

    # Where in its clique's table each entry of an inner input comes from.
    inner = np.flatnonzero(sorts == INNER)
    at, bounds = _ranges(starts[inner], starts[inner + 1])
    counts = cardinalities[inside.variables[at]]
    spots = _offsets(np.zeros(len(inner), np.int64), bounds, counts, inside.strides[at])
    terms["spots"][inner] = starts_of(sizes[inner])[:-1]

    # Where each input is read, as the bucket's separator goes through its configurations.
    inputs = np.flatnonzero((sorts != BORDER) & (buckets["size"][homes] > 0))
    sent = np.searchsorted(senders, homes[inputs])  # the message that each input goes into
    at, bounds = _ranges(*np.searchsorted(separators.terms, [sent, sent + 1]))
    readers = inputs.repeat(np.diff(bounds))
    steps = LANES * _strides_at(inside._replace(strides=input_strides), readers, separators.ranks[at])
    places = terms["place"][inputs].astype(np.int64)
    rows = _offsets(places, bounds, cardinalities[separators.variables[at]], steps)
    input_counts = (buckets["end"] - buckets["inner"]).astype(np.int64)
    buckets["rows"] = starts_of(input_counts * buckets["size"])[:-1]

    # In the draws, a clique is read in its own table and a message in the scratch.
    strides = scopes.strides.copy()
    strides[sorts[scopes.terms] == MESSAGE] = LANES * input_strides[sorts[inside.terms] == MESSAGE]
    others = _others(terms, homes, scopes._replace(strides=strides), cardinalities)

    blocks = np.unique(np.append(0, np.arange(first_single, len(variables) + 1)))
    move = Move(blocks, buckets, terms, others, spots, rows)
    return Plan(move, table_floats, _work(move, cardinalities[variables[homes]], sorts))


def _buckets(
    variables: np.ndarray, cardinalities: np.ndarray, homes: np.ndarray, sorts: np.ndarray
) -> np.ndarray:
    """One for each variable, with its terms. Those are in order of their `homes` and `sorts`."""
    buckets = np.zeros(len(variables), BUCKET)
    buckets["variable"] = variables
    buckets["count"] = cardinalities[variables]
    keys = SORTS * homes + sorts
    for sort, name in enumerate(("border", "inner", "messages", "end")):
        buckets[name] = np.searchsorted(keys, SORTS * np.arange(len(variables)) + sort)
    return buckets


def _strides_at(scopes: _Scopes, terms: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """In each of these terms, the stride of the variable with that rank; or 0, if the term lacks it."""
    rank_count = max(scopes.ranks.max(initial=0), ranks.max(initial=0)) + 1
    keys = scopes.terms * rank_count + scopes.ranks
    wanted = terms * rank_count + ranks
    found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[found] == wanted, scopes.strides[found], 0)


def _clique_terms(
    costs: StoredCosts, rank: np.ndarray, first_single: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, _Scopes]:
    """Each term's clique, bucket and sort, and the scopes. A clique is a term in each block that it meets."""
    starts = costs.cliques.starts
    variables = costs.cliques.variables
    owners = np.arange(len(starts) - 1).repeat(np.diff(starts))  # the clique of each of those
    ranks = rank[variables]

    # A term is led by the clique's first variable in the region, or by one that is a block of its own.
    in_region = (ranks >= 0) & (ranks < first_single)
    first = np.minimum.reduceat(np.where(in_region, ranks, len(rank)), starts[:-1])
    leaders = np.flatnonzero((ranks == first[owners]) | (ranks >= first_single))
    cliques = owners[leaders]
    homes = ranks[leaders]

    at, bounds = _ranges(starts[cliques], starts[cliques + 1])
    terms = np.arange(len(cliques)).repeat(np.diff(bounds))
    inside = (at == leaders[terms]) | (in_region[at] & in_region[leaders[terms]])
    sorts = np.where(np.bincount(terms[inside], minlength=len(cliques)) > 1, INNER, BORDER)

    # In a clique's table the last variable changes fastest, so its strides are found from the end.
    counts_backwards = costs.cliques.cardinalities[variables[::-1]].astype(np.int64)
    strides_backwards, _ = _strides(starts[-1] - starts[::-1], counts_backwards)
    strides = strides_backwards[::-1]
    return cliques, homes, sorts, _Scopes(terms, variables[at], strides[at], np.where(inside, ranks[at], -1))


def _separators(region: Order, rank: np.ndarray) -> tuple[np.ndarray, _Scopes]:
    """The buckets that send a message, and the scopes of those messages."""
    widths = np.diff(region.starts)
    senders = np.flatnonzero(widths)
    terms = np.arange(len(senders)).repeat(widths[senders])
    return senders, _sorted(_Scopes(terms, region.separators, np.zeros_like(terms), rank[region.separators]))


def _sorted(scopes: _Scopes) -> _Scopes:
    """By term and then by rank, which starts at -1."""
    keys = scopes.terms * (scopes.ranks.max(initial=0) + 2) + scopes.ranks
    return scopes.at(np.argsort(keys, kind="stable"))


def _give_places(
    buckets: np.ndarray, terms: np.ndarray, homes: np.ndarray, sizes: np.ndarray, first_single: int
) -> int:
    """Give everything its place, and return the size of the scratch. `sizes` are those of the inner cliques.

    The scratch has three sections. All buckets share the first, for their inner cliques or for a single
    variable's costs. The second has each bucket of the region's own costs and message. They all share the
    last, in summing their messages.
    """
    before = starts_of(sizes)
    terms["place"] = LANES * (before[:-1] - before[buckets["border"][homes]])
    inner_sizes = before[buckets["end"]] - before[buckets["border"]]
    shared = max(inner_sizes.max(initial=0), buckets["count"].max(initial=0))
    region = buckets[:first_single]
    places = shared + starts_of(region["count"] + region["size"])
    region["own"] = LANES * places[:-1]
    region["message"] = region["own"] + LANES * region["count"]
    return LANES * int(places[-1] + buckets["size"].max(initial=0))


def _others(terms: np.ndarray, homes: np.ndarray, scopes: _Scopes, cardinalities: np.ndarray) -> np.ndarray:
    """The variables of the terms but for their buckets' own. The terms are told where they are."""
    is_own = scopes.ranks == homes[scopes.terms]
    terms["stride"] = scopes.strides[is_own]
    rest = scopes.at(~is_own)
    keys = 2 * rest.terms + np.where(rest.ranks >= 0, 1, 0)  # by term, and then outside before inside
    for side, name in enumerate(("outside", "inside", "end")):
        terms[name] = np.searchsorted(keys, 2 * np.arange(len(terms)) + side)
    terms["reach"] = np.bincount(rest.terms, rest.strides * (cardinalities[rest.variables] - 1), len(terms))
    others = np.empty(len(keys), OTHER)
    others["states"] = LANES * rest.variables
    others["stride"] = rest.strides
    return others


def look_up_work(reach: np.ndarray) -> np.ndarray:
    """Of one `look_up` at each reach."""
    return np.where(reach < WINDOW, _NEAR_WORK, _GATHER_WORK)


def _work(move: Move, counts: np.ndarray, sorts: np.ndarray) -> float:
    """`counts` are the numbers of states of the terms' buckets."""
    buckets = move.buckets
    terms = move.terms
    reads = counts + np.where(sorts == INNER, terms["size"], 0)
    reading = reads @ np.where(sorts == MESSAGE, _GATHER_WORK, look_up_work(terms["reach"]))
    states = buckets["count"].astype(float)
    summing = (states - 1) * (_SUMMING_WORK + _INPUT_WORK * (buckets["end"] - buckets["inner"]))
    drawing = (_BUCKET_WORK + _STATE_WORK * states).sum()
    return float(drawing + reading + _TERM_WORK * len(move.others) + summing @ buckets["size"])


def _ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranges end to end, and where each starts among them."""
    bounds = starts_of(stops - starts)
    return np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(stops - starts), bounds


@kernel
def _strides(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of tables with the axes counts[starts[t]:starts[t + 1]], the first being fastest; and their sizes."""
    strides = np.empty(len(counts), np.int64)
    sizes = np.empty(len(starts) - 1, np.int64)
    for table in range(len(sizes)):
        sizes[table] = 1
        for axis in range(starts[table], starts[table + 1]):
            strides[axis] = sizes[table]
            sizes[table] *= counts[axis]
    return strides, sizes


@kernel
def _offsets(firsts: np.ndarray, starts: np.ndarray, counts: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each entry of such tables, end to end: its table's first offset, and `steps` along each axis."""
    entries = 0
    for size in _strides(starts, counts)[1]:
        entries += size
    offsets = np.empty(entries, np.uint32)
    start = 0
    for table in range(len(firsts)):
        offsets[start] = firsts[table]
        size = 1
        for axis in range(starts[table], starts[table + 1]):
            for at in range(start + size, start + size * counts[axis]):
                offsets[at] = offsets[at - size] + steps[axis]
            size *= counts[axis]
        start += size
    return offsets
