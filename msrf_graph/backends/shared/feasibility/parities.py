"""Meets parity checks by linear algebra over GF(2), where a search would be lost.

The least sure bits that can meet the checks are flipped: ordered-statistics decoding (Fossorier and Lin,
1995). To keep the work near linear for a sparse code, most checks are *peeled* first. The surest open bit is
kept as it is, and a check with one open bit left then settles that bit. Only the checks that settled nothing
are left for Gaussian elimination, whose pivots are the least sure of the kept bits.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.feasibility.network import constraint_network
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.kernels import checkpoint, inline, kernel, loop
from msrf_graph.model.field import Field
from msrf_graph.model.grouping import Groups, group
from msrf_graph.model.memory import remembered_by_scopes

_WORD = 64  # bits
_MOST_WORDS = 1 << 26  # in the dense matrix: 0.5 GB, enough for a code of some 200,000 bits
_SLICE = 1 << 28  # operations on words in one call of a kernel, which Ctrl-C has to wait for
_KEPT = -1  # in place of the check that settled a bit


class Checks(NamedTuple):
    """Equations over GF(2). Edge e puts the variable bits[e] into the equation checks[e]."""

    bits: np.ndarray
    checks: np.ndarray
    odd: np.ndarray  # the right-hand side of each equation
    in_others: np.ndarray  # (V,) whether the variable is in a constraint that is not one of them


@remembered_by_scopes
def checks_of(field: Field) -> Checks:
    """The totals of binary variables that must be even, or odd, and may be any such value."""
    network = constraint_network(field)
    terms, summands, totals, _, ceilings = network.sums

    # A check allows every second value that its total can have, and no other.
    lengths = totals["last_ceiling"] - totals["first_ceiling"] + 1
    owner = np.arange(len(totals)).repeat(lengths)
    value = np.arange(len(ceilings)) - totals["first_ceiling"][owner]
    allowed = ceilings == value
    odd = ~allowed[totals["first_ceiling"]]
    off_pattern = (allowed != (value % 2 == odd[owner])) & (value <= totals["high"][owner])
    is_check = totals["high"] < lengths
    is_check[owner[off_pattern]] = False
    is_check[summands["total"][field.cardinalities[summands["variable"]] != 2]] = False

    # An odd term of state 1 counts the bit. One of state 0 counts 1 - bit, and the two together count 1.
    terms = terms[(terms["amount"] % 2 == 1) & is_check[summands["total"][terms["summand"]]]]
    summand = summands[terms["summand"]]
    negated = terms["state"] == field.offsets[summand["variable"]]
    odd ^= np.bincount(summand["total"][negated], minlength=len(totals)) % 2 == 1
    counted = summands[np.bincount(terms["summand"], minlength=len(summands)) == 1]
    number = np.cumsum(is_check) - 1
    in_others = network.in_tables.copy()
    in_others[summands["variable"][~is_check[summands["total"]]]] = True
    bits = counted["variable"].astype(np.int32)
    return Checks(bits, number[counted["total"]].astype(np.int32), odd[is_check], in_others)


def meet_checks(checks: Checks, states: np.ndarray, sureness: np.ndarray) -> np.ndarray:
    """States (V,) with the least sure bits flipped, so that all checks hold. Infinitely sure ones stay.

    Raises `ImpossibleEvidence` if nothing meets them. A system that is too large is left unsolved.
    """
    count = len(checks.odd)
    unmet = (np.bincount(checks.checks, states[checks.bits], count) % 2 == 1) != checks.odd
    if not unmet.any():
        return states
    free = sureness[checks.bits] < np.inf
    bits = checks.bits[free]
    owners = checks.checks[free]
    checks_at = _neighbours(bits, owners, len(states))
    bits_in = _neighbours(owners, bits, count)
    candidates = np.flatnonzero(np.diff(checks_at.starts))
    surest_first = candidates[np.argsort(-sureness[candidates], kind="stable")]
    order, settled_by = _peel(checks_at, bits_in, surest_first)
    is_left = np.ones(count, bool)
    is_left[settled_by[settled_by >= 0]] = False
    left = np.flatnonzero(is_left & (np.diff(bits_in.starts) > 0))
    if (unmet & (np.diff(bits_in.starts) == 0)).any():
        raise ImpossibleEvidence
    words = len(left) // _WORD + 1
    if (len(order) + count + 2 * len(left)) * words > _MOST_WORDS:
        return states

    effects, target = _effects(checks_at, order, settled_by, left, unmet, words)
    kept = np.flatnonzero(settled_by == _KEPT)[::-1].copy()  # places in `order`, the least sure first
    flipped = np.zeros(len(order), bool)
    flipped[_combination(effects, kept, target, len(left))] = True
    _settle(checks_at, order, settled_by, unmet, flipped)
    states = states.copy()
    states[order[flipped]] ^= 1
    return states


def _neighbours(ends: np.ndarray, others: np.ndarray, count: int) -> Groups:
    """The `others` of the edges, grouped by their `ends`."""
    starts, edges = group(ends, count)
    return Groups(starts, others[edges])


@kernel
def _peel(checks_at: Groups, bits_in: Groups, surest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bits in the order in which they are decided; and for each, the check that settled it, or _KEPT."""
    open_bits = np.empty(len(bits_in.starts) - 1, np.int64)
    ready = np.empty(len(open_bits), np.int64)  # checks that have come down to one open bit
    waiting = 0
    for check in range(len(open_bits)):
        open_bits[check] = bits_in.starts[check + 1] - bits_in.starts[check]
        if open_bits[check] == 1:
            ready[waiting] = check
            waiting += 1
    decided = np.zeros(len(checks_at.starts) - 1, np.int64)
    order = np.empty(len(surest), np.int64)
    settled_by = np.empty(len(surest), np.int64)
    next_surest = 0
    for place in range(len(order)):
        while waiting and open_bits[ready[waiting - 1]] == 0:
            waiting -= 1
        if waiting:
            settled_by[place] = ready[waiting - 1]
            at = bits_in.starts[settled_by[place]]
            while decided[bits_in.members[at]]:
                at += 1
            bit = bits_in.members[at]
        else:
            settled_by[place] = _KEPT
            while decided[surest[next_surest]]:
                next_surest += 1
            bit = surest[next_surest]
        order[place] = bit
        decided[bit] = 1
        for check in checks_at.members[checks_at.starts[bit] : checks_at.starts[bit + 1]]:
            open_bits[check] -= 1
            if open_bits[check] == 1:
                ready[waiting] = check
                waiting += 1
    return order, settled_by


def _effects(
    checks_at: Groups,
    order: np.ndarray,
    settled_by: np.ndarray,
    left: np.ndarray,
    unmet: np.ndarray,
    words: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Two sets of the `left` checks, as bits in `words` words.

    The first (bits, words) is those that each bit of `order` changes, together with all the bits that it
    settles. The second (words,) is those that must change.
    """
    of_checks = np.zeros((len(unmet), words), np.uint64)
    word, place = np.divmod(np.arange(len(left), dtype=np.uint64), np.uint64(_WORD))
    of_checks[left, word] = np.uint64(1) << place
    of_bits = np.zeros((len(order), words), np.uint64)
    _trace_back(checks_at, order, settled_by, of_checks, of_bits)
    return of_bits, np.bitwise_xor.reduce(of_checks[unmet], axis=0)


@loop
def _trace_back(
    checks_at: Groups, order: np.ndarray, settled_by: np.ndarray, of_checks: np.ndarray, of_bits: np.ndarray
) -> None:
    """A bit has the effects of its checks, and a check that settles a bit has that bit's."""
    for place in range(len(order) - 1, -1, -1):
        bit = order[place]
        for check in checks_at.members[checks_at.starts[bit] : checks_at.starts[bit + 1]]:
            _add(of_bits[place], of_checks[check])
        if settled_by[place] != _KEPT:
            _add(of_checks[settled_by[place]], of_bits[place])


def _combination(effects: np.ndarray, kept: np.ndarray, target: np.ndarray, rank: int) -> np.ndarray:
    """Some of the earliest of `kept`, whose effects add up to the target.

    A row of the elimination holds an effect, and then a bit for each pivot that is in its sum.
    """
    words = len(target)
    basis = np.zeros((rank + 1, 2 * words), np.uint64)
    leads = np.empty(rank + 1, np.int64)
    pivots = np.empty(rank + 1, np.int64)
    rest = np.concatenate([target, np.zeros_like(target)])
    found = 0
    step = max(1, _SLICE // basis.size)
    for start in range(0, len(kept), step):
        checkpoint()
        found = _eliminate(effects, kept[start : start + step], basis, leads, pivots, found, rest)
    if rest[:words].any():
        raise ImpossibleEvidence
    used = np.unpackbits(rest[words:].astype("<u8").view(np.uint8), count=found, bitorder="little")
    return pivots[:found][used == 1]


@loop
def _eliminate(
    effects: np.ndarray,
    candidates: np.ndarray,
    basis: np.ndarray,
    leads: np.ndarray,
    pivots: np.ndarray,
    found: int,
    rest: np.ndarray,
) -> int:
    """Add independent candidates to the `found` rows of the basis, until `rest` has no effect left."""
    words = effects.shape[1]
    for candidate in candidates:
        if _first_bit(rest[:words]) < 0:
            break
        row = basis[found]
        for word in range(words):
            row[word] = effects[candidate, word]
            row[words + word] = 0
        for earlier in range(found):
            if _has(row, leads[earlier]):
                _add(row, basis[earlier])
        leads[found] = _first_bit(row[:words])
        if leads[found] >= 0:
            row[words + found // _WORD] |= np.uint64(1) << np.uint64(found % _WORD)
            pivots[found] = candidate
            if _has(rest, leads[found]):
                _add(rest, row)
            found += 1
    return found


@loop
def _settle(
    checks_at: Groups, order: np.ndarray, settled_by: np.ndarray, unmet: np.ndarray, flipped: np.ndarray
) -> None:
    """Given which kept bits are flipped, flip each of the others, in turn, if its check is unmet."""
    for place in range(len(order)):
        if settled_by[place] != _KEPT:
            flipped[place] = unmet[settled_by[place]]
        if flipped[place]:
            bit = order[place]
            for check in checks_at.members[checks_at.starts[bit] : checks_at.starts[bit + 1]]:
                unmet[check] = not unmet[check]


@inline
def _add(row: np.ndarray, other: np.ndarray) -> None:
    for word in range(len(row)):
        row[word] ^= other[word]


@inline
def _has(row: np.ndarray, bit: int) -> bool:
    word = row[np.uint64(bit) // np.uint64(_WORD)]
    return (word >> (np.uint64(bit) % np.uint64(_WORD))) & np.uint64(1) != 0


@inline
def _first_bit(row: np.ndarray) -> int:
    """The first that is set, or -1."""
    for word in range(len(row)):
        if row[word]:
            for bit in range(word * _WORD, (word + 1) * _WORD):
                if _has(row, bit):
                    return bit
    return -1
